//! Sums over a day, in slices that grow longer as they age.

use crate::model::part::Slice;
use crate::model::time::Monotonic;

const FINEST_SECONDS: f64 = 1.95;
const KEPT_SECONDS: f64 = 86_400.0;
/// A slice is at most this part of its age, and of the time since the trail began. How a run did
/// at first is what a later slowdown is measured against.
const OF_AGE: f64 = 1.0 / 8.0;
const OF_TIME_SINCE_START: f64 = 1.0 / 2.0;
const THINNED_EVERY_SECONDS: f64 = 10.0;

#[derive(Clone, Copy)]
pub struct Stretch<const N: usize> {
    pub start: Monotonic,
    pub end: Monotonic,
    pub sums: [f32; N],
}

impl<const N: usize> Stretch<N> {
    fn add(&mut self, sums: [f32; N]) {
        self.sums.iter_mut().zip(sums).for_each(|(own, more)| *own += more);
    }
}

pub struct Trail<const N: usize> {
    pub began: Monotonic,
    thinned: Monotonic,
    /// Oldest first.
    pub stretches: Vec<Stretch<N>>,
}

impl<const N: usize> Trail<N> {
    pub fn new(began: Monotonic) -> Self {
        Self { began, thinned: began, stretches: Vec::new() }
    }

    pub fn end(&self) -> Monotonic {
        self.stretches.last().map_or(self.began, |last| last.end)
    }

    pub fn push(&mut self, start: Monotonic, end: Monotonic, sums: [f32; N]) {
        let start = start.max(self.end()).min(end);
        let is_open = |last: &&mut Stretch<N>| {
            last.end - last.start < FINEST_SECONDS && start - last.end < FINEST_SECONDS
        };
        match self.stretches.last_mut().filter(is_open) {
            Some(last) => {
                last.add(sums);
                last.end = end;
            }
            None => self.stretches.push(Stretch { start, end, sums }),
        }
        if end - self.thinned >= THINNED_EVERY_SECONDS {
            self.thin(end);
        }
    }

    /// Corrects the stretch that has the sample which ended then.
    pub fn amend(&mut self, end: Monotonic, change: [f32; N]) {
        let has_it = |it: &&mut Stretch<N>| it.start < end && end <= it.end;
        self.stretches.iter_mut().rev().find(has_it).into_iter().for_each(|it| it.add(change));
    }

    fn thin(&mut self, now: Monotonic) {
        let began = self.began;
        self.stretches.retain(|it| now - it.end < KEPT_SECONDS);
        self.stretches.dedup_by(|later, earlier| {
            let longest =
                ((now - later.end) * OF_AGE).min((earlier.start - began) * OF_TIME_SINCE_START);
            let is_joined = later.end - earlier.start <= longest;
            if is_joined {
                earlier.add(later.sums);
                earlier.end = later.end;
            }
            is_joined
        });
        self.thinned = now;
    }

    /// The latest first.
    pub fn slices(&self, now: Monotonic) -> Vec<Slice> {
        // Rounding keeps a reply small, since most of it is these figures.
        let round = |figure: f64| (figure * 1e3).round() / 1e3;
        let age = |time: Monotonic| round((now - time).max(0.0));
        let slice = |it: &Stretch<N>| {
            Slice(age(it.start), age(it.end), it.sums.map(|sum| round(sum.into())).into())
        };
        self.stretches.iter().rev().map(slice).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_takes_few_slices_and_loses_nothing() {
        let mut trail = Trail::new(Monotonic(0.0));
        for second in (0..86_000).map(f64::from) {
            trail.push(Monotonic(second), Monotonic(second + 1.0), [1.0]);
        }
        let slices = trail.slices(Monotonic(86_000.0));
        assert!(slices.len() < 160, "{}", slices.len());
        assert_eq!(slices.iter().map(|it| it.2[0]).sum::<f64>(), 86_000.0);
        let ends = [slices.first(), slices.last()].map(|it| it.map(|it| it.0 - it.1));
        assert_eq!(ends, [Some(2.0); 2]);
    }
}
