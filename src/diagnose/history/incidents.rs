//! Merges neighbouring stalls into incidents, and keeps a day of them.

use std::collections::{BTreeMap, VecDeque};

use super::totals::Owner;
use crate::diagnose::account::interval::Impact;
use crate::model::answer::INCIDENT_SECONDS;
use crate::model::cause::Cause;
use crate::model::circumstances::{Circumstances, Waiter};
use crate::model::time::Monotonic;
use crate::model::workload::{TracedSummary, WorkloadId};

/// Stalls closer together than this are one incident.
const GAP_SECONDS: f64 = 5.0;
/// A longer one is closed and another opened, so that it reaches the log.
const LONGEST_SECONDS: f64 = 900.0;
/// The least loss worth an incident, in seconds and as a share of a window.
const LEAST_SECONDS: f64 = 0.1;
const LEAST_SHARE: f64 = 0.03;
const LEAST_SAMPLED_SHARE: f64 = 0.11;
const MOST_KEPT: usize = 2048;

/// An incident, with monotonic times: the wall clock can jump before it is shown.
#[derive(Clone)]
pub struct IncidentRecord {
    pub workload: Option<WorkloadId>,
    /// The id of the run in it.
    pub run: u32,
    pub cause: Cause,
    pub start: Monotonic,
    pub end: Monotonic,
    pub seconds: f64,
    pub gpu_idle: f64,
    pub timed: TracedSummary,
    /// The slowest step that it overlaps, and the usual one.
    pub slow_step: Option<(f64, f64)>,
    /// As they last were while it went on.
    pub circumstances: Circumstances,
}

impl IncidentRecord {
    /// Whether it is of this rank's run, or with no rank, of the node.
    pub fn is_of(&self, owner: Option<&Owner>) -> bool {
        let has = |pid: &u32| {
            self.run == *pid || self.circumstances.workload.iter().any(|run| run.pids.contains(pid))
        };
        self.workload.as_ref() == owner.map(|(id, _)| id) && owner.is_none_or(|(_, pid)| has(pid))
    }
}

#[derive(Default)]
pub struct Incidents {
    open: BTreeMap<(Option<WorkloadId>, u32, Cause), IncidentRecord>,
    closed: VecDeque<IncidentRecord>,
    /// Closed since `take_closed` was last called.
    news: Vec<IncidentRecord>,
    /// The end of the latest incident that was dropped to make room.
    pub complete_since: Option<Monotonic>,
}

impl Incidents {
    pub fn advance(
        &mut self,
        now: Monotonic,
        window: f64,
        impacts: &[Impact],
        circumstances: impl Fn(&Impact) -> Circumstances,
    ) {
        let is_over = |_: &_, open: &mut IncidentRecord| {
            now - window - open.end > GAP_SECONDS || open.end - open.start >= LONGEST_SECONDS
        };
        for (_, record) in self.open.extract_if(.., is_over).collect::<Vec<_>>() {
            self.close(record);
        }
        // Samples are few, so one that falls in a line by chance is no incident.
        let least =
            |cause: Cause| if cause.is_inside() { LEAST_SAMPLED_SHARE } else { LEAST_SHARE };
        for impact in impacts.iter().filter(|it| it.seconds >= window * least(it.cause)) {
            let (start, end) = impact.span.unwrap_or((now - window, now));
            let record = self
                .open
                .entry((impact.workload.clone(), impact.run, impact.cause))
                .or_insert_with(|| IncidentRecord {
                    workload: impact.workload.clone(),
                    run: impact.run,
                    cause: impact.cause,
                    start,
                    end,
                    seconds: 0.0,
                    gpu_idle: 0.0,
                    timed: TracedSummary::default(),
                    slow_step: None,
                    circumstances: Circumstances::default(),
                });
            // A mount that was once seen is not forgotten in a second that did not show it.
            let is_telling =
                |waiter: &Waiter| waiter.mount.is_some() || impact.cause != Cause::NetworkStorage;
            let known = record.circumstances.waiter.take();
            let waiter =
                impact.waiter.clone().filter(is_telling).or(known).or(impact.waiter.clone());
            let mut lines = std::mem::take(&mut record.circumstances.lines);
            lines.merge(&impact.lines);
            (record.end, lines.whole) = (record.end.max(end), record.end.max(end) - record.start);
            // A run's last seconds are settled after it has gone.
            let present = circumstances(impact);
            let workload = present.workload.or(record.circumstances.workload.take());
            record.circumstances = Circumstances { workload, waiter, lines, ..present };
            record.seconds += impact.seconds;
            record.gpu_idle += impact.gpu_idle;
            if let Some(timed) = &impact.timed {
                record.timed.merge(timed);
            }
        }
        while self.closed.pop_front_if(|oldest| now - oldest.end > INCIDENT_SECONDS).is_some() {}
    }

