//! The workload worker, and the keeper that holds its capabilities.
//!
//! A process's files can hang, and another user's need capabilities that the
//! listening process must not have. The keeper only starts the worker and passes answers on.

use std::io;
use std::process::Command;
use std::time::Duration;

use rustix::thread::CapabilitySet;
use serde::{Deserialize, Serialize};

use super::lookout::Lookout;
use crate::collect::workload::{self, PodDevices};
use crate::config::Paths;
use crate::model::look::{Look, LookQuery};
use crate::model::process::{Facts, ProcessQuery};
use crate::model::reading::Reading;
use crate::sample::supervisor::Supervisor;
use crate::sample::{privileges, worker};

pub const WORKER_SUBCOMMAND: &str = "workload-worker";
pub const KEEPER_SUBCOMMAND: &str = "keeper";
const CAPABILITIES: CapabilitySet = CapabilitySet::SYS_PTRACE.union(CapabilitySet::DAC_READ_SEARCH);
pub(super) const ANSWER_SECONDS: f64 = 3.0;
/// Each is stuck on one process's lock or file system, which need not stop the next.
const MOST_STUCK: usize = 2;

#[derive(Serialize, Deserialize)]
pub(super) enum Question {
    Inspect(ProcessQuery),
    Look(LookQuery),
    PodDevices,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Facts(Box<Facts>),
    Look(Look),
    PodDevices(Reading<PodDevices>),
    Nothing,
}

fn command(subcommand: &str, paths: &Paths) -> Command {
    let mut command = worker::command(subcommand);
    command.arg("--").args([&paths.procfs, &paths.sysfs, &paths.rootfs]);
    command
}

/// The worker process.
pub fn serve(paths: &Paths) -> io::Result<()> {
    worker::enter(c"steadyd-jobs");
    let mut lookout = Lookout::new(paths.clone());
    worker::serve(|question| match question {
        Question::Inspect(query) => Reply::Facts(Box::new(workload::inspect(paths, &query))),
        Question::PodDevices => Reply::PodDevices(workload::pod_devices(&paths.rootfs)),
        Question::Look(query) => lookout.look(query).map_or(Reply::Nothing, Reply::Look),
    })
}

/// The keeper process.
pub fn keep(paths: Paths) -> io::Result<()> {
    privileges::drop_to(privileges::service_account(), CAPABILITIES)?;
    worker::enter(c"steadyd-keeper");
    let mut supervisor = supervisor(&paths);
    worker::serve(|question: Option<Question>| ask(&mut supervisor, question.as_ref()))
}

/// Starts a keeper, if there are capabilities to keep.
pub(in crate::sample) fn start_keeper(paths: &Paths) -> Option<Supervisor> {
    let held = rustix::thread::capabilities(None).ok()?.permitted;
    let is_useful = held.intersects(CAPABILITIES) && paths.procfs_is_real();
    let mut keeper = Supervisor::new(command(KEEPER_SUBCOMMAND, paths), 1);
    (is_useful && keeper.start().is_ok()).then_some(keeper)
}

pub(super) fn supervisor(paths: &Paths) -> Supervisor {
    Supervisor::new(command(WORKER_SUBCOMMAND, paths), MOST_STUCK)
}

/// No question means that there is no more work, and the worker can go.
pub(super) fn ask(supervisor: &mut Supervisor, question: Option<&Question>) -> Reading<Reply> {
    let answer =
        question.map(|question| supervisor.ask(question, |_, seconds| seconds >= ANSWER_SECONDS));
    if !matches!(answer, Some(Ok(_))) {
        supervisor.dismiss(Duration::from_millis(100));
    }
    answer.unwrap_or(Ok(Reply::Nothing)).map_err(|fault| fault.gap("workload worker", ""))
}
