//! The command line: wiring, printing and exit codes. One file a command.

mod args;
mod check;
mod common;
mod config;
mod enforce;
mod explain;
mod fleet;
mod hold;
mod logs;
mod merge;
mod output;
mod record;
mod reference;
mod rollback;
mod runs;
mod signals;
mod watch;
pub mod when;
mod why;

use std::process::ExitCode;

use clap::Parser;

use self::args::{Cli, Command};
use self::output::{Outcome, complain};
use crate::config::Paths;
use crate::render::times;
use crate::sample;
use crate::sample::workloads::processes;

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    dispatch(cli.command.unwrap_or(Command::Run(cli.run))).unwrap_or_else(|failure| {
        complain(&failure);
        ExitCode::from(2)
    })
}

fn dispatch(command: Command) -> Outcome {
    if matches!(command, Command::Why(_) | Command::Runs(_) | Command::Compare(_)) {
        times::use_the_local_zone();
    }
    let paths = |procfs, sysfs, rootfs| Paths { procfs, sysfs, rootfs, ..Paths::default() };
    match command {
        Command::Run(args) => crate::daemon::run(args.load()?, move || args.load()),
        Command::Check(args) => check::run(&args),
        Command::Why(args) if args.fleet.is_asked() => fleet::run(&args),
        Command::Why(args) if args.watch => watch::run(&args),
        Command::Why(args) => why::run(&args),
        Command::Runs(args) => runs::list(&args),
        Command::Compare(args) => runs::compare(&args),
        Command::Record(args) => record::run(&args),
        Command::Explain(args) => explain::run(&args),
        Command::Enforce(args) => enforce::run(&args),
        Command::Rollback(common) => rollback::run(&common),
        Command::Hold { duration, common } => hold::hold(duration, &common),
        Command::Resume(common) => hold::resume(&common),
        Command::Config(command) => config::run(&command),
        Command::Completions { shell } => reference::completions(shell),
        Command::Manual { dir } => reference::manual(&dir),
        Command::GpuWorker { library } => worker(sample::gpu::process::serve(&library)),
        Command::WorkloadWorker { procfs, sysfs, rootfs } => {
            worker(processes::serve(&paths(procfs, sysfs, rootfs)))
        }
        Command::RdmaWorker => worker(sample::rdma::process::serve()),
        Command::HistoryWorker { dir } => worker(crate::daemon::history::worker::serve(dir)),
        Command::Keeper { procfs, sysfs, rootfs } => {
            worker(processes::keep(paths(procfs, sysfs, rootfs)))
        }
    }
}

fn worker(served: std::io::Result<()>) -> Outcome {
    Ok(served.map(|()| ExitCode::SUCCESS)?)
}
