//! One rank's steps: which are slow, which pauses recur, and whether the pace has fallen for good.

use std::collections::VecDeque;

use crate::diagnose::median;

/// The first steps compile and tune, and say nothing about the rest.
pub const WARM_UP_STEPS: u64 = 10;
const RECENT_STEPS: usize = 64;
/// A step is slow at this multiple of the usual one, if it also lost at least this long.
const SLOW: (f64, f64) = (3.0, 0.2);
/// The pace is judged in blocks of at least this many seconds and steps. Two hours of them are kept.
const BLOCK: (f64, usize) = (10.0, 5);
const BLOCKS: usize = 720;
const RECENT_BLOCKS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SlowStep {
    pub number: u64,
    /// Monotonic.
    pub end: f64,
    pub seconds: f64,
    pub usual: f64,
}

#[derive(Default)]
pub struct StepWatch {
    recent: VecDeque<f64>,
    block: Vec<f64>,
    /// The time, step count and batch count at which the block began.
    block_start: Option<(f64, u64, u64)>,
    /// Each block's usual time for a batch.
    paces: VecDeque<f64>,
    /// Each with whether it has been counted as a phase.
    pauses: VecDeque<(SlowStep, bool)>,
    pub phase_seconds: f64,
}

fn push_within<T>(queue: &mut VecDeque<T>, item: T, most: usize) {
    if queue.len() == most {
        queue.pop_front();
    }
    queue.push_back(item);
}

impl StepWatch {
    pub fn usual(&self) -> Option<f64> {
        median(self.recent.iter().copied())
    }

    pub fn observe(&mut self, number: u64, end: f64, seconds: f64) -> Option<SlowStep> {
        let usual = self.usual().filter(|_| number > WARM_UP_STEPS && self.recent.len() >= 5);
        push_within(&mut self.recent, seconds, RECENT_STEPS);
        if number > WARM_UP_STEPS && self.block.len() < 4096 {
            self.block.push(seconds);
        }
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
    pub fn recurs(&mut self, step: SlowStep) -> Option<Vec<f64>> {
        let alike: Vec<usize> = (0..self.pauses.len())
            .filter(|at| (0.5..=2.0).contains(&(self.pauses[*at].0.seconds / step.seconds)))
            .collect();
        let numbers = || alike.iter().map(|at| self.pauses[*at].0.number);
        // The run's start stands in for a pause before the first.
        let is_steady = |previous: u64| {
            let gap = step.number.saturating_sub(previous);
            gap > 2
                && numbers()
                    .filter(|number| *number < previous)
                    .chain([0])
                    .any(|earlier| (previous - earlier).abs_diff(gap) <= (gap / 20).max(1))
        };
        let previous = alike.iter().copied().rfind(|at| is_steady(self.pauses[*at].0.number));
        let retracted = previous.map(|previous| {
            let mut ends = Vec::new();
            for at in alike.iter().rev().filter(|at| **at <= previous).take(2) {
                let (earlier, counted) = &mut self.pauses[*at];
                if !std::mem::replace(counted, true) {
                    self.phase_seconds += earlier.seconds - earlier.usual;
                    ends.push(earlier.end);
                }
            }
            self.phase_seconds += step.seconds - step.usual;
            ends
        });
        push_within(&mut self.pauses, (step, retracted.is_some()), 32);
        retracted
    }

    /// Closes the block if it is long enough. Steps that each take more batches are not slower.
    pub fn mark(&mut self, now: f64, steps: u64, batches: u64) {
        let (since, steps_before, batches_before) =
            *self.block_start.get_or_insert((now, steps, batches));
        if steps <= WARM_UP_STEPS {
            self.block_start = None;
        } else if now - since >= BLOCK.0 && self.block.len() >= BLOCK.1 {
            let each = batches.saturating_sub(batches_before) as f64
                / steps.saturating_sub(steps_before).max(1) as f64;
            let usual = median(self.block.drain(..)).unwrap_or(0.0);
            push_within(&mut self.paces, usual / each.round().max(1.0), BLOCKS);
            self.block_start = Some((now, steps, batches));
        }
    }

    /// The best of the last few blocks over the run's own good pace.
    pub fn slowdown(&self) -> Option<f64> {
        let split = self.paces.len().checked_sub(RECENT_BLOCKS).filter(|earlier| *earlier >= 2)?;
        let mut earlier: Vec<f64> = self.paces.range(..split).copied().collect();
        let baseline = *earlier.select_nth_unstable_by((split / 20).max(1), f64::total_cmp).1;
        self.paces
            .range(split..)
            .copied()
            .reduce(f64::min)
            .filter(|_| baseline > 0.0)
            .map(|recent| recent / baseline)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The steps left standing as incidents, and whether the pace has fallen by a quarter.
    fn run(step: impl Fn(u64) -> (f64, u64)) -> (Vec<u64>, bool) {
        let (mut watch, mut now, mut batches, mut incidents) =
            (StepWatch::default(), 0.0, 0, Vec::<SlowStep>::new());
        for number in 1..=1000 {
            let (seconds, taken) = step(number);
            (now, batches) = (now + seconds, batches + taken);
            if let Some(slow) = watch.observe(number, now, seconds) {
                match watch.recurs(slow) {
                    Some(ends) => incidents.retain(|earlier| !ends.contains(&earlier.end)),
                    None => incidents.push(slow),
                }
            }
            watch.mark(now, number, batches);
        }
        (incidents.iter().map(|slow| slow.number).collect(), watch.slowdown().unwrap() >= 1.25)
    }

    #[test]
    fn only_an_unusual_pause_is_an_incident() {
        let pausing = |pauses: fn(u64) -> bool| {
            run(move |number| (if pauses(number) { 9.0 } else { 0.2 }, 1))
        };
        assert_eq!(pausing(|number| number < 4), (vec![], false), "start-up and compilation");
        assert_eq!(pausing(|number| number % 200 == 0), (vec![], false), "checkpoints");
        assert_eq!(
            pausing(|number| number % 200 == 70),
            (vec![], false),
            "checkpoints of a resumed run"
        );
        assert_eq!(pausing(|number| number == 333), (vec![333], false), "one pause");
        assert_eq!(
            pausing(|number| [150, 420, 505].contains(&number)),
            (vec![150, 420, 505], false),
            "pauses at random"
        );
    }

    #[test]
    fn a_lasting_fall_is_told_from_a_ramp() {
        assert_eq!(
            run(|number| (if number > 600 { 0.27 } else { 0.2 }, 1)),
            (vec![], true),
            "30% slower, with no spike"
        );
        assert_eq!(
            run(|number| (if (600..650).contains(&number) { 0.4 } else { 0.2 }, 1)),
            (vec![], false),
            "it recovered"
        );
        assert_eq!(
            run(|number| (0.2 * (1 + number / 300) as f64, 1 + number / 300)),
            (vec![], false),
            "gradient accumulation ramps up"
        );
    }
}
