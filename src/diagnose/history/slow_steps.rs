//! Makes each slow step an incident, with the cause that overlaps it, unless it is a phase.

use std::collections::VecDeque;
use std::sync::Arc;

use super::incidents::Incidents;
use super::seconds::SecondLog;
use super::totals::{Owner, Totals};
use crate::diagnose::account::idle::FED;
use crate::diagnose::account::phases::Recurrence;
use crate::diagnose::series::push_within;
use crate::diagnose::track::training::rank::Rank;
use crate::diagnose::track::training::ranks::{PerRank, Ranks};
use crate::diagnose::track::training::steps::SlowStep;
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::circumstances::Circumstances;
use crate::model::kept::IncidentRecord;
use crate::model::lines::Lines;
use crate::model::snapshot::Snapshot;
use crate::model::tick::TracedSummary;
use crate::model::time::Monotonic;
use crate::model::training::{MOST_RECENT, RankReport};
use crate::model::workload::WorkloadId;

/// A stall is booked when its window ends, and loader wait a datagram later still.
const MARGIN: (f64, f64) = (0.5, 1.5);
/// The time before a slow step that shows what the workload loses anyway.
const BASELINE_SECONDS: f64 = 10.0;
const MOST_REMEMBERED: usize = 256;

#[derive(Default)]
struct RankSteps {
    /// They wait for the stalls of their last second to be measured.
    unjudged: Vec<SlowStep>,
    recurrence: Recurrence,
    /// Those that were no phase.
    count: u64,
}

#[derive(Default)]
pub struct SlowSteps {
    ranks: PerRank<RankSteps>,
    /// The latest that became incidents, by run.
    reported: VecDeque<(Owner, SlowStep)>,
}

/// What has been measured around the steps.
pub struct Measured<'a> {
    pub snapshot: &'a Snapshot,
    pub reports: &'a [RankReport],
    pub seconds: &'a SecondLog,
    /// The length of the latest interval.
    pub window: f64,
}

impl SlowSteps {
    pub fn queue(&mut self, ranks: &Ranks) {
        self.ranks.update(ranks, |rank, own| {
            own.unjudged.extend(&rank.new_slow_steps);
            own.unjudged.truncate(MOST_RECENT);
        });
    }

    pub fn judge(&mut self, ranks: &Ranks, measured: &Measured<'_>, incidents: &mut Incidents) {
        let Measured { snapshot, reports, .. } = *measured;
        self.ranks.update(ranks, |rank, own| {
            let settling = if rank.latest.message.profile.is_some() { 1.5 } else { 0.5 };
            let is_measured =
                |step: &mut SlowStep| snapshot.at.monotonic - step.end >= MARGIN.1 + settling;
            let Some((id, _)) = &rank.place else { return };
            let booked_from = rank.under_way.unwrap_or(rank.first_heard) + MARGIN.1;
            for step in own.unjudged.extract_if(.., is_measured) {
                let (pid, run) = (rank.latest.pid, snapshot.run_of(rank.latest.pid));
                let pids = run.map_or(vec![pid], |run| run.pids().collect());
                let owner = (Arc::clone(id), run.map_or(pid, |run| run.id()));
                let (cause, during) = blame(measured, id, &pids, &step, booked_from);
                if let Some(earlier) = own.recurrence.as_phase(step, cause) {
                    earlier.into_iter().for_each(|end| incidents.retract_step(id, end));
                    continue;
                }
                if only_had_more_work(&step, &during) {
                    continue;
                }
                own.count += 1;
                // Every rank of a synchronous job sees the same slow step, and it is one incident.
                if self
                    .reported
                    .iter()
                    .any(|(whose, other)| *whose == owner && step.overlaps(other))
                {
                    continue;
                }
                push_within(&mut self.reported, (owner.clone(), step), MOST_REMEMBERED);
                incidents.add_slow_step(IncidentRecord {
                    workload: Some(Arc::clone(id)),
                    run: owner.1,
                    cause,
                    start: step.start(),
                    end: step.end,
                    seconds: loss(&step, &during),
                    gpu_idle: during.idle[cause].min(step.seconds * during.gpus.len() as f64),
                    timed: TracedSummary::default(),
                    slow_step: Some((step.seconds, step.usual)),
                    circumstances: Circumstances {
                        lines: Lines { whole: step.seconds * pids.len() as f64, ..during.lines },
                        ..Circumstances::of(snapshot, run.map(|run| &run.workload), reports)
                    },
                });
            }
        });
    }

