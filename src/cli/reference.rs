//! Shell completions and manual pages, made from the same definitions as `--help`.

use std::path::Path;
use std::process::ExitCode;

use clap::CommandFactory;

use super::args::Cli;
use super::output::{Outcome, print};
use crate::model::failure::Failure;

/// The command line without the workers, which the generators would list though they are hidden.
fn public() -> clap::Command {
    let all = Cli::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    clap::Command::new("steadyd")
        .version(crate::model::VERSION)
        .about(all.get_about().cloned().unwrap_or_default())
        .args(all.get_arguments().cloned())
        .subcommands(shown)
}

pub fn completions(shell: clap_complete::Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public(), "steadyd", &mut script);
    print(&String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
}

pub fn manual(dir: &Path) -> Outcome {
    clap_mangen::generate_to(public(), dir)
        .map(|()| ExitCode::SUCCESS)
        .map_err(|error| Failure::new(format!("cannot write into {}: {error}", dir.display())))
}
