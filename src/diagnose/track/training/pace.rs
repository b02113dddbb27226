//! Whether a rank's pace has fallen for good.

use std::collections::VecDeque;

use super::steps::WARM_UP_STEPS;
use crate::diagnose::series::{median, push_within};
use crate::model::time::Monotonic;

/// The pace is judged in blocks of at least this many seconds and steps. Two hours of them are kept.
const BLOCK: (f64, usize) = (10.0, 5);
const BLOCKS: usize = 720;
const RECENT_BLOCKS: usize = 3;
const MOST_IN_A_BLOCK: usize = 4096;

#[derive(Clone, Copy)]
struct Block {
    step_seconds: f64,
    batch_seconds: f64,
}

#[derive(Default)]
pub struct Pace {
    durations: Vec<f64>,
    /// The steps and batches of each datagram that brought a step.
    work: Vec<(f64, f64)>,
    counted: Option<(u64, u64)>,
    block_start: Monotonic,
    blocks: VecDeque<Block>,
}

impl Pace {
    pub fn observe(&mut self, number: u64, seconds: f64) {
        if number > WARM_UP_STEPS && self.durations.len() < MOST_IN_A_BLOCK {
            self.durations.push(seconds);
        }
    }

    /// Closes the block if it is long enough.
    pub fn mark(&mut self, now: Monotonic, steps: u64, batches: u64) {
        if steps <= WARM_UP_STEPS || self.counted.is_some_and(|(counted, _)| counted == steps) {
            return;
        }
        let Some((old_steps, old_batches)) = self.counted.replace((steps, batches)) else {
            self.block_start = now;
            return;
        };
        if self.work.len() < MOST_IN_A_BLOCK {
            let taken = batches.saturating_sub(old_batches);
            self.work.push((steps.saturating_sub(old_steps) as f64, taken as f64));
        }
        if now - self.block_start >= BLOCK.0 && self.durations.len() >= BLOCK.1 {
            let step_seconds = median(self.durations.drain(..)).unwrap_or(0.0);
            let batch_seconds = step_seconds / batches_a_step(&self.work);
            push_within(&mut self.blocks, Block { step_seconds, batch_seconds }, BLOCKS);
            self.work.clear();
            self.block_start = now;
        }
    }

    /// The best of the last few blocks over the run's own good pace. Steps that each take more
    /// batches are not slower.
    pub fn slowdown(&self) -> Option<f64> {
        let by_step = self.ratio(|block| block.step_seconds)?;
        Some(by_step.min(self.ratio(|block| block.batch_seconds)?))
    }

    fn ratio(&self, figure: fn(&Block) -> f64) -> Option<f64> {
        let split = self.blocks.len().checked_sub(RECENT_BLOCKS).filter(|earlier| *earlier >= 2)?;
        let mut earlier: Vec<f64> = self.blocks.range(..split).map(figure).collect();
        let baseline = *earlier.select_nth_unstable_by((split / 20).max(1), f64::total_cmp).1;
        let recent = self.blocks.range(split..).map(figure).reduce(f64::min)?;
        (baseline > 0.0).then(|| recent / baseline)
    }
}

/// An evaluation takes many batches and no step, so a datagram with far more than usual is left out.
fn batches_a_step(work: &[(f64, f64)]) -> f64 {
    let usual = median(work.iter().map(|(steps, batches)| batches / steps)).unwrap_or(1.0);
    let training = work.iter().filter(|(steps, batches)| batches / steps <= usual * 2.5);
    let (steps, batches) = training.fold((0.0, 0.0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
    (batches / steps).round().max(1.0)
}
