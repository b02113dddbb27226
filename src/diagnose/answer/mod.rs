//! Answers "where did the GPUs' time go?" from the history.

mod blame;
mod coverage;
mod doubt;
mod events;
pub mod incidents;
pub mod lookup;
mod scope;

use std::collections::BTreeSet;

use self::blame::Blame;
use self::scope::Scope;
use crate::diagnose::history::History;
use crate::diagnose::history::totals::{Summary, Totals};
use crate::diagnose::rules::sources::driver_trouble;
use crate::model::answer::{Answer, INCIDENT_SECONDS, WorkloadTime};
use crate::model::cause::Cause;
use crate::model::report::Report;
use crate::model::time::Monotonic;
use crate::model::workload::WorkloadId;

pub fn answer(history: &History, report: &Report, since: f64, only: Option<&WorkloadId>) -> Answer {
    let (snapshot, now) = (&report.snapshot, report.snapshot.at.monotonic);
    // Whoever asks about an ended job means its last minutes, however long ago they were.
    let ended = only.and_then(|id| ended_at(history, report, id));
    let since = (since + ended.map_or(0.0, |end| now - end)).min(INCIDENT_SECONDS);
    let from = (now - since).min(history.seconds.last_sample());
    let summary = summarize(history, report, from, only);
    let records: Vec<_> = history
        .incidents
        .since(from)
        .filter(|(record, _)| only.is_none_or(|id| record.workload.as_ref() == Some(id)))
        .collect();
    let mut incidents: Vec<_> = records
        .iter()
        .map(|(record, ongoing)| incidents::describe(record, snapshot.at, *ongoing))
        .collect();
    incidents.sort_by(|a, b| a.start.total_cmp(&b.start));

    let gpus: BTreeSet<u32> = summary.all().flat_map(|totals| &totals.gpus).copied().collect();
    let (held_gpus, held) = summary.held();
    let records = records.into_iter().map(|(record, _)| record).collect();
    let is_asked = |id: &str| only.is_none_or(|only| **only == *id);
    let runs = history.runs.since(from).filter(|run| is_asked(&run.workload));
    let mut imbalanced =
        Vec::from_iter(runs.filter_map(|run| Some((run, run.imbalance_since(from)?))));
    imbalanced.sort_by(|(_, a), (_, b)| b.imbalance.wait_share.total_cmp(&a.imbalance.wait_share));
    let hang = report.hangs.iter().find(|hang| is_asked(&hang.finding.subject.to_string()));
    let workloads = &history.workloads;
    let blame = Blame { report, summary: &summary, workloads, records, imbalanced, hang };
    let shares = blame.shares();

    // Nothing was measured for a process that belongs to no known workload.
    let untraced = summary.node.idle[Cause::Unexplained] > held * 0.2;
    let (timed, mut untimed) = coverage::timed(report, &summary);
    let ruled_out = if untraced { Vec::new() } else { doubt::ruled_out(&summary, &timed, held) };
    let is_blamed = |cause: &Cause| shares.iter().any(|share| share.cause == *cause);
    // A task that waits for a disk or for swap is asleep, and that shows with no pressure file.
    let needs_pressure = |cause: &Cause| !matches!(cause, Cause::DiskIo | Cause::Swap);
    untimed
        .retain(|cause| needs_pressure(cause) && !ruled_out.contains(cause) && !is_blamed(cause));
    let mut workloads: Vec<_> = (summary.workloads.iter())
        .map(|(id, totals)| workload_time(history, report, id, totals))
        .collect();
    workloads.sort_by(|a, b| b.gpu_seconds.total_cmp(&a.gpu_seconds));
    let complete_since = history.incidents.complete_since.or(history.started).unwrap_or(now);
    let scope = Scope::new(history, snapshot, only, from);
    Answer {
        time: snapshot.at.wall,
        since_seconds: since,
        window_seconds: summary.seconds,
        history_seconds: history.seconds.depth(now),
        incident_history_seconds: (now - complete_since).min(INCIDENT_SECONDS),
        gpus: gpus.len(),
        held_gpus: held_gpus.len(),
        held_seconds: held,
        unwatched_seconds: summary.unwatched,
        gpus_unseen: coverage::gpus_unseen(report),
        driver_trouble: driver_trouble(snapshot),
        blind_spots: coverage::blind_spots(report, &scope),
        observed_seconds: summary.all().map(Totals::observed).sum(),
        busy_seconds: summary.all().map(|totals| totals.busy).sum(),
        waiting_seconds: summary.all().map(|totals| totals.waiting).sum(),
        node_stalls: summary.node.stalls.iter().collect(),
        suspects: doubt::suspects(&summary, &workloads),
        culprit: blame.culprit(),
        fix_first: blame.fix_first(held),
        findings: report
            .findings
            .iter()
            .filter(|finding| scope.concerns(finding))
            .cloned()
            .collect(),
        incidents,
        events: events::events(history, report, from, &scope, summary.all()),
        not_examined: coverage::not_examined(report, &summary, &untimed, untraced),
        ruled_out,
        reporter_hint: coverage::reporter_hint(report, &workloads),
        recording: None,
        runs: history
            .runs
            .paces(from, now)
            .into_iter()
            .filter(|run| is_asked(&run.workload))
            .collect(),
        idle: shares,
        workloads,
    }
}

/// Has a row for each workload in question, even one with no figures.
fn summarize(
    history: &History,
    report: &Report,
    from: Monotonic,
    only: Option<&WorkloadId>,
) -> Summary {
    let mut summary = history.seconds.summary(from, report.snapshot.at.monotonic);
    let live =
        report.workloads.iter().filter(|each| !each.workload.ended).map(|each| &each.workload.id);
    live.chain(only).for_each(|id| _ = summary.workloads.entry(id.clone()).or_default());
    if let Some(only) = only {
        summary.workloads.retain(|id, _| id == only);
        summary.ranks.retain(|(id, _), _| id == only);
        summary.node = Totals::default();
    }
    summary
}

fn ended_at(history: &History, report: &Report, id: &str) -> Option<Monotonic> {
    let runs = report.snapshot.workload(id).is_some_and(|workload| !workload.ended);
    history.workloads.0.get(id).map(|seen| seen.last).filter(|_| !runs)
}

fn workload_time(
    history: &History,
    report: &Report,
    id: &WorkloadId,
    totals: &Totals,
) -> WorkloadTime {
    let ranks = || report.ranks.iter().filter(|rank| rank.workload == *id);
    let at = report.snapshot.at;
    WorkloadTime {
        workload: id.to_string(),
        title: history.workloads.0.get(id).map_or(id.to_string(), |seen| seen.title.to_string()),
        ended: report.snapshot.workload(id).is_none_or(|workload| workload.ended),
        ended_at: ended_at(history, report, id).map(|end| at.wall_at(end)),
        gpu_seconds: totals.observed(),
        gpu_idle_seconds: totals.idle.total(),
        stalls: totals.stalls.iter().collect(),
        phase_seconds: ranks().map(|rank| rank.phase_seconds).fold(0.0, f64::max),
        reporting: ranks().any(|rank| rank.fresh),
    }
}
