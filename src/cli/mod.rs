//! The command line: wiring, printing and exit codes. One file a command.

pub mod args;
mod check;
mod config;
mod enforce;
mod explain;
mod hold;
mod reference;
mod rollback;
mod why;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

use self::args::{Cli, Command};
use crate::config::Paths;
use crate::render::terminal::Style;
use crate::sample;

/// Why a command could not run, and what to do about it.
#[derive(Debug)]
pub struct Failure {
    pub message: String,
    pub help: Option<String>,
}

impl Failure {
    pub fn new(message: impl ToString) -> Self {
        Self { message: message.to_string(), help: None }
    }

    pub fn help(self, help: impl ToString) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    fn print(&self) {
        let help = self.help.as_ref().map(|help| format!("help: {help}\n")).unwrap_or_default();
        let _ = write!(std::io::stderr(), "error: {}\n{help}", self.message);
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::new(error)
    }
}

impl From<crate::enforce::EnforceError> for Failure {
    fn from(problem: crate::enforce::EnforceError) -> Self {
        Self { message: problem.message, help: problem.help }
    }
}

/// Colour only on a terminal, and lines wrapped to its width.
fn style() -> Style {
    let size = rustix::termios::tcgetwinsize(std::io::stdout()).ok();
    let colour = anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never;
    let width = size.map(|size| usize::from(size.ws_col)).filter(|columns| *columns >= 40);
    Style { colour, width: width.unwrap_or(100).min(110) }
}

pub type Outcome = Result<ExitCode, Failure>;

/// Prints to standard output. A reader that has gone, as `head` does, is no error.
fn print(text: &str) -> Result<(), Failure> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Failure::new(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    dispatch(cli.command.unwrap_or(Command::Run(cli.run))).unwrap_or_else(|failure| {
        failure.print();
        ExitCode::from(2)
    })
}

fn dispatch(command: Command) -> Outcome {
    match command {
        Command::Run(args) => crate::daemon::run::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Why(args) => why::run(&args),
        Command::Explain(args) => explain::run(&args),
        Command::Enforce(args) => enforce::run(&args),
        Command::Rollback(common) => rollback::run(&common),
        Command::Hold { duration, common } => hold::hold(duration, &common),
        Command::Resume(common) => hold::resume(&common),
        Command::Config(command) => config::run(&command),
        Command::Completions { shell } => reference::completions(shell),
        Command::Manual { dir } => reference::manual(&dir),
        Command::GpuWorker { library } => worker(sample::gpu::serve(&library)),
        Command::WorkloadWorker { procfs, rootfs } => {
            worker(sample::inspector::serve(&Paths { procfs, rootfs, ..Paths::default() }))
        }
        Command::Keeper { procfs, rootfs } => {
            worker(sample::inspector::keep(Paths { procfs, rootfs, ..Paths::default() }))
        }
    }
}

fn worker(served: std::io::Result<()>) -> Outcome {
    Ok(served.map(|()| ExitCode::SUCCESS)?)
}
