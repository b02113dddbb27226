//! Gives each second that a GPU was not busy to exactly one cause.

use std::collections::VecDeque;

use super::phases::STILL;
use crate::diagnose::series::median;
use crate::model::cause::{Cause, SecondsByCause};

/// A GPU that is busier than this is being kept fed, whatever its job's tasks go through.
const FED: f64 = 0.9;
/// A window in which stalls took less than this share shows how much the job idles anyway.
const CALM: f64 = 0.05;
const CALM_WINDOWS: usize = 30;
/// A job that idles this much less under stalls, for this long, has left the phase that was calm.
const OUTDATED: f64 = 0.15;
const OUTDATED_SECONDS: f64 = 5.0;

/// What had a GPU during a window.
#[derive(Clone, Copy, Debug)]
pub enum Occupant {
    Nobody,
    /// Its processes could not be listed, or not traced to a workload.
    Unknown,
    Stopped,
    /// With the stalls measured for that workload, and its loader wait.
    Working {
        stalls: SecondsByCause,
        input: f64,
    },
}

#[derive(Default)]
pub struct IdleSplitter {
    /// Stall time of the last window that found no idle time. The two are sampled a moment apart.
    unspent: SecondsByCause,
    calm_idle_shares: VecDeque<f64>,
    /// For how long the job has done better under stalls than it did without them.
    bettered: f64,
    /// The last window was calm, and the GPU stood still.
    resting: bool,
}

impl IdleSplitter {
    pub fn split(&mut self, observed: f64, busy: f64, occupant: Occupant) -> SecondsByCause {
        let idle = (observed - busy).max(0.0);
        let all = |cause| SecondsByCause::from_iter([(cause, idle)]);
        let carried = std::mem::take(&mut self.unspent);
        let (stalls, input) = match occupant {
            Occupant::Nobody => return all(Cause::NoWorkload),
            Occupant::Unknown => return all(Cause::Unexplained),
            Occupant::Stopped => return all(Cause::Stopped),
            Occupant::Working { stalls, input } => (stalls, input),
        };
        let mut credit = carried;
        credit += stalls;
        if observed <= 0.0 {
            self.unspent = credit.within(5.0);
            return SecondsByCause::default();
        }
        let calm = credit.total() < observed * CALM;
        let usual = self.usual_idle(observed, idle / observed, calm);
        let still = busy < observed * STILL;
        // The idle start of the window in which work begins belongs to the rest before it.
        let resumes = std::mem::replace(&mut self.resting, calm && still) && !still;
        let mut blamed = SecondsByCause::default();
        if busy < observed * FED {
            // A stall is blamed only for the idle time that rose with it.
            let risen = idle - usual * observed;
            blamed = credit.within(if risen > observed * CALM && !resumes { risen } else { 0.0 });
            // The loader's wait includes the stalls that emptied its queue.
            blamed[Cause::Input] = (input.min(idle) - blamed.total()).max(0.0);
        }
        self.unspent = stalls
            .iter()
            .map(|(cause, seconds)| (cause, seconds.min(credit[cause] - blamed[cause]).max(0.0)))
            .collect();
        blamed[Cause::Unexplained] = (idle - blamed.total()).max(0.0);
        blamed
    }

