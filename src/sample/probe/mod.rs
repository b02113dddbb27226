//! The wake-up probe: at a steady beat, a sleeping thread notes how late it wakes.
//!
//! It sees machine pauses and scheduling delay. It cannot see another process's memory stalls.
//! Waking is most of what it costs, so a thread that has to wake on the beat anyway takes that turn.

mod turns;

use std::cell::RefCell;
use std::num::NonZeroU64;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use self::turns::Turns;
use super::feed::{Context, Feed, GRACE_SECONDS, Running};
use crate::collect::clock::{self, sleep_until};
use crate::collect::own_waits::OwnWaits;
use crate::lock::lock;
use crate::model::frame::Frame;
use crate::model::histogram::Histogram;
use crate::model::host::Wakeups;
use crate::model::reading::Gap;
use crate::model::recent::RecentPeak;
use crate::model::source::{Source, SourceId};
use crate::model::time::Monotonic;

const BUCKETS: &[f64] = &[0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 10.0];

/// A shorter gap is more likely an interrupt storm or a slow timer than a pause.
const SHORTEST_PAUSE_SECONDS: f64 = 0.05;

pub struct Probe(Mutex<Tally>);

struct Tally {
    delays: Histogram,
    spikes: u64,
    spike_seconds: f64,
    worst: RecentPeak,
    turns: Turns,
    pauses: Vec<f64>,
}

thread_local! {
    /// Of a thread that takes turns between other work: its waits, and when it last woke.
    static WORKER: RefCell<(OwnWaits, Monotonic)> =
        RefCell::new((wake_punctually(), clock::monotonic()));
}

pub fn start(context: &Arc<Context>) -> std::io::Result<Running<Probe>> {
    let turns = Turns::new(context.started, context.config.probe_interval.as_secs_f64());
    Running::start("probe", context, Probe::new(turns, context.config.spike_threshold), run)
}

impl Probe {
    fn new(turns: Turns, spike_threshold: Duration) -> Self {
        let delays = Histogram::new(BUCKETS);
        Self(Mutex::new(Tally {
            delays,
            spikes: 0,
            worst: RecentPeak::default(),
            turns,
            spike_seconds: spike_threshold.as_secs_f64(),
            pauses: Vec::new(),
        }))
    }

    /// Sleeps, and takes the probe's turn if one is free at that time.
    pub fn sleep_until(&self, due: Monotonic) {
        WORKER.with_borrow_mut(|(own_waits, woke)| {
            own_waits.pass_over(clock::monotonic() - *woke);
            let has_turn = lock(&self.0).turns.take_at(due, clock::monotonic());
            *woke = if has_turn {
                self.measure(due, own_waits)
            } else {
                sleep_until(due);
                clock::monotonic()
            };
        });
    }

    /// Sleeps until a turn that this thread has taken. Gives the time at which it woke.
    fn measure(&self, due: Monotonic, own_waits: &mut OwnWaits) -> Monotonic {
        sleep_until(due);
        let now = clock::monotonic();
        let delay = (now - due).max(0.0);
        let pause = own_waits.unexplained(delay);
        let mut tally = lock(&self.0);
        if tally.turns.finish(due, now) {
            if pause >= SHORTEST_PAUSE_SECONDS && tally.pauses.len() < 2048 {
                tally.pauses.push(pause);
            }
            tally.delays.observe(delay);
            tally.spikes += u64::from(delay >= tally.spike_seconds);
            tally.worst.add(now, delay);
        }
        now
    }

    /// The tally if it is fresh, and its age.
    fn wakeups(&self, now: Monotonic) -> (Option<Wakeups>, f64) {
        let tally = lock(&self.0);
        let age = (now - tally.turns.last_woke()).max(0.0);
        let fresh = tally.worst.get(now).filter(|_| age <= GRACE_SECONDS);
        let wakeups = fresh.map(|worst_last_minute| Wakeups {
            delays: tally.delays.clone(),
            spikes: tally.spikes,
            worst_last_minute,
        });
        (wakeups, age)
    }

    /// The machine pauses since the last call.
    pub fn take_pauses(&self) -> Vec<f64> {
        // After a pause every thread wakes at once. The one that measures it goes first, so that
        // the pause falls in the window that it lengthened.
        for _ in 0..50 {
            if clock::monotonic() - lock(&self.0).turns.earliest() < SHORTEST_PAUSE_SECONDS {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        std::mem::take(&mut lock(&self.0).pauses)
    }
}

impl Feed for Probe {
    fn fill(&self, frame: &mut Frame) {
        let (wakeups, age) = self.wakeups(frame.at.monotonic);
        frame.sources.push(Source::new(
            SourceId::Probe,
            wakeups.is_none().then_some(&Gap::Stale),
            age,
        ));
        frame.wakeups = wakeups;
    }

    fn is_settled(&self, now: Monotonic) -> bool {
        let tally = lock(&self.0);
        tally.delays.count() > 0 || now - tally.turns.last_woke() > GRACE_SECONDS
    }
}

/// The default slack of 50 µs would be measured as delay.
fn wake_punctually() -> OwnWaits {
    let _ = rustix::thread::set_current_timer_slack(Some(NonZeroU64::MIN));
    let mut own_waits = OwnWaits::default();
    own_waits.pass_over(0.0);
    own_waits
}

/// Takes every turn that no other thread has taken.
fn run(probe: &Probe, _: &Context) {
    let mut own_waits = wake_punctually();
    let mut due = lock(&probe.0).turns.take_first(clock::monotonic());
    loop {
        // Counted from when it woke, so that a pause that strikes while it is awake makes it late.
        let woke = probe.measure(due, &mut own_waits);
        due = lock(&probe.0).turns.take_next(woke);
    }
}
