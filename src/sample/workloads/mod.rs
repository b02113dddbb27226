//! The thread that asks the workload worker about each workload, and has it look at the ranks that
//! are losing time.

mod allocations;
mod known;
mod lookout;
pub mod processes;
mod users;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use self::allocations::Allocations;
use self::known::{Known, PERIOD_SECONDS};
use self::processes::{ANSWER_SECONDS, Question, Reply};
use self::users::Users;
use super::feed::{Context, Feed, GRACE_SECONDS, Running};
use super::slot::Slot;
use super::supervisor::Supervisor;
use crate::collect::clock;
use crate::collect::workload::{Holding, Holdings};
use crate::lock::lock;
use crate::model::frame::Frame;
use crate::model::look::{Look, LookQuery};
use crate::model::process::{Facts, ProcessKey, ProcessQuery};
use crate::model::reading::{Gap, Reading};
use crate::model::source::SourceId;
use crate::model::tick::Tick;
use crate::model::time::Monotonic;

/// A frame takes one. More wait only while no frames are made.
const LOOK_QUEUE: usize = 8;
/// A window this short would hold no sample, so it is joined to the next.
const LEAST_WINDOW_SHARE: f64 = 0.1;
const NEEDS_CAPABILITIES: &str = "other users' wait channels, framework, variables and /dev/shm use need CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH";
const NEEDS_PRESSURE: &str = "timing a whole job's memory, swap and disk stalls needs cgroup v2 and psi=1; what its ranks wait for is seen without";
const KEEPER_LOST: &str =
    "the keeper has ended; restart steadyd to see other users' processes again";

pub(super) struct WorkloadFeed {
    state: Slot<Reading<()>>,
    queries: Mutex<Vec<ProcessQuery>>,
    facts: Mutex<Arc<BTreeMap<ProcessKey, Facts>>>,
    /// The ranks to look at, and all that there are.
    ranks: Mutex<(Vec<u32>, Vec<u32>)>,
    looks: Mutex<Vec<Look>>,
    allocations: Allocations,
    lacks_pressure: AtomicBool,
    keeper_lost: AtomicBool,
}

