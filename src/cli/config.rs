//! `steadyd config check` and `steadyd config print`.

use std::process::ExitCode;

use super::args::ConfigCommand;
use super::{Outcome, print};
use crate::model::text::list;

pub fn run(command: &ConfigCommand) -> Outcome {
    match command {
        ConfigCommand::Print(args) => print(&crate::config::print(&args.load()?))?,
        ConfigCommand::Check(args) => {
            let files: Vec<_> =
                args.load()?.files.iter().map(|file| file.display().to_string()).collect();
            let read = if files.is_empty() { "no file found".into() } else { list(&files, "and") };
            print(&format!("The configuration is valid ({read}).\n"))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
