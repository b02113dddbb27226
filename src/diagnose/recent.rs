//! The largest value of the last minute, so that a slow scrape misses no peak.

use std::collections::VecDeque;

const WINDOW_SECONDS: f64 = 60.0;

/// Times with values, the values falling: one that a later value beats can never be the peak.
#[derive(Clone, Debug, Default)]
pub struct RecentPeak(VecDeque<(f64, f64)>);

impl RecentPeak {
    pub fn add(&mut self, now: f64, value: f64) {
        while self.0.back().is_some_and(|(_, older)| *older <= value) {
            self.0.pop_back();
        }
        while self.0.front().is_some_and(|(at, _)| now - at > WINDOW_SECONDS) {
            self.0.pop_front();
        }
        self.0.push_back((now, value));
    }

    pub fn get(&self, now: f64) -> Option<f64> {
        self.0.iter().find(|(at, _)| now - at <= WINDOW_SECONDS).map(|(_, value)| *value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peak_lasts_a_minute() {
        let mut peak = RecentPeak::default();
        for (at, value) in [(0.0, 1.0), (1.0, 9.0), (30.0, 4.0), (31.0, 2.0)] {
            peak.add(at, value);
        }
        let seen = [60.0, 62.0, 91.0, 92.0].map(|now| peak.get(now));
        assert_eq!(seen, [Some(9.0), Some(4.0), Some(2.0), None]);
    }
}
