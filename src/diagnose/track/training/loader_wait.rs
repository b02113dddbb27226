//! One rank's wait for its loader.

use crate::model::recent::RecentRate;
use crate::model::time::Monotonic;

/// A share of less time than this is one hiccup, not a habit.
const SETTLED_SECONDS: f64 = 5.0;

#[derive(Default)]
pub struct LoaderWait {
    first_counted: Option<Monotonic>,
    /// The time of the last datagram, and its total.
    latest: Option<(Monotonic, f64)>,
    last_minute: RecentRate,
    /// The share of the last minute.
    pub share: Option<f64>,
    /// The share of the time between its last two datagrams.
    pub rate: f64,
    /// Seconds since its start-up, and never more than have passed.
    pub waited: f64,
}

impl LoaderWait {
    pub fn is_measured(&self) -> bool {
        self.latest.is_some()
    }

    pub fn absorb(&mut self, now: Monotonic, total: Option<f64>) {
        let before = std::mem::replace(&mut self.latest, total.map(|total| (now, total)));
        if let Some(((then, old), new)) = before.zip(total).filter(|((then, _), _)| now > *then) {
            self.rate = ((new - old) / (now - then)).clamp(0.0, 1.0);
            self.waited += self.rate * (now - then);
        }
        self.first_counted = total.and(self.first_counted.or(Some(now)));
        let settled = self.first_counted.is_some_and(|first| now - first >= SETTLED_SECONDS);
        self.share =
            self.last_minute.update(now, total).filter(|_| settled).map(|share| share.min(1.0));
    }
}
