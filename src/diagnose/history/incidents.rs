//! Merges neighbouring stalls into incidents, and keeps a day of them.

use std::collections::{BTreeMap, VecDeque};

use crate::diagnose::account::interval::Impact;
use crate::diagnose::series::push_within;
use crate::model::answer::INCIDENT_SECONDS;
use crate::model::cause::Cause;
use crate::model::circumstances::{Circumstances, Waiter};
use crate::model::kept::{IncidentRecord, Origin};
use crate::model::tick::TracedSummary;
use crate::model::time::Monotonic;
use crate::model::workload::WorkloadId;

/// Stalls closer together than this are one incident.
const GAP_SECONDS: f64 = 5.0;
/// A longer one is closed and another opened, so that it reaches the log.
const LONGEST_SECONDS: f64 = 900.0;
/// The least loss worth an incident, in seconds and as a share of a window.
const LEAST_SECONDS: f64 = 0.1;
const LEAST_SHARE: f64 = 0.03;
const LEAST_SAMPLED_SHARE: f64 = 0.11;
const MOST_KEPT: usize = 2048;
const MOST_RETRACTED: usize = 64;

struct Logged {
    origin: Origin,
    changed: Monotonic,
    record: IncidentRecord,
}

impl Logged {
    fn new(record: IncidentRecord, now: Monotonic, serial: &mut u32) -> Self {
        *serial = serial.wrapping_add(1);
        Self { origin: Origin(now, *serial), changed: now, record }
    }
}

#[derive(Default)]
pub struct Incidents {
    open: BTreeMap<(Option<WorkloadId>, u32, Cause), Logged>,
    closed: VecDeque<Logged>,
    /// Each with when it was taken back.
    retracted: VecDeque<(Origin, Monotonic)>,
    now: Monotonic,
    serial: u32,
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
        self.now = now;
        let is_over = |_: &_, Logged { record: open, .. }: &mut Logged| {
            now - window - open.end > GAP_SECONDS || open.end - open.start >= LONGEST_SECONDS
        };
        for (_, logged) in self.open.extract_if(.., is_over).collect::<Vec<_>>() {
            self.close(logged);
        }
        // Samples are few, so one that falls in a line by chance is no incident.
        let least =
            |cause: Cause| if cause.is_inside() { LEAST_SAMPLED_SHARE } else { LEAST_SHARE };
        for impact in impacts.iter().filter(|it| it.seconds >= window * least(it.cause)) {
            let (start, end) = impact.span.unwrap_or((now - window, now));
            let key = (impact.workload.clone(), impact.run, impact.cause);
            let Logged { record, changed, .. } = self.open.entry(key).or_insert_with(|| {
                let record = IncidentRecord {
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
                };
                Logged::new(record, now, &mut self.serial)
            });
            *changed = now;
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
        let is_old = |oldest: &mut Logged| now - oldest.record.end > INCIDENT_SECONDS;
        while self.closed.pop_front_if(is_old).is_some() {}
    }

    fn close(&mut self, logged: Logged) {
        if logged.record.seconds >= LEAST_SECONDS {
            if self.closed.len() == MOST_KEPT {
                self.complete_since = self.closed.pop_front().map(|dropped| dropped.record.end);
            }
            self.news.push(logged.record.clone());
            self.closed.push_back(Logged { changed: self.now, ..logged });
        }
    }

    /// Joins a slow step to the incident that it overlaps, or makes it one of its own.
    pub fn add_slow_step(&mut self, step: IncidentRecord) {
        let candidates = self.open.values_mut().chain(self.closed.iter_mut().rev().take(32));
        let overlapping = |Logged { record: other, .. }: &&mut Logged| {
            (&other.workload, other.run, other.cause) == (&step.workload, step.run, step.cause)
                && other.start <= step.end + 1.0
                && step.start <= other.end + 1.0
        };
        match candidates.into_iter().find(overlapping) {
            Some(Logged { record: other, changed, .. }) => {
                *changed = self.now;
                other.slow_step =
                    if other.slow_step < step.slow_step { step.slow_step } else { other.slow_step };
                (other.start, other.end) = (other.start.min(step.start), other.end.max(step.end));
                other.seconds = if step.cause == Cause::Unexplained {
                    other.seconds + step.seconds
                } else {
                    other.seconds.max(step.seconds)
                };
            }
            None => {
                let logged = Logged::new(step, self.now, &mut self.serial);
                self.close(logged);
            }
        }
    }

    /// Takes back a slow step that has turned out to be the first of a recurring phase.
    pub fn retract_step(&mut self, workload: &WorkloadId, end: Monotonic) {
        self.closed.retain(|Logged { record, origin, .. }| {
            let is_meant = record.slow_step.is_some()
                && record.workload.as_ref() == Some(workload)
                && record.end == end;
            if is_meant {
                push_within(&mut self.retracted, (*origin, self.now), MOST_RETRACTED);
            }
            !is_meant
        });
    }

    pub fn take_closed(&mut self) -> Vec<IncidentRecord> {
        std::mem::take(&mut self.news)
    }

    /// Those that ended after `from`, each with whether it is still going on.
    pub fn since(&self, from: Monotonic) -> impl Iterator<Item = (&IncidentRecord, bool)> {
        let all = self.all().map(|(logged, is_open)| (&logged.record, is_open));
        all.filter(move |(record, _)| record.end >= from)
    }

    /// Each with whether it is still going on.
    pub fn changed_since(
        &self,
        time: Monotonic,
    ) -> impl Iterator<Item = (Origin, &IncidentRecord, bool)> {
        let changed = self.all().filter(move |(logged, _)| logged.changed > time);
        changed.map(|(logged, is_open)| (logged.origin, &logged.record, is_open))
    }

    pub fn retracted_since(&self, time: Monotonic) -> impl Iterator<Item = Origin> {
        self.retracted.iter().filter(move |(_, at)| *at > time).map(|(origin, _)| *origin)
    }

    fn all(&self) -> impl Iterator<Item = (&Logged, bool)> {
        let open = self.open.values().filter(|logged| logged.record.seconds >= LEAST_SECONDS);
        self.closed.iter().map(|logged| (logged, false)).chain(open.map(|logged| (logged, true)))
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
