//! Answers "where did the GPUs' time go?" from the history.

mod blame;
pub mod compare;
mod coverage;
mod doubt;
mod events;
pub mod incidents;
mod look_back;
pub mod lookup;
pub mod material;
pub mod part;
pub mod period;
mod scope;

use std::collections::BTreeSet;

use self::blame::Blame;
use self::material::{Material, Memory, Recalled};
use self::period::Period;
use self::scope::Scope;
use crate::diagnose::history::History;
use crate::diagnose::history::runs::PacedRun;
use crate::diagnose::history::totals::Totals;
use crate::diagnose::rules::sources::driver_trouble;
use crate::model::answer::{Answer, INCIDENT_SECONDS, Incident, LookBack, WorkloadTime};
use crate::model::cause::Cause;
use crate::model::figures::OTHER_WORKLOADS;
use crate::model::imbalance::Spell;
use crate::model::kept::{EndedBy, IncidentRecord};
use crate::model::report::Report;
use crate::model::snapshot::Snapshot;
use crate::model::stored::Extent;
use crate::model::time::{Moment, Monotonic};
use crate::model::workload::WorkloadId;

pub fn answer(
    memory: Memory<'_>,
    period: &Period,
    recalled: Option<&Recalled>,
    extent: Extent,
) -> Answer {
    let Memory { history, latest, .. } = memory;
    let (at, now) = (latest.snapshot.at, latest.snapshot.at.monotonic);
    let material = Material::gather(memory, period, recalled);
    let Material { summary, workloads: seen, .. } = &material;
    let bare = Report { snapshot: Snapshot { at, ..Snapshot::default() }, ..Report::default() };
    let report = if period.sees_present { latest } else { &bare };
    let scope =
        Scope::new(seen, &report.snapshot, period.selection.workload.as_ref(), material.from);

    let gpus: BTreeSet<u32> = summary.all().flat_map(|totals| &totals.gpus).copied().collect();
    let (held_gpus, held) = summary.held();
    let is_asked = |id: &str| period.selection.has_workload(id);
    let blame = Blame {
        report,
        summary,
        workloads: seen,
        records: material.incidents.iter().map(|(record, _)| *record).collect(),
        imbalanced: imbalanced(history, &material, period),
        hang: report.hangs.iter().find(|hang| is_asked(&hang.finding.subject.to_string())),
    };
    let shares = blame.shares();
    let look_back = LookBack {
        last_kill: events::last_kill(&material, at, &scope),
        ..look_back::look_back(&material, period, at, recalled.map(|it| &it.past), extent)
    };

    // Nothing was measured for a process that belongs to no known workload.
    let untraced = summary.node.idle[Cause::Unexplained] > held * 0.2;
    let (timed, mut untimed) = coverage::timed(report, summary, seen);
    let mut ruled_out = if untraced { Vec::new() } else { doubt::ruled_out(summary, &timed) };
    // A job that never waited for memory can still die for lack of it.
    let was_killed = look_back.last_kill.is_some()
        || look_back.endings.iter().any(|it| it.ended_by == EndedBy::OomKill);
    ruled_out.retain(|cause| !(was_killed && *cause == Cause::MemoryLimit));
    let is_blamed = |cause: &Cause| shares.iter().any(|share| share.cause == *cause);
    // A task that waits for a disk or for swap is asleep, and that shows with no pressure file.
    let needs_pressure = |cause: &Cause| !matches!(cause, Cause::DiskIo | Cause::Swap);
    untimed
        .retain(|cause| needs_pressure(cause) && !ruled_out.contains(cause) && !is_blamed(cause));
    let mut workloads: Vec<_> = (summary.workloads.iter())
        .filter(|(id, _)| ***id != *OTHER_WORKLOADS)
        .map(|(id, totals)| workload_time(&material, latest, id, totals))
        .collect();
    workloads.sort_by(|a, b| b.gpu_seconds.total_cmp(&a.gpu_seconds));
    let findings = match period.sees_present {
        true => report.findings.iter().filter(|it| scope.concerns(it)).cloned().collect(),
        false => events::findings_at_the_end(&material, &scope),
    };
    let complete_since = history.incidents.complete_since.or(history.started).unwrap_or(now);
    let age = |since: Option<Monotonic>| since.map_or(0.0, |since| now - since);
    Answer {
        time: at.wall,
        since_seconds: period.seconds + if period.sees_present { now - material.to } else { 0.0 },
        window_seconds: summary.seconds,
        history_seconds: history.seconds.depth(now).max(age(extent.figures_since)),
        incident_history_seconds: (now - complete_since)
            .min(INCIDENT_SECONDS)
            .max(age(extent.incidents_since)),
        gpus: gpus.len(),
        held_gpus: held_gpus.len(),
        held_seconds: held,
        unwatched_seconds: summary.unwatched,
        gpus_unseen: coverage::gpus_unseen(report),
        driver_trouble: driver_trouble(&report.snapshot),
        blind_spots: coverage::blind_spots(report, &scope),
        observed_seconds: summary.all().map(Totals::observed).sum(),
        busy_seconds: summary.all().map(|totals| totals.busy).sum(),
        waiting_seconds: summary.all().map(|totals| totals.waiting).sum(),
        node_stalls: summary.node.stalls.iter().collect(),
        suspects: doubt::suspects(summary, &workloads),
        culprit: blame.culprit(),
        fix_first: blame.fix_first(held),
        incidents: describe_incidents(&material, at),
        events: events::events(&material, at, &scope, &findings),
        findings,
        not_examined: coverage::not_examined(report, summary, seen, &untimed, untraced),
        ruled_out,
        reporter_hint: coverage::reporter_hint(report, &workloads).filter(|_| period.sees_present),
        recording: None,
        runs: material.paces.clone(),
        idle: shares,
        workloads,
        look_back,
    }
}

