//! A histogram of durations with fixed buckets.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    bounds: Cow<'static, [f64]>,
    /// One count for each bound, then one for everything longer.
    counts: Vec<u64>,
    pub sum: f64,
}

impl Histogram {
    pub fn new(bounds: &'static [f64]) -> Self {
        Self { bounds: bounds.into(), counts: vec![0; bounds.len() + 1], sum: 0.0 }
    }

    /// `counts` are not cumulative, and there is one more of them than of `bounds`.
    pub fn from_counts(bounds: &'static [f64], counts: &[u64], sum: f64) -> Self {
        Self { bounds: bounds.into(), counts: counts.to_vec(), sum }
    }

    pub fn observe(&mut self, seconds: f64) {
        self.counts[self.bounds.partition_point(|bound| *bound < seconds)] += 1;
        self.sum += seconds;
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Each finite bound, with the number of observations at or below it.
    pub fn cumulative(&self) -> impl Iterator<Item = (f64, u64)> + '_ {
        self.bounds.iter().zip(&self.counts).scan(0, |total, (bound, count)| {
            *total += count;
            Some((*bound, *total))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_includes_its_own_value() {
        let mut histogram = Histogram::new(&[0.1, 1.0]);
        [0.1, 0.5, 7.0].into_iter().for_each(|seconds| histogram.observe(seconds));
        assert_eq!(histogram.cumulative().collect::<Vec<_>>(), [(0.1, 1), (1.0, 2)]);
        assert_eq!((histogram.count(), histogram.sum), (3, 7.6));
    }
}
