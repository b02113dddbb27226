//! Whether a rank's loader workers keep growing.

use std::collections::VecDeque;

use crate::diagnose::series::push_within;
use crate::model::time::Monotonic;

/// Ten minutes are kept.
const SAMPLE_SECONDS: f64 = 2.0;
const SAMPLES: usize = 300;
const LEAST_SAMPLES: usize = 12;
/// Below this part of their last size they are new workers, or have let their memory go.
const FELL: f64 = 0.7;
const LEAST_BYTES: f64 = (64 << 20) as f64;

#[derive(Clone, Copy)]
pub struct Growth {
    pub from_bytes: f64,
    pub to_bytes: f64,
    pub seconds: f64,
}

impl Growth {
    pub fn bytes_per_second(&self) -> f64 {
        (self.to_bytes - self.from_bytes) / self.seconds
    }
}

#[derive(Default)]
pub struct WorkerMemory {
    samples: VecDeque<(Monotonic, f64)>,
    /// The most that they had before they last started over, as they may each epoch.
    earlier_peak: f64,
    pub growth: Option<Growth>,
}

impl WorkerMemory {
    pub fn absorb(&mut self, now: Monotonic, bytes: Option<u64>) {
        let (bytes, last) = (bytes.unwrap_or(0) as f64, self.samples.back().copied());
        if let Some((_, before)) = last.filter(|(_, before)| bytes < before * FELL) {
            *self = Self { earlier_peak: self.earlier_peak.max(before), ..Self::default() };
        } else if bytes > 0.0 && last.is_none_or(|(then, _)| now - then >= SAMPLE_SECONDS * 0.9) {
            push_within(&mut self.samples, (now, bytes), SAMPLES);
            // Growth that began lately shows only in a shorter stretch.
            let stretches = [SAMPLES, SAMPLES / 5, LEAST_SAMPLES];
            self.growth = (stretches.into_iter().find_map(|count| self.growth_over(count)))
                .filter(|growth| growth.to_bytes > self.earlier_peak * 1.1);
        }
    }

    /// The least size must rise through each quarter, and not much less in the last: a cache that
    /// fills levels off.
    fn growth_over(&self, count: usize) -> Option<Growth> {
        let length = self.samples.len();
        let quarter = Some(count.min(length) / 4).filter(|each| each * 4 >= LEAST_SAMPLES)?;
        let first = length - quarter * 4;
        let floors = [0, 1, 2, 3].map(|at| {
            let part = self.samples.range(first + at * quarter..).take(quarter);
            part.map(|(_, bytes)| *bytes).fold(f64::INFINITY, f64::min)
        });
        let rise = floors[3] - floors[0];
        let is_steady = floors.windows(2).all(|pair| pair[1] - pair[0] >= rise / 6.0);
        let ((then, from_bytes), (now, to_bytes)) = (self.samples[first], self.samples[length - 1]);
        (is_steady && rise >= LEAST_BYTES && to_bytes - from_bytes >= rise).then_some(Growth {
            from_bytes,
            to_bytes,
            seconds: now - then,
        })
    }
}
