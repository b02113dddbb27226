//! The ranks' wait for their loaders. It arrives by the datagram, and is booked by the interval.

use crate::diagnose::track::training::rank::Rank;
use crate::diagnose::track::training::ranks::{PerRank, Ranks};

/// A reporter sends once a second.
const DATAGRAM_SECONDS: f64 = 1.0;

#[derive(Default)]
struct Booking {
    /// The rank's total at the last interval.
    seen: f64,
    unbooked: f64,
    /// Seconds in the current interval.
    booked: Option<f64>,
}

#[derive(Default)]
pub struct LoaderWaits(PerRank<Booking>);

impl LoaderWaits {
    /// Each reported second is booked once at most, and spread up to the next datagram.
    pub fn book(&mut self, ranks: &Ranks, window: f64) {
        self.0.update(ranks, |rank, booking| {
            let wait = &rank.loader_wait;
            booking.unbooked += wait.waited - std::mem::replace(&mut booking.seen, wait.waited);
            let due = (wait.rate * window).max(booking.unbooked - wait.rate * DATAGRAM_SECONDS);
            let booked = due.min(booking.unbooked).min(window);
            booking.unbooked = (booking.unbooked - booked).min(2.0 * DATAGRAM_SECONDS);
            booking.booked = wait.is_measured().then_some(booked);
        });
    }

    /// The longest that any of these ranks waited in this interval.
    pub fn worst<'a>(&self, ranks: impl Iterator<Item = &'a Rank>) -> Option<f64> {
        ranks.filter_map(|rank| self.0.get(rank)?.booked).reduce(f64::max)
    }
}
