//! When to stop fighting over a setting, and when to try a failed one again.

use crate::model::time::Monotonic;

pub const REVERTS: usize = 5;
const WINDOW_SECONDS: f64 = 600.0;
const TRUCE_SECONDS: f64 = 3600.0;
const RETRY_SECONDS: f64 = 10.0;

#[derive(Default)]
pub struct Contest {
    reverts: Vec<Monotonic>,
    truce_until: Option<Monotonic>,
    retry_at: Option<Monotonic>,
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    Revert,
    Wait,
    /// It has just become contested.
    GiveUp,
}

impl Contest {
    /// What to do about a setting that is drifted now.
    pub fn judge(&mut self, now: Monotonic) -> Decision {
        if self.is_contested(now) || self.retry_at.is_some_and(|at| now < at) {
            return Decision::Wait;
        }
        self.reverts.retain(|at| now - *at < WINDOW_SECONDS);
        if self.reverts.len() < REVERTS {
            return Decision::Revert;
        }
        self.truce_until = Some(now + TRUCE_SECONDS);
        Decision::GiveUp
    }

    pub fn is_contested(&self, now: Monotonic) -> bool {
        self.truce_until.is_some_and(|until| now < until)
    }

    pub fn reverted(&mut self, now: Monotonic) {
        self.reverts.push(now);
    }

    pub fn failed(&mut self, now: Monotonic) {
        self.retry_at = Some(now + RETRY_SECONDS);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_reverts_every(seconds: f64) -> (Contest, Monotonic) {
        let mut contest = Contest::default();
        for turn in 0..REVERTS {
            assert_eq!(contest.judge(Monotonic(turn as f64 * seconds)), Decision::Revert);
            contest.reverted(Monotonic(turn as f64 * seconds));
        }
        (contest, Monotonic(REVERTS as f64 * seconds))
    }

    #[test]
    fn a_rival_gets_an_hour_of_peace_and_an_hourly_job_does_not() {
        let (mut contest, now) = after_reverts_every(60.0);
        let verdicts = [0.0, 3599.0, 3600.0].map(|later| contest.judge(now + later));
        assert_eq!(verdicts, [Decision::GiveUp, Decision::Wait, Decision::Revert]);
        let (mut contest, now) = after_reverts_every(3600.0);
        assert_eq!(contest.judge(now), Decision::Revert);
    }
}
