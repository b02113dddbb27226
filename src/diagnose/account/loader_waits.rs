//! The ranks' wait for their loaders. It arrives by the datagram, and is booked by the interval.

use std::collections::BTreeMap;

use crate::diagnose::track::training::ranks::{PerRank, Ranks};
use crate::model::run::Run;
use crate::model::time::Monotonic;

/// A reporter sends once a second.
const DATAGRAM_SECONDS: f64 = 1.0;

#[derive(Default)]
struct Booking {
    /// The rank's total at the last interval.
    seen: f64,
    unbooked: f64,
}

#[derive(Default)]
pub struct LoaderWaits {
    bookings: PerRank<Booking>,
    /// By pid: the seconds in the current interval, of each rank that still reports them.
    booked: BTreeMap<u32, f64>,
}

impl LoaderWaits {
    /// Each reported second is booked once at most, and spread up to the next datagram.
    pub fn book(&mut self, ranks: &Ranks, window: f64, now: Monotonic) {
        self.booked.clear();
        self.bookings.update(ranks, |rank, booking| {
            let wait = &rank.loader_wait;
            booking.unbooked += wait.waited - std::mem::replace(&mut booking.seen, wait.waited);
            let due = (wait.rate * window).max(booking.unbooked - wait.rate * DATAGRAM_SECONDS);
            let booked = due.min(booking.unbooked).min(window);
            booking.unbooked = (booking.unbooked - booked).min(2.0 * DATAGRAM_SECONDS);
            if wait.is_measured() && rank.is_fresh(now) {
                self.booked.insert(rank.latest.pid, booked);
            }
        });
    }

    pub fn of(&self, pid: u32) -> Option<f64> {
        self.booked.get(&pid).copied()
    }

    /// The rank of a run that waited longest in this interval, and for how long.
    pub fn worst(&self, run: &Run) -> Option<(u32, f64)> {
        run.pids().filter_map(|pid| Some((pid, self.of(pid)?))).max_by(|a, b| a.1.total_cmp(&b.1))
    }
}
