//! Tells a job's own phases, such as start-up, checkpoints and evaluation, from a problem.
//!
//! A phase waits only for routine causes, and shows by one of two signs. Its GPU stands still
//! between long stretches of work, which needs no reporter. Or its slow step recurs at a steady
//! interval, which needs no GPU.

use crate::diagnose::track::training::rank::{Rank, batch_count, step_count};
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
/// How often random slow steps may pass for a series.
const CHANCE: f64 = 0.02;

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

    /// The earlier slow steps that `step` continues. Among many random slow steps some are always
    /// about evenly spaced, so the fit must be too good to be chance.
    fn series_before(&self, step: &SlowStep) -> Option<Vec<usize>> {
        let slow = |at: usize| &self.earlier[at].0;
        let alike: Vec<usize> =
            (0..self.earlier.len()).rev().filter(|at| slow(*at).is_like(step)).collect();
        // How far back each lies, in steps and in seconds.
        let by_steps: Vec<f64> =
            alike.iter().map(|at| step.number as f64 - slow(*at).number as f64).collect();
        let by_clock: Vec<f64> =
            alike.iter().map(|at| (step.start() - slow(*at).start()) / step.usual).collect();
        // Where many have fitted no series, each new one is another try.
        let unfitted = alike.iter().filter(|at| !self.earlier[**at].1).count();
        let most_chance = CHANCE / unfitted.saturating_sub(2).max(1).pow(2) as f64;
        // The run's start stands in for a slow step before the first.
        let series = even_series(&by_steps, Some(step.number as f64), most_chance)
            .or_else(|| even_series(&by_clock, None, most_chance))?;
        Some(series.into_iter().map(|at| alike[at]).collect())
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

/// Those of the `distances`, nearest first and in steps, that are whole multiples of one of them.
fn even_series(distances: &[f64], start: Option<f64>, most_chance: f64) -> Option<Vec<usize>> {
    let all: Vec<f64> = distances.iter().copied().chain(start).collect();
    let density = (all.len() as f64 / all.last()?).max(distances.len() as f64 / distances.last()?);
    let mut gaps = distances.iter().enumerate().filter(|(_, gap)| **gap > 2.0);
    gaps.find_map(|(first, gap)| {
        // Each one that it skips was another try at finding a pattern.
        let (mut series, mut chance) = (vec![first], (first + 1).pow(2) as f64);
        let mut reached = *gap;
        for (at, distance) in all.iter().enumerate().skip(first + 1) {
            let error = (distance - reached - gap).abs();
            if error <= (gap * JITTER).max(1.0) {
                chance *= ((2.0 * error + 1.0) * density).min(1.0);
                series.extend((at < distances.len()).then_some(at));
                reached = *distance;
            }
        }
        (chance <= most_chance).then_some(series)
    })
}

/// What one GPU loses to its job's own code. Before the first step that is start-up, and after the
/// last it is the job's ending, so it counts only once another step has followed.
#[derive(Default)]
pub struct BetweenSteps {
    progress: u64,
    withheld: SecondsByCause,
    waited: f64,
}

impl BetweenSteps {
    pub fn keep(
        &mut self,
        idle: SecondsByCause,
        observed: f64,
        rank: Option<&Rank>,
    ) -> SecondsByCause {
        let Some(message) = rank.map(|rank| &rank.latest.message) else { return idle };
        let own: SecondsByCause = idle.iter().filter(|(cause, _)| cause.is_inside()).collect();
        let mut kept = idle.beyond(&own);
        let progress = Some(step_count(message)).filter(|steps| *steps > 0);
        let progress = progress.unwrap_or_else(|| batch_count(message));
        let before = std::mem::replace(&mut self.progress, progress);
        let is_starting = before < 2 || progress < before;
        self.withheld += own;
        self.waited += observed;
        if progress != before || self.waited > LONGEST_SECONDS {
            let withheld = std::mem::take(&mut self.withheld);
            if !is_starting || self.waited > LONGEST_SECONDS {
                kept += withheld;
            }
        }
        self.waited = if progress == before { self.waited } else { 0.0 };
        kept
    }
}
