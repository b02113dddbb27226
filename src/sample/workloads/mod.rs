//! The thread that asks the workload worker about one process of each workload.

pub mod processes;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use self::processes::ANSWER_SECONDS;
use super::feed::{Context, Feed, GRACE_SECONDS, Running};
use super::slot::Slot;
use super::supervisor::Supervisor;
use crate::collect::clock;
use crate::lock::lock;
use crate::model::frame::Frame;
use crate::model::reading::{Gap, Reading};
use crate::model::source::SourceId;
use crate::model::time::Monotonic;
use crate::model::workload::{Facts, ProcessKey, ProcessQuery, Tick};

const PERIOD_SECONDS: f64 = 5.0;
/// A process that is found early may not have loaded its framework yet.
const SECOND_LOOK_SECONDS: f64 = 30.0;
const NEEDS_CAPABILITIES: &str = "other users' framework, variables and /dev/shm use need CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH";
const NEEDS_PRESSURE: &str =
    "timing a job's memory, swap and disk stalls needs cgroup v2 and psi=1";
const KEEPER_LOST: &str =
    "the keeper has ended; restart steadyd to see other users' processes again";

pub(super) struct WorkloadFeed {
    state: Slot<Reading<()>>,
    queries: Mutex<Vec<ProcessQuery>>,
    facts: Mutex<Arc<BTreeMap<ProcessKey, Facts>>>,
    lacks_pressure: AtomicBool,
    keeper_lost: AtomicBool,
}

#[derive(Default)]
struct Known {
    facts: Facts,
    /// When the thorough readings were taken.
    looks: Vec<Monotonic>,
    asked: Option<Monotonic>,
    /// It hung the worker, and is not asked about again.
    hung: bool,
}

pub(super) fn start(
    context: &Arc<Context>,
    keeper: Option<Supervisor>,
) -> std::io::Result<Running<WorkloadFeed>> {
    let feed = WorkloadFeed {
        state: Slot::new(context.started, PERIOD_SECONDS + GRACE_SECONDS),
        queries: Mutex::default(),
        facts: Mutex::default(),
        lacks_pressure: AtomicBool::new(false),
        keeper_lost: AtomicBool::new(false),
    };
    Running::start("workloads", context, feed, |feed, context| feed.run(context, keeper))
}

impl WorkloadFeed {
    /// Takes the queries about a tick's workloads. True if they have changed.
    pub fn ask_about(&self, queries: Vec<ProcessQuery>, tick: &Tick) -> bool {
        let turned_off = matches!(tick.host.pressure, Err(Gap::Unsupported(_)));
        let lacks = tick.workloads.iter().any(|workload| turned_off || !workload.has_pressure);
        self.lacks_pressure.store(lacks, Ordering::Relaxed);
        let mut current = lock(&self.queries);
        std::mem::replace(&mut *current, queries) != *current
    }

    pub fn facts(&self) -> Arc<BTreeMap<ProcessKey, Facts>> {
        Arc::clone(&lock(&self.facts))
    }

    pub fn has_lost_keeper(&self) -> bool {
        self.keeper_lost.load(Ordering::Relaxed)
    }

    fn run(&self, context: &Context, mut keeper: Option<Supervisor>) {
        let mut own = processes::supervisor(&context.config.paths);
        let mut ask = |query: Option<&ProcessQuery>| {
            self.through_keeper(&mut keeper, query)
                .unwrap_or_else(|| processes::ask(&mut own, query))
        };
        let mut known = BTreeMap::<ProcessKey, Known>::new();
        loop {
            let queries = lock(&self.queries).clone();
            known.retain(|key, _| queries.iter().any(|query| query.process == *key));
            let mut failure = queries.is_empty().then(|| ask(None).err()).flatten();
            for query in queries {
                let refreshed = known.entry(query.process).or_default().refresh(query, &mut ask);
                failure = refreshed.err().or(failure);
            }
            let facts = known.iter().map(|(key, known)| (*key, known.facts.clone()));
            *lock(&self.facts) = Arc::new(facts.collect());
            let keeper_lost = self.has_lost_keeper().then(|| Gap::Failed(KEEPER_LOST.into()));
            let gap = failure.or(keeper_lost).or(self.blind_spots(known.values()));
            self.state.put(gap.map_or(Ok(()), Err));
            std::thread::park_timeout(Duration::from_secs_f64(PERIOD_SECONDS));
        }
    }

    /// `None` without a keeper. One that fails is not replaced: the next would have no capabilities.
    fn through_keeper(
        &self,
        keeper: &mut Option<Supervisor>,
        query: Option<&ProcessQuery>,
    ) -> Option<Reading<Facts>> {
        let answer = keeper.as_mut()?.ask(&query, |_, seconds| seconds >= 3.0 * ANSWER_SECONDS);
        if let Some(mut lost) = keeper.take_if(|_| answer.is_err()) {
            lost.dismiss(Duration::ZERO);
            self.keeper_lost.store(true, Ordering::Relaxed);
        }
        answer.ok()
    }

    /// What cannot be known of the present workloads, and how to get it.
    fn blind_spots<'a>(&self, known: impl Iterator<Item = &'a Known>) -> Option<Gap> {
        // Anyone can read the user, so a process without one had simply gone.
        let unread = known
            .map(|known| &known.facts.details)
            .any(|details| details.user.is_some() && details.environment.is_none());
        let untimed = self.lacks_pressure.load(Ordering::Relaxed);
        let reasons = [unread.then_some(NEEDS_CAPABILITIES), untimed.then_some(NEEDS_PRESSURE)];
        let reasons: Vec<_> = reasons.into_iter().flatten().collect();
        (!reasons.is_empty()).then(|| Gap::Unsupported(reasons.join("; ")))
    }
}

impl Known {
    fn refresh(
        &mut self,
        query: ProcessQuery,
        ask: impl FnOnce(Option<&ProcessQuery>) -> Reading<Facts>,
    ) -> Reading<()> {
        let now = clock::monotonic();
        if self.hung || self.asked.is_some_and(|at| now - at < PERIOD_SECONDS * 0.9) {
            return Ok(());
        }
        let thorough = match self.looks[..] {
            [] => true,
            [first] => now - first >= SECOND_LOOK_SECONDS && self.facts.details.framework.is_none(),
            _ => false,
        };
        let pid = query.process.pid;
        (self.asked, self.facts.shm) = (Some(now), None);
        match ask(Some(&ProcessQuery { thorough, ..query })) {
            Ok(facts) if thorough => {
                self.looks.push(now);
                self.facts = facts;
            }
            Ok(facts) => self.facts.shm = facts.shm,
            Err(Gap::Stale) => {
                tracing::warn!("reading the files of pid {pid} hung; it will not be read again");
                self.hung = true;
            }
            Err(gap) => return Err(gap),
        }
        Ok(())
    }
}

impl Feed for WorkloadFeed {
    fn is_settled(&self, now: Monotonic) -> bool {
        self.state.is_settled(now)
    }

    fn fill(&self, frame: &mut Frame) {
        frame.sources.push(self.state.source(SourceId::Workloads, frame.at.monotonic));
    }
}
