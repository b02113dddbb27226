//! What the sampling threads have in common.

use std::io;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::Thread;
use std::time::Duration;

use crate::collect::clock;
use crate::config::Config;
use crate::model::frame::Frame;
use crate::model::time::Monotonic;

/// How long after it was due a reading still counts as fresh.
pub const GRACE_SECONDS: f64 = 8.0;
/// The host thread takes the probe's turn at each tick, and must not measure our other threads.
const AFTER_THE_PROBE_SECONDS: f64 = 0.0002;

/// Where a thread leaves its readings, so that a frame can take them without waiting.
pub trait Feed: Send + Sync + 'static {
    /// Whether it has answered or timed out yet.
    fn is_settled(&self, _now: Monotonic) -> bool {
        true
    }

    /// Adds its readings, and the state of each of its sources.
    fn fill(&self, frame: &mut Frame);
}

pub struct Context {
    pub config: Config,
    pub started: Monotonic,
    stopping: AtomicBool,
}

impl Context {
    pub fn new(config: Config) -> Self {
        Self { config, started: clock::monotonic(), stopping: AtomicBool::new(false) }
    }

    /// The next multiple of `period` from the start, so that all threads sample the same windows.
    pub fn next_tick(&self, period: f64) -> Monotonic {
        self.started + (((clock::monotonic() - self.started) / period).floor() + 1.0) * period
    }

    /// `Running::wake` ends the wait early.
    pub fn park_until_tick(&self, period: f64) {
        let seconds = self.next_tick(period) + AFTER_THE_PROBE_SECONDS - clock::monotonic();
        std::thread::park_timeout(Duration::from_secs_f64(seconds.max(0.0)));
    }

    pub fn stop(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }
}

/// A feed and the thread that keeps it fresh.
pub struct Running<F> {
    feed: Arc<F>,
    thread: Thread,
}

impl<F: Feed> Running<F> {
    pub fn start(
        name: &str,
        context: &Arc<Context>,
        feed: F,
        body: impl FnOnce(&F, &Context) + Send + 'static,
    ) -> io::Result<Self> {
        let (feed, context) = (Arc::new(feed), Arc::clone(context));
        let own = Arc::clone(&feed);
        let spawned =
            std::thread::Builder::new().name(name.into()).spawn(move || body(&own, &context))?;
        Ok(Self { feed, thread: spawned.thread().clone() })
    }

    pub fn feed(&self) -> Arc<dyn Feed> {
        Arc::clone(&self.feed) as _
    }

    pub fn wake(&self) {
        self.thread.unpark();
    }
}

impl<F> Clone for Running<F> {
    fn clone(&self) -> Self {
        Self { feed: Arc::clone(&self.feed), thread: self.thread.clone() }
    }
}

impl<F> Deref for Running<F> {
    type Target = F;

    fn deref(&self) -> &F {
        &self.feed
    }
}