/// The runs whose ranks were imbalanced at some time in the window, the worst first.
fn imbalanced<'a>(
    history: &'a History,
    material: &'a Material<'_>,
    period: &Period,
) -> Vec<(&'a PacedRun, &'a Spell)> {
    let runs = history.runs.since(material.remembered_from).chain(&material.recalled_runs);
    let runs = runs.filter(|run| period.selection.has_workload(&run.workload));
    let spells = runs.filter_map(|run| Some((run, run.imbalance_since(material.from)?)));
    let mut all = Vec::from_iter(spells.filter(|(_, spell)| spell.start <= material.to));
    all.sort_by(|(_, a), (_, b)| b.imbalance.wait_share.total_cmp(&a.imbalance.wait_share));
    all
}

/// Oldest first.
fn describe_incidents(material: &Material<'_>, now: Moment) -> Vec<Incident> {
    let describe = |(record, ongoing): &(&IncidentRecord, bool)| Incident {
        seconds_in_window: Some(incidents::seconds_between(record, material.from, material.to)),
        ..incidents::describe(record, now, *ongoing)
    };
    let mut all = Vec::from_iter(material.incidents.iter().map(describe));
    all.sort_by(|a, b| a.start.total_cmp(&b.start));
    all
}

fn workload_time(
    material: &Material<'_>,
    report: &Report,
    id: &WorkloadId,
    totals: &Totals,
) -> WorkloadTime {
    let ranks = || report.ranks.iter().filter(|rank| rank.workload == *id);
    let seen = material.workloads.0.get(id);
    let ended = report.snapshot.workload(id).is_none_or(|workload| workload.ended);
    WorkloadTime {
        workload: id.to_string(),
        title: seen.map_or(id.to_string(), |seen| seen.title.to_string()),
        ended,
        ended_at: seen.filter(|_| ended).map(|seen| report.snapshot.at.wall_at(seen.last)),
        gpu_seconds: totals.observed(),
        gpu_idle_seconds: totals.idle.total(),
        stalls: totals.stalls.iter().collect(),
        phase_seconds: ranks().map(|rank| rank.phase_seconds).fold(0.0, f64::max),
        reporting: ranks().any(|rank| rank.fresh),
    }
}
