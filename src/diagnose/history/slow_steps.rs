//! Makes each slow step an incident, with the cause that overlaps it, unless it is a phase.

use std::collections::VecDeque;
use std::sync::Arc;

use super::incidents::{IncidentRecord, Incidents};
use super::seconds::{History, Totals};
use crate::advice::causes::advise;
use crate::diagnose::account::stalls::Timed;
use crate::diagnose::track::training::steps::SlowStep;
use crate::diagnose::track::training::{rank::push_within, ranks::Ranks};
use crate::model::cause::Cause;
use crate::model::snapshot::Snapshot;
use crate::model::time::Monotonic;
use crate::model::training::RankReport;
use crate::model::workload::WorkloadId;

/// A stall is booked when its window ends, and loader wait a datagram later still.
const MARGIN: (f64, f64) = (0.5, 1.5);
/// The time before a slow step that shows what the workload loses anyway.
const BASELINE_SECONDS: f64 = 10.0;
const MOST_REMEMBERED: usize = 256;

/// The latest slow steps that became incidents.
#[derive(Default)]
pub struct SlowSteps(VecDeque<(WorkloadId, SlowStep)>);

impl SlowSteps {
    /// `window` is the length of the latest one in `history`.
    pub fn judge(
        &mut self,
        (ranks, reports): (&mut Ranks, &[RankReport]),
        (history, window): (&History, f64),
        snapshot: &Snapshot,
        incidents: &mut Incidents,
    ) {
        let margin = (MARGIN.0.max(window / 2.0), MARGIN.1.max(window / 2.0));
        let is_measured = |step: &mut SlowStep| snapshot.at.monotonic - step.end >= MARGIN.1 + 0.5;
        for rank in ranks.0.values_mut() {
            let Some((id, _)) = &rank.place else { continue };
            let booked_from = rank.under_way.unwrap_or(rank.first_heard) + MARGIN.1;
            for step in rank.unjudged.extract_if(.., is_measured) {
                let (cause, during) = blame(history, id, &step, margin, booked_from);
                if let Some(earlier) =
                    cause.row().routine.then(|| rank.steps.recurs(step)).flatten()
                {
                    earlier.into_iter().for_each(|end| incidents.retract_step(id, end));
                    continue;
                }
                rank.slow_steps += 1;
                if self.is_new(id, step) {
                    incidents.add_slow_step(IncidentRecord {
                        workload: Some(Arc::clone(id)),
                        cause,
                        start: step.start(),
                        end: step.end,
                        seconds: step.lost(),
                        gpu_idle: during.idle[cause].min(step.seconds * during.gpus.len() as f64),
                        timed: Timed::default(),
                        slow_step: Some((step.seconds, step.usual)),
                        advice: advise(cause, snapshot, snapshot.workload(id), reports),
                    });
                }
            }
        }
    }

    /// Every rank of a synchronous job sees the same slow step, and it is one incident.
    fn is_new(&mut self, id: &WorkloadId, step: SlowStep) -> bool {
        let is_same = |(workload, other): &(WorkloadId, SlowStep)| {
            let overlap = step.end.min(other.end) - step.start().max(other.start());
            workload == id && overlap >= step.seconds / 2.0
        };
        let is_new = !self.0.iter().any(is_same);
        if is_new {
            push_within(&mut self.0, (Arc::clone(id), step), MOST_REMEMBERED);
        }
        is_new
    }
}

/// The cause that accounts for half of the loss, and all that was measured around the step.
fn blame(
    history: &History,
    id: &WorkloadId,
    step: &SlowStep,
    margin: (f64, f64),
    booked_from: Monotonic,
) -> (Cause, Totals) {
    let measured = |from, to| {
        let mut summary = history.summary(from, to);
        (summary.workloads.remove(id).unwrap_or_default(), summary.seconds)
    };
    let from = step.start() - margin.0;
    let (during, span) = measured(from, step.end + margin.1);
    let (before, before_span) = measured((from - BASELINE_SECONDS).max(booked_from), from);
    // The ordinary steps in the margins lose what they always do, which explains nothing.
    let ordinary = (span - step.lost()).max(0.0) / before_span.max(1.0);
    let excess = |cause: Cause| (cause, during.stalls[cause] - before.stalls[cause] * ordinary);
    let worst = Cause::stalls().map(excess).max_by(|a, b| a.1.total_cmp(&b.1));
    // Loader wait comes last: it is itself the effect of a stall, if there was one.
    let cause = worst
        .into_iter()
        .chain([(Cause::Stopped, during.idle[Cause::Stopped]), excess(Cause::Input)])
        .find(|(_, seconds)| *seconds >= step.lost() / 2.0)
        .map_or(Cause::Unexplained, |(cause, _)| cause);
    (cause, during)
}