    /// The share of the time that the job idles even without stalls.
    fn usual_idle(&mut self, observed: f64, idle_share: f64, calm: bool) -> f64 {
        let shares = &mut self.calm_idle_shares;
        if calm && 1.0 - idle_share > STILL {
            shares.drain(..shares.len().saturating_sub(CALM_WINDOWS - 1));
            shares.push_back(idle_share);
        }
        let usual = median(shares.iter().copied()).filter(|_| shares.len() >= 3).unwrap_or(0.0);
        let better = !calm && idle_share < usual - OUTDATED;
        self.bettered = if better { self.bettered + observed } else { 0.0 };
        if self.bettered >= OUTDATED_SECONDS {
            shares.clear();
        }
        usual
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn working(compaction: f64, input: f64) -> Occupant {
        Occupant::Working {
            stalls: SecondsByCause::from_iter([(Cause::Compaction, compaction)]),
            input,
        }
    }

    #[test]
    fn idle_time_goes_only_to_what_was_measured() {
        let calm = |busy| vec![(busy, working(0.0, 0.0)); 5];
        for (case, before, busy, occupant, expected) in [
            ("a stall empties the queue", calm(1.0), 0.4, working(0.6, 0.0), "compaction 0.60"),
            (
                "a stall explains only part",
                calm(1.0),
                0.4,
                working(0.2, 0.0),
                "compaction 0.20, unexplained 0.40",
            ),
            ("prefetch absorbs it", calm(0.97), 0.97, working(0.7, 0.0), "unexplained 0.03"),
            (
                "the job idles as much without it",
                calm(0.6),
                0.6,
                working(0.7, 0.0),
                "unexplained 0.40",
            ),
            (
                "only the rise is blamed",
                calm(0.8),
                0.3,
                working(0.9, 0.0),
                "compaction 0.50, unexplained 0.20",
            ),
            (
                "the GPU feels it a moment later",
                vec![(1.0, working(0.5, 0.0))],
                0.5,
                working(0.0, 0.0),
                "compaction 0.50",
            ),
            (
                "but not for ever",
                vec![(1.0, working(0.5, 0.0)), (1.0, working(0.0, 0.0))],
                0.5,
                working(0.0, 0.0),
                "unexplained 0.50",
            ),
            (
                "a light start-up is no baseline for training",
                [calm(0.1), vec![(0.5, working(0.5, 0.0)); 5]].concat(),
                0.5,
                working(0.5, 0.0),
                "compaction 0.50",
            ),
            ("work begins in mid-window", calm(0.0), 0.5, working(0.4, 0.0), "unexplained 0.50"),
            ("a slow loader", calm(0.5), 0.5, working(0.0, 0.45), "input 0.45, unexplained 0.05"),
            ("a stalled loader", calm(1.0), 0.5, working(0.3, 0.5), "compaction 0.30, input 0.20"),
            ("a checkpoint", calm(1.0), 0.0, working(0.0, 0.0), "unexplained 1.00"),
            ("Ctrl-Z", calm(1.0), 0.0, Occupant::Stopped, "stopped 1.00"),
            ("no job", vec![], 0.0, Occupant::Nobody, "no_workload 1.00"),
            ("a job that we cannot see", vec![], 0.0, Occupant::Unknown, "unexplained 1.00"),
        ] {
            let mut splitter = IdleSplitter::default();
            before.into_iter().for_each(|(busy, occupant)| _ = splitter.split(1.0, busy, occupant));
            let split = splitter.split(1.0, busy, occupant);
            let parts: Vec<_> = split
                .iter()
                .filter(|(_, s)| *s > 1e-9)
                .map(|(cause, s)| format!("{cause} {s:.2}"))
                .collect();
            assert_eq!(parts.join(", "), expected, "{case}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn busy_and_idle_make_up_the_time_and_no_cause_gets_more_than_measured(
            windows in prop::collection::vec((0_u8..3, 0.0..=1.0_f64, 0.0..1.0_f64, 0.0..1.0_f64), 1..40),
        ) {
            let (mut splitter, mut measured, mut blamed) = (IdleSplitter::default(), 0.0, 0.0);
            for (observed, busy, stall, input) in windows {
                let observed = f64::from(observed);
                let split = splitter.split(observed, observed * busy, working(stall, input));
                (measured, blamed) = (measured + stall, blamed + split[Cause::Compaction]);
                prop_assert!((split.total() + observed * busy - observed).abs() < 1e-9);
                prop_assert!(blamed <= measured + 1e-9 && split[Cause::Input] <= input);
            }
        }
    }
}
