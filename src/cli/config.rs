//! `steadyd config check` and `steadyd config print`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::args::ConfigCommand;
use super::output::{Outcome, print};
use crate::model::failure::Failure;
use crate::model::text::list;
use crate::web::guard::Guard;

pub fn run(command: &ConfigCommand) -> Outcome {
    match command {
        ConfigCommand::Print(args) => print(&crate::config::print(&args.load()?))?,
        ConfigCommand::Check(args) => {
            let config = args.load()?;
            Guard::load(config.web_config()).map_err(Failure::new)?;
            let files: Vec<_> = config
                .files
                .iter()
                .map(PathBuf::as_path)
                .chain(config.web_config())
                .map(|file| file.display().to_string())
                .collect();
            let read = if files.is_empty() { "no file found".into() } else { list(&files, "and") };
            print(&format!("The configuration is valid ({read}).\n"))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
