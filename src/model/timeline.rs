//! The page's timeline, and the sums that it is made of.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::cause::Cause;
use super::figures::{Amount, Figure};
use super::time::{Moment, Monotonic, Wall};

const MOST_STEPS: f64 = 300.0;

/// Each list has one value for each step, oldest first, and `None` where nothing was observed.
/// These field names are public JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Timeline {
    /// The end of the last step.
    pub end: Wall,
    pub step_seconds: f64,
    pub steps: usize,
    /// Whether steadyd was watching.
    pub watched: Vec<bool>,
    /// By GPU index: the share of the step that it was busy.
    pub busy: BTreeMap<u32, Vec<Option<f32>>>,
    /// By cause: the share of the step that the node, or the chosen workload, was stalled.
    pub stalls: BTreeMap<Cause, Vec<Option<f32>>>,
    /// By cause: the share of the step's GPU time that was idle for it.
    pub idle: BTreeMap<Cause, Vec<Option<f32>>>,
    /// The share of the step's GPU time that was busy, but spent waiting for peers.
    pub waiting: Vec<Option<f32>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    pub end: Monotonic,
    pub step: f64,
    pub count: usize,
}

impl Grid {
    /// No step is shorter than `finest` seconds.
    pub fn ending_at(end: Monotonic, seconds: f64, finest: f64) -> Self {
        let step = (seconds / MOST_STEPS).ceil().max(finest).max(1.0);
        Self { end, step, count: ((seconds / step - 1e-6).ceil() as usize).max(1) }
    }

    pub fn start(&self) -> Monotonic {
        self.end - self.step * self.count as f64
    }
}

/// Seconds in each step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Steps {
    pub grid: Grid,
    spans: Vec<f32>,
    /// By GPU.
    busy: BTreeMap<u32, Vec<f32>>,
    observed: BTreeMap<u32, Vec<f32>>,
    idle: BTreeMap<Cause, Vec<f32>>,
    waiting: Vec<f32>,
    stalls: BTreeMap<Cause, Vec<f32>>,
}

impl Steps {
    pub fn new(grid: Grid) -> Self {
        let zeroes = vec![0.0; grid.count];
        Self { grid, spans: zeroes.clone(), waiting: zeroes, ..Self::default() }
    }

    /// One sample goes to the step that holds its middle, and a longer time is shared out.
    pub fn add(
        &mut self,
        end: Monotonic,
        span: f64,
        amounts: impl Iterator<Item = Amount> + Clone,
    ) {
        let Grid { step, count, .. } = self.grid;
        let last = (end - self.grid.start()) / step;
        let first = last - span / step;
        if span < 1.5 {
            let middle = (first + last) / 2.0;
            if (0.0..count as f64).contains(&middle) {
                self.add_at(middle as usize, span, 1.0, amounts);
            }
            return;
        }
        for at in (first.max(0.0) as usize)..(last.ceil().max(0.0) as usize).min(count) {
            let overlap = last.min(at as f64 + 1.0) - first.max(at as f64);
            self.add_at(at, span, overlap / (last - first), amounts.clone());
        }
    }

    fn add_at(&mut self, at: usize, span: f64, share: f64, amounts: impl Iterator<Item = Amount>) {
        let count = self.spans.len();
        let zeroes = || vec![0.0; count];
        self.spans[at] += (span * share) as f32;
        for (gpu, figure, amount) in amounts {
            let amount = (amount * share) as f32;
            if figure.is_gpu_time() {
                self.observed.entry(gpu.into()).or_insert_with(zeroes)[at] += amount;
                let busy = if figure == Figure::Busy { amount } else { 0.0 };
                self.busy.entry(gpu.into()).or_insert_with(zeroes)[at] += busy;
            }
            match figure {
                Figure::Idle(cause) => self.idle.entry(cause).or_insert_with(zeroes)[at] += amount,
                Figure::Stall(cause) => {
                    self.stalls.entry(cause).or_insert_with(zeroes)[at] += amount
                }
                Figure::Waiting => self.waiting[at] += amount,
                _ => {}
            }
        }
    }

    pub fn shares(&self, now: Moment) -> Timeline {
        let steps = self.spans.len();
        let gpu_time: Vec<f32> =
            (0..steps).map(|at| self.observed.values().map(|each| each[at]).sum()).collect();
        let of = |parts: &[f32], wholes: &[f32]| {
            let share = |(part, whole): (&f32, &f32)| {
                (*whole > 0.0).then(|| (part / whole * 1000.0).round() / 1000.0)
            };
            Vec::from_iter(parts.iter().zip(wholes).map(share))
        };
        let busy = self.busy.iter().zip(self.observed.values());
        Timeline {
            end: now.wall_at(self.grid.end),
            step_seconds: self.grid.step,
            steps,
            watched: self.spans.iter().map(|span| *span > 0.0).collect(),
            busy: busy.map(|((gpu, busy), observed)| (*gpu, of(busy, observed))).collect(),
            stalls: (self.stalls.iter())
                .map(|(cause, lost)| (*cause, of(lost, &self.spans)))
                .collect(),
            idle: self.idle.iter().map(|(cause, idle)| (*cause, of(idle, &gpu_time))).collect(),
            waiting: of(&self.waiting, &gpu_time),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_minute_fills_the_steps_that_it_covers_and_no_others() {
        let mut steps = Steps::new(Grid::ending_at(Monotonic(150.0), 150.0, 30.0));
        let amounts = [(0, Figure::Busy, 45.0), (0, Figure::Idle(Cause::Swap), 15.0)];
        steps.add(Monotonic(100.0), 60.0, amounts.into_iter());
        let timeline = steps.shares(Moment::default());
        assert_eq!(timeline.busy[&0], [None, Some(0.75), Some(0.75), Some(0.75), None]);
        assert_eq!(timeline.watched, [false, true, true, true, false]);
    }
}
