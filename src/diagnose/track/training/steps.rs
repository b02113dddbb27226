//! One rank's steps: which are slow, and which pauses recur.

use std::collections::VecDeque;

use super::rank::push_within;
use crate::diagnose::median;
use crate::model::time::Monotonic;

/// The first steps compile and tune, and say nothing about the rest.
pub const WARM_UP_STEPS: u64 = 10;
const RECENT_STEPS: usize = 64;
/// A step is slow at this multiple of the usual one, if it also lost at least this long.
const SLOW: (f64, f64) = (3.0, 0.2);
const PAUSES: usize = 32;
/// How far the interval of a pause that goes by the clock may vary.
const JITTER: f64 = 0.01;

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

    fn is_like(&self, other: &Self) -> bool {
        (0.5..=2.0).contains(&(self.seconds / other.seconds))
    }
}

#[derive(Default)]
pub struct StepWatch {
    recent: VecDeque<f64>,
    /// Each with whether it has been counted as a phase.
    pauses: Vec<(SlowStep, bool)>,
    pub phase_seconds: f64,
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

    /// Whether a pause recurs at a steady interval, as checkpoints and evaluation do. If so, gives
    /// the ends of the earlier ones that were taken for incidents.
    pub fn recurs(&mut self, step: SlowStep) -> Option<Vec<Monotonic>> {
        let retracted = self.series_before(&step).map(|series| {
            let mut ends = Vec::new();
            for at in series {
                let (earlier, counted) = &mut self.pauses[at];
                if !std::mem::replace(counted, true) {
                    self.phase_seconds += earlier.lost();
                    ends.push(earlier.end);
                }
            }
            self.phase_seconds += step.lost();
            ends
        });
        self.remember(step, retracted.is_some());
        retracted
    }

    /// The one or two earlier pauses that `step` continues. Among many random pauses some three
    /// are always about evenly spaced, so only the latest may be so roughly.
    fn series_before(&self, step: &SlowStep) -> Option<Vec<usize>> {
        let pause = |at: &usize| &self.pauses[*at].0;
        let alike: Vec<usize> =
            (0..self.pauses.len()).rev().filter(|at| pause(at).is_like(step)).collect();
        alike.iter().enumerate().find_map(|(age, at)| {
            let previous = pause(at);
            let gap = step.number.checked_sub(previous.number).filter(|gap| *gap > 2)?;
            let interval = step.start() - previous.start();
            let slack = if age == 0 { (gap as f64 * JITTER).max(1.0) as u64 } else { 0 };
            let by_steps =
                |number: u64| previous.number.saturating_sub(number).abs_diff(gap) <= slack;
            let by_clock = |earlier: &SlowStep| {
                let error = (previous.start() - earlier.start() - interval).abs();
                age == 0 && error <= interval * JITTER + step.usual
            };
            let earlier = alike[age + 1..]
                .iter()
                .find(|at| by_steps(pause(at).number) || by_clock(pause(at)));
            // The run's start stands in for a pause before the first.
            earlier.map(|earlier| vec![*at, *earlier]).or_else(|| by_steps(0).then(|| vec![*at]))
        })
    }

    /// The commonest kind makes room, so that frequent evaluations do not push out rare checkpoints.
    fn remember(&mut self, step: SlowStep, counted: bool) {
        if self.pauses.len() == PAUSES {
            let kin = |at: &usize| {
                self.pauses.iter().filter(|(other, _)| other.is_like(&self.pauses[*at].0)).count()
            };
            self.pauses.remove((0..PAUSES).rev().max_by_key(kin).unwrap_or(0));
        }
        self.pauses.push((step, counted));
    }
}
