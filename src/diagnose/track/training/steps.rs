//! One rank's steps: their usual length, and which are slow.

use std::collections::VecDeque;

use crate::diagnose::series::{median, push_within};
use crate::model::time::Monotonic;

/// The first steps compile and tune, and say nothing about the rest.
pub const WARM_UP_STEPS: u64 = 10;
const RECENT_STEPS: usize = 64;
/// A step is slow at this multiple of the usual one, if it also lost at least this long.
const SLOW: (f64, f64) = (3.0, 0.2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SlowStep {
    pub number: u64,
    pub end: Monotonic,
    pub seconds: f64,
    pub usual: f64,
}

impl SlowStep {
    pub fn start(&self) -> Monotonic {
        self.end - self.seconds
    }

    pub fn lost(&self) -> f64 {
        self.seconds - self.usual
    }

    /// By half of its length or more.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.end.min(other.end) - self.start().max(other.start()) >= self.seconds / 2.0
    }

    pub fn is_like(&self, other: &Self) -> bool {
        (0.5..=2.0).contains(&(self.seconds / other.seconds))
    }
}

#[derive(Default)]
pub struct StepWatch {
    recent: VecDeque<f64>,
}

impl StepWatch {
    pub fn usual(&self) -> Option<f64> {
        median(self.recent.iter().copied())
    }

    pub fn observe(&mut self, number: u64, end: Monotonic, seconds: f64) -> Option<SlowStep> {
        let usual = self.usual().filter(|_| number > WARM_UP_STEPS && self.recent.len() >= 5);
        push_within(&mut self.recent, seconds, RECENT_STEPS);
        // Steps of very uneven length, as in serving, make a long one ordinary.
        let is_rare = || {
            self.recent.iter().filter(|other| **other >= seconds / 2.0).count()
                <= 1 + self.recent.len() / 10
        };
        let usual = usual
            .filter(|usual| seconds >= usual * SLOW.0 && seconds - usual >= SLOW.1 && is_rare())?;
        Some(SlowStep { number, end, seconds, usual })
    }
}
