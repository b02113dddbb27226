//! How long each condition has held without a break.

use std::collections::BTreeMap;

use crate::model::time::Monotonic;

#[derive(Default)]
pub struct Streaks {
    now: Monotonic,
    before: BTreeMap<(&'static str, String), Monotonic>,
    current: BTreeMap<(&'static str, String), Monotonic>,
}

impl Streaks {
    /// Starts a round. A condition that is not confirmed in a round has ended.
    pub fn advance(&mut self, now: Monotonic) {
        (self.now, self.before) = (now, std::mem::take(&mut self.current));
    }

    /// Confirms a condition, and gives how long it has held if that is at least `least`.
    pub fn lasted(&mut self, condition: &'static str, subject: &str, least: f64) -> Option<f64> {
        let key = (condition, subject.to_owned());
        let since = self.before.get(&key).copied().unwrap_or(self.now);
        self.current.insert(key, since);
        Some(self.now - since).filter(|seconds| *seconds >= least)
    }
}
