//! The wake-up probe: a plain thread that sleeps and notes how late it wakes.
//!
//! It sees machine pauses and scheduling delay. It cannot see another process's memory stalls.

use std::num::NonZeroU64;
use std::sync::{Arc, Mutex};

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
    worst: RecentPeak,
    woke: Monotonic,
    due: Monotonic,
    pauses: Vec<f64>,
}

pub fn start(context: &Arc<Context>) -> std::io::Result<Running<Probe>> {
    Running::start("probe", context, Probe::new(context.started), run)
}

impl Probe {
    fn new(started: Monotonic) -> Self {
        let delays = Histogram::new(BUCKETS);
        Self(Mutex::new(Tally {
            delays,
            spikes: 0,
            worst: RecentPeak::default(),
            woke: started,
            due: Monotonic::NEVER,
            pauses: Vec::new(),
        }))
    }

    /// The tally if it is fresh, and its age.
    fn wakeups(&self, now: Monotonic) -> (Option<Wakeups>, f64) {
        let tally = lock(&self.0);
        let age = (now - tally.woke).max(0.0);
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
        // After a pause every thread wakes at once. The probe goes first, so that the pause falls
        // in the window that it lengthened.
        for _ in 0..50 {
            if clock::monotonic() - lock(&self.0).due < SHORTEST_PAUSE_SECONDS {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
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
        tally.delays.count() > 0 || now - tally.woke > GRACE_SECONDS
    }
}

/// Counted from when it woke, so that a pause that strikes while it is awake makes it late too.
/// Half a period off the tick, so that it does not measure our own sampling.
fn next_due(started: Monotonic, period: f64, woke: Monotonic) -> Monotonic {
    started + (((woke - started) / period + 0.5).floor() + 0.5) * period
}

fn run(probe: &Probe, context: &Context) {
    // The default slack of 50 µs would be measured as delay.
    let _ = rustix::thread::set_current_timer_slack(Some(NonZeroU64::MIN));
    let period = context.config.probe_interval.as_secs_f64();
    let mut own_waits = OwnWaits::default();
    own_waits.unexplained(0.0);
    let mut due = clock::monotonic() + 0.001;
    loop {
        sleep_until(due);
        let now = clock::monotonic();
        let delay = (now - due).max(0.0);
        let pause = own_waits.unexplained(delay);
        let mut tally = lock(&probe.0);
        if pause >= SHORTEST_PAUSE_SECONDS && tally.pauses.len() < 2048 {
            tally.pauses.push(pause);
        }
        tally.delays.observe(delay);
        tally.spikes += u64::from(delay >= context.config.spike_threshold.as_secs_f64());
        tally.worst.add(now, delay);
        tally.woke = now;
        due = next_due(context.started, period, now);
        tally.due = due;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_due_at_the_first_half_period_after_it_woke() {
        let due = [10.0, 10.5, 10.75, 13.25]
            .map(|woke| next_due(Monotonic(10.0), 1.0, Monotonic(woke)).0);
        assert_eq!(due, [10.5, 11.5, 11.5, 13.5]);
    }
}
