//! Tells a job's own pauses, such as start-up and checkpoints, from idle time that is a problem.

use crate::model::cause::SecondsByCause;

/// A GPU that is less busy than this stands still.
pub const STILL: f64 = 0.05;
const LONGEST_SECONDS: f64 = 120.0;
/// A pause follows at least this much work, and is a small part of it. A starved GPU stops sooner.
const LEAST_WORK_SECONDS: f64 = 30.0;
const MOST_OF_WORK: f64 = 1.0 / 3.0;

#[derive(Default)]
pub struct Phases {
    /// The length of the last stretch of work. `None` until the job has started.
    worked: Option<f64>,
    still: f64,
    /// Counts after all, if the pause goes on for too long.
    withheld: SecondsByCause,
}

impl Phases {
    /// The idle time that counts towards a finding.
    pub fn sift(&mut self, observed: f64, busy: f64, idle: SecondsByCause) -> SecondsByCause {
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
