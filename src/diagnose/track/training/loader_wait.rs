//! One rank's wait for its loader. It arrives by the datagram and is booked by the sampling window.

use crate::model::recent::RecentRate;
use crate::model::time::Monotonic;

/// A share of less time than this is one hiccup, not a habit.
const SETTLED_SECONDS: f64 = 5.0;
/// A reporter sends once a second.
const DATAGRAM_SECONDS: f64 = 1.0;

#[derive(Default)]
pub struct LoaderWait {
    first_counted: Option<Monotonic>,
    /// The time of the last datagram, and its total.
    latest: Option<(Monotonic, f64)>,
    rate: f64,
    unbooked: f64,
    last_minute: RecentRate,
    /// The share of the last minute.
    pub share: Option<f64>,
    /// Seconds in the current window.
    pub booked: Option<f64>,
}

impl LoaderWait {
    pub fn absorb(&mut self, now: Monotonic, total: Option<f64>) {
        let before = std::mem::replace(&mut self.latest, total.map(|total| (now, total)));
        if let Some(((then, old), new)) = before.zip(total).filter(|((then, _), _)| now > *then) {
            self.rate = ((new - old) / (now - then)).clamp(0.0, 1.0);
            self.unbooked += self.rate * (now - then);
        }
        self.first_counted = total.and(self.first_counted.or(Some(now)));
        let settled = self.first_counted.is_some_and(|first| now - first >= SETTLED_SECONDS);
        self.share =
            self.last_minute.update(now, total).filter(|_| settled).map(|share| share.min(1.0));
    }

    /// Each reported second is booked once at most, and spread over the windows up to the next datagram.
    pub fn book(&mut self, window: f64) {
        let due = (self.rate * window).max(self.unbooked - self.rate * DATAGRAM_SECONDS);
        let booked = due.min(self.unbooked).min(window);
        self.unbooked = (self.unbooked - booked).min(2.0 * DATAGRAM_SECONDS);
        self.booked = self.latest.map(|_| booked);
    }
}
