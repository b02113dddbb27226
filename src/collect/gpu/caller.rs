//! Runs groups of calls: skips those in quarantine, announces the others and times them.

use std::time::Instant;

use crate::model::gpu::{Poll, Skip};
use crate::model::measure::Call;

pub struct Caller<'a> {
    pub skips: &'a [Skip],
    pub announce: &'a mut dyn FnMut(Option<u32>, Call),
    pub poll: &'a mut Poll,
}

impl Caller<'_> {
    pub fn run<T>(&mut self, gpu: Option<u32>, call: Call, body: impl FnOnce() -> T) -> Option<T> {
        if self.skips.iter().any(|skip| skip.covers(gpu, call)) {
            return None;
        }
        (self.announce)(gpu, call);
        let started = Instant::now();
        let result = body();
        let (count, seconds) = self.poll.calls.entry(call).or_default();
        *count += 1;
        *seconds += started.elapsed().as_secs_f64();
        Some(result)
    }
}
