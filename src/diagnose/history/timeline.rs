//! Seconds of history, gathered into the steps of the page's timeline.

use std::collections::BTreeMap;

use super::totals::{Entry, Figure};
use crate::model::answer::Timeline;
use crate::model::cause::Cause;

/// Seconds in each step.
pub struct Steps {
    spans: Vec<f32>,
    /// By GPU.
    busy: BTreeMap<u32, Vec<f32>>,
    observed: BTreeMap<u32, Vec<f32>>,
    idle: BTreeMap<Cause, Vec<f32>>,
    waiting: Vec<f32>,
    stalls: BTreeMap<Cause, Vec<f32>>,
}

impl Steps {
    pub fn new(count: usize) -> Self {
        let (busy, observed, idle, stalls) = Default::default();
        Self { spans: vec![0.0; count], waiting: vec![0.0; count], busy, observed, idle, stalls }
    }

    pub fn add<'a>(&mut self, at: usize, span: f64, entries: impl Iterator<Item = &'a Entry>) {
        let zeroes = {
            let count = self.spans.len();
            move || vec![0.0; count]
        };
        self.spans[at] += span as f32;
        for &Entry { gpu, figure, amount, .. } in entries {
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

    /// Its times are left for the caller to fill in.
    pub fn shares(&self) -> Timeline {
        let steps = self.spans.len();
        let gpu_time: Vec<f32> =
            (0..steps).map(|at| self.observed.values().map(|each| each[at]).sum()).collect();
        let of = |parts: &[f32], wholes: &[f32]| {
            let share = |(part, whole): (&f32, &f32)| {
                (*whole > 0.0).then(|| (part / whole * 1000.0).round() / 1000.0)
            };
            Vec::from_iter(parts.iter().zip(wholes).map(share))
        };
        Timeline {
            steps,
            busy: self
                .busy
                .iter()
                .map(|(gpu, busy)| (*gpu, of(busy, &self.observed[gpu])))
                .collect(),
            stalls: self
                .stalls
                .iter()
                .map(|(cause, lost)| (*cause, of(lost, &self.spans)))
                .collect(),
            idle: self.idle.iter().map(|(cause, idle)| (*cause, of(idle, &gpu_time))).collect(),
            waiting: of(&self.waiting, &gpu_time),
            ..Timeline::default()
        }
    }
}