    fn close(&mut self, record: IncidentRecord) {
        if record.seconds >= LEAST_SECONDS {
            if self.closed.len() == MOST_KEPT {
                self.complete_since = self.closed.pop_front().map(|dropped| dropped.end);
            }
            self.news.push(record.clone());
            self.closed.push_back(record);
        }
    }

    /// Joins a slow step to the incident that it overlaps, or makes it one of its own.
    pub fn add_slow_step(&mut self, step: IncidentRecord) {
        let candidates = self.open.values_mut().chain(self.closed.iter_mut().rev().take(32));
        let overlapping = |other: &&mut IncidentRecord| {
            (&other.workload, other.run, other.cause) == (&step.workload, step.run, step.cause)
                && other.start <= step.end + 1.0
                && step.start <= other.end + 1.0
        };
        match candidates.into_iter().find(overlapping) {
            Some(other) => {
                other.slow_step =
                    if other.slow_step < step.slow_step { step.slow_step } else { other.slow_step };
                (other.start, other.end) = (other.start.min(step.start), other.end.max(step.end));
                other.seconds = if step.cause == Cause::Unexplained {
                    other.seconds + step.seconds
                } else {
                    other.seconds.max(step.seconds)
                };
            }
            None => self.close(step),
        }
    }

    /// Takes back a slow step that has turned out to be the first of a recurring phase.
    pub fn retract_step(&mut self, workload: &WorkloadId, end: Monotonic) {
        self.closed.retain(|record| {
            record.slow_step.is_none()
                || record.workload.as_ref() != Some(workload)
                || record.end != end
        });
    }

    pub fn take_closed(&mut self) -> Vec<IncidentRecord> {
        std::mem::take(&mut self.news)
    }

    /// Those that ended after `from`, each with whether it is still going on.
    pub fn since(&self, from: Monotonic) -> impl Iterator<Item = (&IncidentRecord, bool)> {
        let open = self
            .open
            .values()
            .filter(|record| record.seconds >= LEAST_SECONDS)
            .map(|record| (record, true));
        self.closed
            .iter()
            .map(|record| (record, false))
            .chain(open)
            .filter(move |(record, _)| record.end >= from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::lines::Lines;

    fn after(stalls: impl Fn(u32) -> f64, seconds: u32) -> Incidents {
        let mut incidents = Incidents::default();
        for now in 1..=seconds {
            let impact = Impact {
                workload: None,
                run: 0,
                waiter: None,
                lines: Lines::default(),
                span: None,
                cause: Cause::Swap,
                seconds: stalls(now),
                gpu_idle: 0.0,
                timed: None,
            };
            incidents.advance(Monotonic(now.into()), 1.0, &[impact], |_| Circumstances::default());
        }
        incidents
    }

    #[test]
    fn neighbouring_stalls_merge_and_trifles_do_not_count() {
        let mut incidents = after(
            |now| match now {
                10 | 11 | 15 | 40 => 0.5,
                60 => 0.05,
                _ => 0.01,
            },
            100,
        );
        let found: Vec<_> = incidents
            .take_closed()
            .iter()
            .map(|record| (record.start.0, record.end.0, record.seconds))
            .collect();
        assert_eq!(found, [(9.0, 15.0, 1.5), (39.0, 40.0, 0.5)]);
    }

    #[test]
    fn memory_is_bounded_by_age_and_by_count() {
        assert_eq!(after(|now| f64::from(now == 5), 86_000).since(Monotonic(0.0)).count(), 1);
        assert_eq!(after(|now| f64::from(now == 5), 86_410).since(Monotonic(0.0)).count(), 0);
        let crowded = after(|now| f64::from(now % 10 == 0), 30_009);
        assert_eq!(
            (crowded.since(Monotonic(0.0)).count(), crowded.complete_since),
            (MOST_KEPT, Some(Monotonic(9520.0)))
        );
    }
}
