//! Whether a rank's pace has fallen for good.

use std::collections::VecDeque;

use super::steps::WARM_UP_STEPS;
use crate::diagnose::series::{median, push_within};
use crate::model::gpu::Gpu;
use crate::model::measure::Measure;
use crate::model::time::Monotonic;

/// The pace is judged in blocks of at least this many seconds and steps. Two hours of them are kept.
const BLOCK: (f64, usize) = (10.0, 5);
const BLOCKS: usize = 720;
const RECENT_BLOCKS: usize = 3;
const MOST_IN_A_BLOCK: usize = 4096;
/// A GPU works as hard as it did if each of these keeps such a part of its level.
const EFFORT: [(Measure, f64); 3] =
    [(Measure::Utilization, 0.96), (Measure::Power, 0.93), (Measure::SmClock, 0.9)];

#[derive(Clone, Copy)]
struct Block {
    step_seconds: f64,
    batch_seconds: f64,
    /// The mean of each measure of effort.
    effort: [Option<f64>; 3],
}

#[derive(Default)]
pub struct Pace {
    durations: Vec<f64>,
    /// The steps and batches of each datagram that brought a step.
    work: Vec<(f64, f64)>,
    counted: Option<(u64, u64)>,
    block_start: Monotonic,
    blocks: VecDeque<Block>,
    /// For each measure of effort: the sum of this block's readings, and their number.
    readings: [(f64, f64); 3],
}

impl Pace {
    pub fn note_gpu(&mut self, gpu: &Gpu) {
        for ((measure, _), (sum, count)) in EFFORT.iter().zip(&mut self.readings) {
            if let Some(value) = gpu.get(*measure) {
                (*sum, *count) = (*sum + value, *count + 1.0);
            }
        }
    }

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
            (self.block_start, self.readings) = (now, Default::default());
            return;
        };
        if self.work.len() < MOST_IN_A_BLOCK {
            let taken = batches.saturating_sub(old_batches);
            self.work.push((steps.saturating_sub(old_steps) as f64, taken as f64));
        }
        if now - self.block_start >= BLOCK.0 && self.durations.len() >= BLOCK.1 {
            let step_seconds = median(self.durations.drain(..)).unwrap_or(0.0);
            let batch_seconds = step_seconds / batches_a_step(&self.work);
            let mean = |(sum, count): (f64, f64)| (count > 0.0).then(|| sum / count);
            let effort = std::mem::take(&mut self.readings).map(mean);
            push_within(&mut self.blocks, Block { step_seconds, batch_seconds, effort }, BLOCKS);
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

    /// Whether its GPU works as hard as it did while steps were quicker. They then hold more work.
    pub fn works_as_hard(&self) -> bool {
        let split = self.blocks.len().saturating_sub(RECENT_BLOCKS);
        let recent = || self.blocks.range(split..);
        let quickest = recent().map(|block| block.step_seconds).fold(f64::INFINITY, f64::min);
        let quicker = || self.blocks.range(..split).filter(|it| it.step_seconds < quickest * 0.9);
        let keeps_up = |at: usize| {
            let then = median(quicker().filter_map(|block| block.effort[at]))?;
            Some(median(recent().filter_map(|block| block.effort[at]))? >= then * EFFORT[at].1)
        };
        let [utilization, power, clock] = [0, 1, 2].map(keeps_up);
        utilization == Some(true) && power != Some(false) && clock != Some(false)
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
