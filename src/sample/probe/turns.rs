//! Which wake-ups the probe counts, when several threads take turns at it.

use crate::model::time::Monotonic;

/// Two times this close are the same turn, reached by different arithmetic.
const SAME_SECONDS: f64 = 1e-6;
/// The first reading is taken at once, since the daemon is not ready without it.
const FIRST_SECONDS: f64 = 0.001;

pub struct Turns {
    started: Monotonic,
    period: f64,
    /// The turns that a thread is asleep for.
    taken: Vec<Monotonic>,
    last_woke: Monotonic,
}

impl Turns {
    pub fn new(started: Monotonic, period: f64) -> Self {
        Self { started, period, taken: Vec::new(), last_woke: started }
    }

    pub fn last_woke(&self) -> Monotonic {
        self.last_woke
    }

    pub fn earliest(&self) -> Monotonic {
        self.taken.iter().copied().fold(Monotonic::NEVER, Monotonic::min)
    }

    pub fn take_first(&mut self, now: Monotonic) -> Monotonic {
        self.taken.push(now + FIRST_SECONDS);
        now + FIRST_SECONDS
    }

    /// The first free turn after `woke`.
    pub fn take_next(&mut self, woke: Monotonic) -> Monotonic {
        let mut number = ((woke - self.started) / self.period).floor() + 1.0;
        while self.is_taken(self.time_of(number)) {
            number += 1.0;
        }
        self.taken.push(self.time_of(number));
        self.time_of(number)
    }

    /// False unless `due` is a free turn that is still to come.
    pub fn take_at(&mut self, due: Monotonic, now: Monotonic) -> bool {
        let nearest = self.time_of(((due - self.started) / self.period).round());
        let is_free = due > now && (due - nearest).abs() < SAME_SECONDS && !self.is_taken(due);
        self.taken.extend(is_free.then_some(due));
        is_free
    }

    /// Whether this wake-up counts. A pause makes every sleeper late, and only the first one counts.
    pub fn finish(&mut self, due: Monotonic, woke: Monotonic) -> bool {
        let counts = due <= self.earliest() && due > self.last_woke;
        self.taken.retain(|turn| *turn != due);
        if counts {
            self.last_woke = woke;
        }
        counts
    }

    fn time_of(&self, number: f64) -> Monotonic {
        self.started + number * self.period
    }

    fn is_taken(&self, time: Monotonic) -> bool {
        self.taken.iter().any(|turn| (*turn - time).abs() < SAME_SECONDS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Monotonic = Monotonic(10.0);

    #[test]
    fn the_probe_takes_only_the_turns_that_are_left() {
        let mut turns = Turns::new(START, 0.125);
        assert!(turns.take_at(Monotonic(11.0), START) && turns.take_at(Monotonic(11.125), START));
        let due = [10.8, 10.876].map(|woke| turns.take_next(Monotonic(woke)).0);
        assert_eq!(due, [10.875, 11.25]);
    }

    #[test]
    fn a_time_that_is_past_taken_or_off_the_beat_is_no_turn() {
        let mut turns = Turns::new(START, 0.125);
        let now = Monotonic(10.5);
        let taken = [10.25, 10.6, 11.0, 11.0].map(|due| turns.take_at(Monotonic(due), now));
        assert_eq!(taken, [false, false, true, false]);
    }

    #[test]
    fn a_pause_counts_once_and_whole_whichever_thread_wakes_first() {
        let dues = [11.0, 11.125, 11.25].map(Monotonic);
        let counted = |order: [usize; 3], woke: &dyn Fn(Monotonic) -> Monotonic| {
            let mut turns = Turns::new(START, 0.125);
            assert!(dues.iter().all(|due| turns.take_at(*due, START)));
            Vec::from_iter(order.into_iter().filter(|at| turns.finish(dues[*at], woke(dues[*at]))))
        };
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            assert_eq!(counted(order, &|_| Monotonic(14.0)), [0], "{order:?}");
        }
        assert_eq!(counted([0, 1, 2], &|due| due + 0.001), [0, 1, 2], "with no pause");
    }
}
