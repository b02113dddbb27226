//! The workload worker, the keeper that holds its capabilities, and the thread that asks them.
//!
//! `environ`, `maps` and `/proc/PID/root` can hang, and another user's need capabilities that the
//! listening process must not have. The keeper only starts the worker and passes answers on.

use std::collections::BTreeMap;
use std::io;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use rustix::thread::CapabilitySet;

use super::worker::{self, Fault, Worker};
use super::{Shared, lock, privileges};
use crate::collect::{clock, workload};
use crate::config::Paths;
use crate::model::reading::{Gap, Reading};
use crate::model::time::Monotonic;
use crate::model::workload::{Facts, ProcessKey, ProcessQuery};

pub const WORKER_SUBCOMMAND: &str = "workload-worker";
pub const KEEPER_SUBCOMMAND: &str = "keeper";
pub const PERIOD_SECONDS: f64 = 5.0;
const CAPABILITIES: CapabilitySet = CapabilitySet::SYS_PTRACE.union(CapabilitySet::DAC_READ_SEARCH);
const ANSWER_SECONDS: f64 = 3.0;
/// A process that is found early may not have loaded its framework yet.
const SECOND_LOOK_SECONDS: f64 = 30.0;
const NEEDS_CAPABILITIES: &str = "other users' framework, variables and /dev/shm use need CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH";
const NEEDS_PRESSURE: &str =
    "timing a job's memory, swap and disk stalls needs cgroup v2 and psi=1";

fn command(subcommand: &str, paths: &Paths) -> Command {
    let mut command = worker::command(subcommand);
    command.arg("--").args([&paths.procfs, &paths.rootfs]);
    command
}

/// The worker process.
pub fn serve(paths: &Paths) -> io::Result<()> {
    worker::enter(c"steadyd-jobs");
    worker::serve(|question: ProcessQuery| workload::inspect(paths, &question))
}

/// The keeper process.
pub fn keep(paths: Paths) -> io::Result<()> {
    privileges::drop_to(privileges::service_account(), CAPABILITIES)?;
    worker::enter(c"steadyd-keeper");
    let mut supervisor = Supervisor { paths, worker: None, dying: Vec::new() };
    worker::serve(|question: Option<ProcessQuery>| supervisor.ask(question))
}

/// Starts a keeper, if there are capabilities to keep.
pub fn start_keeper(paths: &Paths) -> Option<Worker> {
    let held = rustix::thread::capabilities(None).ok()?.permitted;
    let useful = held.intersects(CAPABILITIES) && paths.procfs_is_real();
    useful.then(|| Worker::start(command(KEEPER_SUBCOMMAND, paths)).ok()).flatten()
}

struct Supervisor {
    paths: Paths,
    worker: Option<Worker>,
    /// Killed workers that are still stuck on some process's lock or file system.
    dying: Vec<Worker>,
}

impl Supervisor {
    /// No question means that there is no more work, and the worker can go.
    fn ask(&mut self, question: Option<ProcessQuery>) -> Reading<Facts> {
        self.dying.retain_mut(|worker| !worker.stop(Duration::ZERO));
        let Some(question) = question else {
            self.dismiss();
            return Ok(Facts::default());
        };
        let worker = match &mut self.worker {
            Some(worker) => worker,
            None if self.dying.len() >= 2 => {
                return Err(Gap::Failed("workload workers are stuck in the kernel".into()));
            }
            none => none.insert(Worker::start(command(WORKER_SUBCOMMAND, &self.paths)).map_err(
                |error| Gap::Failed(format!("cannot start the workload worker: {error}")),
            )?),
        };
        worker.ask(&question, |_, seconds| seconds >= ANSWER_SECONDS).map_err(|fault| {
            self.dismiss();
            match fault {
                Fault::Hung => Gap::Stale,
                Fault::Died(how) => Gap::Failed(format!("the workload worker {how}")),
            }
        })
    }

    fn dismiss(&mut self) {
        let stuck = self
            .worker
            .take()
            .and_then(|mut worker| (!worker.stop(Duration::from_millis(100))).then_some(worker));
        self.dying.extend(stuck);
    }
}

