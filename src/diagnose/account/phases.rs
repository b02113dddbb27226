//! Tells a job's own phases, such as start-up, checkpoints and evaluation, from a problem.
//!
//! A phase waits only for routine causes, and shows by one of two signs. Its GPU stands still
//! between long stretches of work, which needs no reporter. Or its slow step recurs at a steady
//! interval, which needs no GPU.

use crate::diagnose::track::training::steps::SlowStep;
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::time::Monotonic;

/// A GPU that is less busy than this stands still.
pub const STILL: f64 = 0.05;
const LONGEST_SECONDS: f64 = 120.0;
/// A phase follows at least this much work, and is a small part of it. A starved GPU stops sooner.
const LEAST_WORK_SECONDS: f64 = 30.0;
const MOST_OF_WORK: f64 = 1.0 / 3.0;
const MOST_SLOW_STEPS: usize = 32;
/// How far the interval of a phase that goes by the clock may vary.
const JITTER: f64 = 0.01;

/// One GPU's stretches of work and rest.
#[derive(Default)]
pub struct Stillness {
    /// The length of the last stretch of work. `None` until the job has started.
    worked: Option<f64>,
    still: f64,
    /// Counts after all, if the phase goes on for too long.
    withheld: SecondsByCause,
}

impl Stillness {
    /// The idle time that counts towards a finding.
    pub fn outside_phases(
        &mut self,
        observed: f64,
        busy: f64,
        idle: SecondsByCause,
    ) -> SecondsByCause {
        if observed <= 0.0 {
            return SecondsByCause::default();
        }
        let (moving, was_excused) = (busy >= observed * STILL, self.is_excused());
        let resumes = moving && self.still > 0.0;
        let excused = if moving {
            let before = self.worked.filter(|_| !resumes).unwrap_or(0.0);
            (self.worked, self.still) = (Some(before + observed), 0.0);
            self.withheld = SecondsByCause::default();
            resumes && was_excused
        } else {
            self.still += observed;
            self.is_excused()
        };
        if !excused {
            let mut all = std::mem::take(&mut self.withheld);
            all += idle;
            return all;
        }
        if !moving {
            self.withheld += idle.iter().filter(|(cause, _)| cause.row().routine).collect();
        }
        idle.iter().filter(|(cause, _)| !cause.row().routine).collect()
    }

    fn is_excused(&self) -> bool {
        let is_earned =
            |worked| worked >= LEAST_WORK_SECONDS && self.still <= worked * MOST_OF_WORK;
        self.still <= LONGEST_SECONDS && self.worked.is_none_or(is_earned)
    }
}

/// One rank's slow steps.
#[derive(Default)]
pub struct Recurrence {
    /// Each with whether it has been counted as a phase.
    earlier: Vec<(SlowStep, bool)>,
    pub phase_seconds: f64,
}

impl Recurrence {
    /// Whether a slow step with this cause is a phase. If so, gives the ends of the earlier ones
    /// of its series that were taken for incidents.
    pub fn as_phase(&mut self, step: SlowStep, cause: Cause) -> Option<Vec<Monotonic>> {
        if !cause.row().routine {
            return None;
        }
        let retracted = self.series_before(&step).map(|series| {
            let mut ends = Vec::new();
            for at in series {
                let (earlier, counted) = &mut self.earlier[at];
                if !std::mem::replace(counted, true) {
                    self.phase_seconds += earlier.lost();
                    ends.push(earlier.end);
                }
            }
            self.phase_seconds += step.lost();
            ends
        });
        self.remember(step, retracted.is_some());
        retracted
    }

    /// The one or two earlier slow steps that `step` continues. Among many random slow steps some three
    /// are always about evenly spaced, so only the latest may be so roughly.
    fn series_before(&self, step: &SlowStep) -> Option<Vec<usize>> {
        let slow = |at: &usize| &self.earlier[*at].0;
        let alike: Vec<usize> =
            (0..self.earlier.len()).rev().filter(|at| slow(at).is_like(step)).collect();
        alike.iter().enumerate().find_map(|(age, at)| {
            let previous = slow(at);
            let gap = step.number.checked_sub(previous.number).filter(|gap| *gap > 2)?;
            let interval = step.start() - previous.start();
            let slack = if age == 0 { (gap as f64 * JITTER).max(1.0) as u64 } else { 0 };
            let by_steps =
                |number: u64| previous.number.saturating_sub(number).abs_diff(gap) <= slack;
            let by_clock = |earlier: &SlowStep| {
                let error = (previous.start() - earlier.start() - interval).abs();
                age == 0 && error <= interval * JITTER + step.usual
            };
            let earlier =
                alike[age + 1..].iter().find(|at| by_steps(slow(at).number) || by_clock(slow(at)));
            // The run's start stands in for a slow step before the first.
            earlier.map(|earlier| vec![*at, *earlier]).or_else(|| by_steps(0).then(|| vec![*at]))
        })
    }

    /// The commonest kind makes room, so that frequent evaluations do not push out rare checkpoints.
    fn remember(&mut self, step: SlowStep, counted: bool) {
        if self.earlier.len() == MOST_SLOW_STEPS {
            let kin = |at: &usize| {
                self.earlier.iter().filter(|(other, _)| other.is_like(&self.earlier[*at].0)).count()
            };
            self.earlier.remove((0..MOST_SLOW_STEPS).rev().max_by_key(kin).unwrap_or(0));
        }
        self.earlier.push((step, counted));
    }
}