    /// A rank's slow steps so far, and its seconds in phases.
    pub fn totals(&self, rank: &Rank) -> (u64, f64) {
        self.ranks.get(rank).map_or((0, 0.0), |own| (own.count, own.recurrence.phase_seconds))
    }
}

/// Of its extra time, what its GPUs did not spend at work, as on an evaluation before a save.
fn loss(step: &SlowStep, during: &Totals) -> f64 {
    match lost_by_gpus(step, during) {
        Some(lost) => step.lost().min(lost / during.gpus.len() as f64),
        None => step.lost(),
    }
}

/// Summed over them, if they were watched through the step.
fn lost_by_gpus(step: &SlowStep, during: &Totals) -> Option<f64> {
    let gpus = during.gpus.len() as f64;
    let lost = during.idle.total() + during.waiting + during.throttled.values().sum::<f64>();
    (gpus > 0.0 && during.observed() >= step.lost() * gpus).then_some(lost)
}

/// As with an extra evaluation: its GPUs worked right through it.
fn only_had_more_work(step: &SlowStep, during: &Totals) -> bool {
    let slight = step.lost() * during.gpus.len() as f64 * 0.1 + during.observed() * (1.0 - FED);
    lost_by_gpus(step, during).is_some_and(|lost| lost < slight)
}

/// The wait of one of these ranks that accounts for half of the loss, and all that was measured around the step.
fn blame(
    measured: &Measured<'_>,
    id: &WorkloadId,
    pids: &[u32],
    step: &SlowStep,
    booked_from: Monotonic,
) -> (Cause, Totals) {
    let margin = (MARGIN.0.max(measured.window / 2.0), MARGIN.1.max(measured.window / 2.0));
    let between = |from, to| {
        let summary = measured.seconds.summary(from, to);
        let mut totals = summary.of_ranks(id, pids.iter().copied().chain([0]));
        // Of a rank's own code, only what its GPU idled for is kept.
        for own in pids.iter().filter_map(|pid| summary.ranks.get(&(Arc::clone(id), *pid))) {
            let inside = own.idle.iter().filter(|(cause, _)| cause.is_inside());
            totals.waited.raise_to(
                SecondsByCause::from_iter(inside).times(1.0 / own.gpus.len().max(1) as f64),
            );
        }
        (totals, summary.seconds)
    };
    let from = step.start() - margin.0;
    let (during, span) = between(from, step.end + margin.1);
    let (before, before_span) = between((from - BASELINE_SECONDS).max(booked_from), from);
    // The ordinary steps in the margins lose what they always do, which explains nothing. Nobody
    // may have been looking before the step, so the whole cgroup's stalls bound what that is.
    let ordinary = (span - step.lost()).max(0.0) / before_span.max(1.0);
    let excess = |cause: Cause| {
        (cause, during.waited[cause] - before.waited[cause].max(before.stalls[cause]) * ordinary)
    };
    let worst = Cause::stalls().map(excess).max_by(|a, b| a.1.total_cmp(&b.1));
    // What the job did comes after the stalls, as it may be their effect. A checkpoint is their cause.
    let own = [Cause::Input, Cause::Compile, Cause::Gc, Cause::HostCode, Cause::Peers];
    let cause = [excess(Cause::Checkpoint)]
        .into_iter()
        .chain(worst)
        .chain([(Cause::Stopped, during.idle[Cause::Stopped].max(during.waited[Cause::Stopped]))])
        .chain(own.map(excess))
        .find(|(_, seconds)| *seconds >= loss(step, &during) / 2.0)
        .map_or(Cause::Unexplained, |(cause, _)| cause);
    (cause, during)
}