pub(super) fn start(
    context: &Arc<Context>,
    keeper: Option<Supervisor>,
) -> std::io::Result<Running<WorkloadFeed>> {
    let feed = WorkloadFeed {
        state: Slot::new(context.started, PERIOD_SECONDS + GRACE_SECONDS),
        queries: Mutex::default(),
        facts: Mutex::default(),
        ranks: Mutex::default(),
        looks: Mutex::default(),
        allocations: Allocations::default(),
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

    /// True if the thread may be asleep, and now has ranks to look at.
    pub fn look_at(&self, pids: Vec<u32>, all_ranks: Vec<u32>) -> bool {
        let mut ranks = lock(&self.ranks);
        let starts = ranks.0.is_empty() && !pids.is_empty();
        *ranks = (pids, all_ranks);
        starts
    }

    /// True if the node has only now turned out to have GPUs.
    pub fn note_gpus(&self, has_gpus: bool) -> bool {
        !self.allocations.has_gpus.swap(has_gpus, Ordering::Relaxed) && has_gpus
    }

    /// `None` if there has been no survey since the last call.
    pub fn new_holdings(&self) -> Option<Vec<Holding>> {
        self.allocations.take_news()
    }

    pub fn facts(&self) -> Arc<BTreeMap<ProcessKey, Facts>> {
        Arc::clone(&lock(&self.facts))
    }

    pub fn has_lost_keeper(&self) -> bool {
        self.keeper_lost.load(Ordering::Relaxed)
    }

    fn run(&self, context: &Context, mut keeper: Option<Supervisor>) {
        let mut own = processes::supervisor(&context.config.paths);
        let mut ask = |question: Option<&Question>| {
            self.through_keeper(&mut keeper, question)
                .unwrap_or_else(|| processes::ask(&mut own, question))
        };
        let (mut known, mut was_looking) = (BTreeMap::<ProcessKey, Known>::new(), false);
        let mut look_failure = None;
        let (mut holdings, mut users) = (Holdings::default(), Users::default());
        loop {
            self.allocations.survey_if_due(&mut holdings, &context.config.paths, &mut ask);
            let failure = self.inspect(&mut known, &mut users, &mut ask).or(look_failure.take());
            let keeper_lost = self.has_lost_keeper().then(|| Gap::Failed(KEEPER_LOST.into()));
            let gap = failure.or(keeper_lost).or(self.blind_spots(known.values()));
            self.state.put(gap.map_or(Ok(()), Err));

            let (pids, all_ranks) = lock(&self.ranks).clone();
            let is_looking = !pids.is_empty();
            if std::mem::replace(&mut was_looking, is_looking) || is_looking {
                let query = LookQuery { pids, all_ranks, until: end_of_window(context) };
                look_failure = self.look(query, &mut ask).err();
            }
            if !is_looking {
                std::thread::park_timeout(Duration::from_secs_f64(PERIOD_SECONDS));
            }
        }
    }

    fn inspect(
        &self,
        known: &mut BTreeMap<ProcessKey, Known>,
        users: &mut Users,
        ask: &mut impl FnMut(Option<&Question>) -> Reading<Reply>,
    ) -> Option<Gap> {
        let queries = lock(&self.queries).clone();
        let wanted: BTreeSet<ProcessKey> = queries.iter().map(|query| query.process).collect();
        known.retain(|key, _| wanted.contains(key));
        let mut failure = queries.is_empty().then(|| ask(None).err()).flatten();
        let mut inspect = |query| match ask(Some(&Question::Inspect(query)))? {
            Reply::Facts(facts) => Ok(*facts),
            _ => Ok(Facts::default()),
        };
        for query in queries {
            let refreshed = known.entry(query.process).or_default().refresh(query, &mut inspect);
            failure = refreshed.err().or(failure);
        }
        known.values_mut().for_each(|known| users.name(&mut known.facts.details));
        let facts = known.iter().map(|(key, known)| (*key, known.facts.clone()));
        *lock(&self.facts) = Arc::new(facts.collect());
        failure
    }

    fn look(
        &self,
        query: LookQuery,
        ask: &mut impl FnMut(Option<&Question>) -> Reading<Reply>,
    ) -> Reading<()> {
        let (until, is_looking) = (query.until, !query.pids.is_empty());
        match ask(Some(&Question::Look(query))) {
            Ok(Reply::Look(look)) => {
                let mut looks = lock(&self.looks);
                if looks.len() < LOOK_QUEUE {
                    looks.push(look);
                }
                Ok(())
            }
            // A worker that fails at once is not asked again before its window is over.
            lost => {
                if is_looking {
                    clock::sleep_until(until);
                }
                lost.map(drop)
            }
        }
    }

    /// `None` without a keeper. One that fails is not replaced: the next would have no capabilities.
    fn through_keeper(
        &self,
        keeper: &mut Option<Supervisor>,
        question: Option<&Question>,
    ) -> Option<Reading<Reply>> {
        let answer = keeper.as_mut()?.ask(&question, |_, seconds| seconds >= 3.0 * ANSWER_SECONDS);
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

/// On the ticks' grid, so that a look covers the same time as the counters that name its waits.
fn end_of_window(context: &Context) -> Monotonic {
    let period = context.config.interval.as_secs_f64().min(1.0);
    let next = context.next_tick(period);
    if next - clock::monotonic() < period * LEAST_WINDOW_SHARE { next + period } else { next }
}

impl Feed for WorkloadFeed {
    fn is_settled(&self, now: Monotonic) -> bool {
        self.state.is_settled(now)
    }

    fn fill(&self, frame: &mut Frame) {
        frame.sources.push(self.state.source(SourceId::Workloads, frame.at.monotonic));
        frame.sources.extend(self.allocations.source(frame.at.monotonic));
        frame.looks = std::mem::take(&mut *lock(&self.looks));
    }
}
