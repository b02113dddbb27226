//! Answers "where did the GPUs' time go?" from the history.

mod blame;
mod coverage;
mod events;
pub mod incidents;
pub mod lookup;

use std::collections::BTreeSet;

use self::blame::Blame;
use crate::diagnose::history::History;
use crate::diagnose::history::seconds::{Summary, Totals};
use crate::model::answer::{Answer, INCIDENT_SECONDS, WorkloadTime};
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::finding::Finding;
use crate::model::report::Report;
use crate::model::subject::Subject;
use crate::model::time::Monotonic;
use crate::model::workload::WorkloadId;

/// A cause with less of the GPUs' time than this is ruled out.
const NEGLIGIBLE: f64 = 0.005;

pub fn answer(history: &History, report: &Report, since: f64, only: Option<&WorkloadId>) -> Answer {
    let (snapshot, now) = (&report.snapshot, report.snapshot.at.monotonic);
    // Whoever asks about an ended job means its last minutes, however long ago they were.
    let ended = only.and_then(|id| ended_at(history, report, id));
    let since = (since + ended.map_or(0.0, |end| now - end)).min(INCIDENT_SECONDS);
    let from = now - since;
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

    let idle: SecondsByCause = summary.all().flat_map(|totals| totals.idle.iter()).collect();
    let gpus: BTreeSet<u32> = summary.all().flat_map(|totals| &totals.gpus).copied().collect();
    let (held_gpus, held) = summary.held();
    let records = records.into_iter().map(|(record, _)| record).collect();
    let blame = Blame { report, summary: &summary, records };
    let shares = blame.shares(&idle);

    let (mut ruled_out, untimed) = coverage::timed(report, &summary);
    // Nothing was measured for a process that belongs to no known workload.
    let untraced = summary.node.idle[Cause::Unexplained] > held * 0.2;
    let holders = || summary.workloads.values().filter(|totals| totals.observed() > 0.0);
    // A stall while no GPU could be read may have kept one waiting.
    let doubtful = |cause| -> f64 {
        holders().map(|totals| totals.unwatched_stalls[cause] * totals.gpus.len() as f64).sum()
    };
    let traced = holders().next().is_some() && !untraced;
    ruled_out.retain(|cause| traced && idle[*cause] + doubtful(*cause) < held * NEGLIGIBLE);
    let mut workloads: Vec<_> = (summary.workloads.iter())
        .map(|(id, totals)| workload_time(history, report, id, totals))
        .collect();
    workloads.sort_by(|a, b| b.gpu_seconds.total_cmp(&a.gpu_seconds));
    let complete_since = history.incidents.complete_since.or(history.started).unwrap_or(now);
    let concerns = |finding: &&Finding| only.is_none_or(|id| concerns(finding, id, &gpus));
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
        observed_seconds: summary.all().map(Totals::observed).sum(),
        busy_seconds: summary.all().map(|totals| totals.busy).sum(),
        waiting_seconds: summary.all().map(|totals| totals.waiting).sum(),
        node_stalls: summary.node.stalls.iter().collect(),
        fix_first: blame.fix_first(&shares, held),
        findings: report.findings.iter().filter(concerns).cloned().collect(),
        incidents,
        events: events::events(history, report, from, summary.all()),
        ruled_out,
        not_examined: coverage::not_examined(report, &untimed, untraced),
        reporter_hint: coverage::reporter_hint(report, &workloads),
        recording: None,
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
        summary.node = Totals::default();
    }
    summary.workloads.values_mut().for_each(keep_to_measured);
    summary
}

/// A GPU can feel a stall from just before the window, which this window did not measure.
fn keep_to_measured(totals: &mut Totals) {
    for cause in Cause::stalls() {
        let measured = totals.stalls[cause] * totals.gpus.len() as f64;
        let excess = (totals.idle[cause] - measured).max(0.0);
        totals.idle[cause] -= excess;
        totals.idle[Cause::Unexplained] += excess;
    }
}

/// Whether a finding is about this workload, one of its GPUs or the node.
fn concerns(finding: &Finding, id: &WorkloadId, gpus: &BTreeSet<u32>) -> bool {
    match &finding.subject {
        Subject::Gpu(index) => gpus.contains(index),
        Subject::Workload(other) => other == id,
        _ => true,
    }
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