struct Known {
    facts: Facts,
    /// When the thorough readings were taken.
    looks: Vec<Monotonic>,
    asked: Monotonic,
    /// It hung the worker, and is not asked about again.
    hung: bool,
}

/// What cannot be known of the present workloads, and how to get it.
fn blind_spots<'a>(shared: &Shared, known: impl Iterator<Item = &'a Known>) -> Option<Gap> {
    // Anyone can read the user, so a process without one had simply gone.
    let unread = known
        .map(|known| &known.facts.details)
        .any(|details| details.user.is_some() && details.environment.is_none());
    let tick = shared.host.get(clock::monotonic()).0.unwrap_or_default();
    let turned_off = matches!(tick.host.pressure, Err(Gap::Unsupported(_)));
    let untimed = tick.workloads.iter().any(|workload| turned_off || !workload.has_pressure);
    let reasons = [(unread, NEEDS_CAPABILITIES), (untimed, NEEDS_PRESSURE)];
    let reasons = Vec::from_iter(reasons.iter().filter(|(holds, _)| *holds).map(|(_, text)| *text));
    (!reasons.is_empty()).then(|| Gap::Unsupported(reasons.join("; ")))
}

pub(super) fn run(shared: &Shared, mut keeper: Option<Worker>) {
    let mut own =
        Supervisor { paths: shared.config.paths.clone(), worker: None, dying: Vec::new() };
    let mut keeper_lost = None;
    let mut known = BTreeMap::<ProcessKey, Known>::new();
    loop {
        let mut ask = |question: Option<ProcessQuery>| {
            let relayed = keeper
                .as_mut()
                .map(|keeper| keeper.ask(&question, |_, seconds| seconds >= 3.0 * ANSWER_SECONDS));
            if let Some(Err(_)) = &relayed {
                keeper.take().map(|mut keeper| keeper.stop(Duration::ZERO));
                shared.keeper_lost.store(true, std::sync::atomic::Ordering::Relaxed);
                keeper_lost = Some(Gap::Failed(
                    "the keeper has ended; restart steadyd to see other users' processes again"
                        .into(),
                ));
            }
            relayed.and_then(Result::ok).unwrap_or_else(|| own.ask(question))
        };
        let questions = lock(&shared.questions).clone();
        known.retain(|key, _| questions.iter().any(|question| question.process == *key));
        let mut failure = questions.is_empty().then(|| ask(None).err()).flatten();
        for mut question in questions {
            let now = clock::monotonic();
            let fresh = Known {
                facts: Facts::default(),
                looks: Vec::new(),
                asked: Monotonic::LONG_AGO,
                hung: false,
            };
            let entry = known.entry(question.process).or_insert(fresh);
            if entry.hung || now - entry.asked < PERIOD_SECONDS * 0.9 {
                continue;
            }
            question.thorough = match entry.looks[..] {
                [] => true,
                [first] => {
                    now - first >= SECOND_LOOK_SECONDS && entry.facts.details.framework.is_none()
                }
                _ => false,
            };
            let (thorough, pid) = (question.thorough, question.process.pid);
            entry.asked = now;
            match ask(Some(question)) {
                Ok(facts) if thorough => {
                    entry.looks.push(now);
                    entry.facts = facts;
                }
                Ok(facts) => entry.facts.shm = facts.shm,
                Err(Gap::Stale) => {
                    tracing::warn!(
                        "reading the files of pid {pid} hung; it will not be read again"
                    );
                    (entry.hung, entry.facts.shm) = (true, None);
                }
                Err(gap) => (failure, entry.facts.shm) = (Some(gap), None),
            }
        }
        *lock(&shared.facts) =
            Arc::new(known.iter().map(|(key, known)| (*key, known.facts.clone())).collect());
        let limited = blind_spots(shared, known.values());
        shared.inspector.put(failure.or(keeper_lost.clone()).or(limited).map_or(Ok(()), Err));
        std::thread::park_timeout(Duration::from_secs_f64(PERIOD_SECONDS));
    }
}
