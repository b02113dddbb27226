//! A stall that the machine was paused in seems to have lasted through the pause.

use crate::model::tick::{Tick, TracedStall};
use crate::model::time::Monotonic;

/// A stall is reported when it ends, which can be some windows after its pause.
const REMEMBERED_SECONDS: f64 = 10.0;
/// More than the shortest pauses could make in that time.
const MOST_REMEMBERED: usize = 256;

struct Pause {
    /// The window that it fell in.
    from: Monotonic,
    to: Monotonic,
    seconds: f64,
}

#[derive(Default)]
pub struct RecentPauses(Vec<Pause>);

impl RecentPauses {
    pub fn note(&mut self, before: &Tick, after: &Tick) {
        let (from, to) = (before.at.monotonic, after.at.monotonic);
        self.0.retain(|pause| from - pause.to < REMEMBERED_SECONDS);
        self.0.extend(after.pauses.iter().map(|seconds| Pause { from, to, seconds: *seconds }));
        self.0.drain(..self.0.len().saturating_sub(MOST_REMEMBERED));
    }

    /// The stall without each pause that fits inside it.
    pub fn take_from(&self, stall: &TracedStall) -> TracedStall {
        let (end, mut seconds) = (stall.start + stall.seconds, stall.seconds);
        for pause in &self.0 {
            let shared = end.min(pause.to) - stall.start.max(pause.from);
            if shared.min(seconds) >= pause.seconds {
                seconds -= pause.seconds;
            }
        }
        TracedStall { start: end - seconds, seconds, ..stall.clone() }
    }
}
