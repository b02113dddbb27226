//! What the rest of the daemon has of history: its state, and a way to ask that cannot block.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::oneshot;

use crate::collect::clock;
use crate::lock::lock;
use crate::model::question::Refusal;
use crate::model::reading::{self, Gap};
use crate::model::source::{Source, SourceId};
use crate::model::stored::{Query, Reply};
use crate::model::time::Monotonic;
use crate::store::history::Status;

/// A worker that has been silent for this long is stuck on its disk.
const STUCK_SECONDS: f64 = 15.0;
const STUCK: &str = "its disk is not answering";
/// A command waits five seconds for the daemon.
const QUERY_PATIENCE: Duration = Duration::from_secs(4);
const MOST_WAITING: usize = 16;
/// For this long after a damaged file was set aside, the source's state says so.
const DAMAGE_SHOWN_SECONDS: f64 = 3600.0;

pub(super) enum Job {
    Ask(Query, oneshot::Sender<Result<Reply, Refusal>>),
    /// Look at `State::is_urgent` and `State::stop`.
    Wake,
}

#[derive(Default)]
pub(super) struct State {
    pub gap: Option<Gap>,
    pub damage: Option<(Monotonic, String)>,
    pub status: Option<Status>,
    /// When the worker was asked what it has not answered yet.
    pub asked: Option<Monotonic>,
    pub answered: Monotonic,
    pub is_urgent: bool,
    /// Dropped once the last write is done.
    pub stop: Option<SyncSender<()>>,
}

pub struct Link {
    jobs: SyncSender<Job>,
    state: Arc<Mutex<State>>,
}

impl State {
    fn is_stuck(&self, now: Monotonic) -> bool {
        self.asked.is_some_and(|asked| now - asked > STUCK_SECONDS)
    }
}

impl Link {
    /// With the other ends of it.
    pub(super) fn new() -> (Self, Receiver<Job>, Arc<Mutex<State>>) {
        let (sender, jobs) = sync_channel(MOST_WAITING);
        let state =
            Arc::new(Mutex::new(State { answered: clock::monotonic(), ..State::default() }));
        (Self { jobs: sender, state: Arc::clone(&state) }, jobs, state)
    }

    pub fn source(&self, now: Monotonic) -> Source {
        let state = lock(&self.state);
        let damage = state.damage.as_ref().filter(|(at, _)| now - *at < DAMAGE_SHOWN_SECONDS);
        let gap = state.gap.clone().or(damage.map(|(_, words)| Gap::Failed(words.clone())));
        let source = Source::new(SourceId::History, gap.as_ref(), (now - state.answered).max(0.0));
        match state.is_stuck(now) {
            true => Source { state: reading::State::Stale, reason: Some(STUCK.into()), ..source },
            false => source,
        }
    }

    /// `None` until the store has been opened.
    pub fn status(&self) -> Option<Status> {
        lock(&self.state).status
    }

    pub fn write_at_once(&self) {
        lock(&self.state).is_urgent = true;
        let _ = self.jobs.try_send(Job::Wake);
    }

    pub async fn ask(&self, query: Query) -> Result<Reply, Refusal> {
        if lock(&self.state).is_stuck(clock::monotonic()) {
            return Err(Refusal::unavailable(STUCK));
        }
        let (sender, reply) = oneshot::channel();
        let sent = self.jobs.try_send(Job::Ask(query, sender));
        sent.map_err(|_| Refusal::unavailable("too many questions are waiting for it"))?;
        let reply = tokio::time::timeout(QUERY_PATIENCE, reply).await.ok().and_then(Result::ok);
        reply.ok_or_else(|| Refusal::unavailable("its disk did not answer in time"))?
    }

    /// Asks for a last write. The receiver is disconnected when that is done.
    pub fn stop(&self) -> Receiver<()> {
        let (sender, done) = sync_channel(0);
        lock(&self.state).stop = Some(sender);
        let _ = self.jobs.try_send(Job::Wake);
        done
    }
}
