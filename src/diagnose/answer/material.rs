//! What an answer is made of: what memory has of a period, joined to what the store has.

use std::collections::BTreeSet;

use super::period::Period;
use crate::diagnose::chronicle::{Chronicle, xid_event};
use crate::diagnose::history::History;
use crate::diagnose::history::runs::PacedRun;
use crate::diagnose::history::sheets::Sheets;
use crate::diagnose::history::totals::{Summary, Totals};
use crate::diagnose::history::workloads::WorkloadLog;
use crate::model::answer::RunPace;
use crate::model::kept::{EventKind, IncidentRecord, KeptEvent, RunHead, RunRecord};
use crate::model::report::Report;
use crate::model::stored::{AFTERMATH_SECONDS, GAP_SECONDS, Past};
use crate::model::time::Monotonic;

/// What the diagnoser has without the store.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    pub history: &'a History,
    pub chronicle: &'a Chronicle,
    pub latest: &'a Report,
}

/// What the store gave, and after when memory takes over.
pub struct Recalled {
    pub past: Past,
    /// `None` where the store gave all.
    pub cut: Option<Monotonic>,
}

pub struct Material<'a> {
    pub from: Monotonic,
    pub to: Monotonic,
    pub sees_present: bool,
    pub summary: Summary,
    /// Those of the summary.
    pub workloads: WorkloadLog,
    /// Each with whether it is still going on.
    pub incidents: Vec<(&'a IncidentRecord, bool)>,
    /// Of the whole node, and also those that came just after.
    pub events: Vec<KeptEvent>,
    /// The latest first.
    pub deaths: Vec<&'a RunHead>,
    pub paces: Vec<RunPace>,
    pub recalled_runs: Vec<PacedRun>,
    /// The times for which there are figures, in order.
    pub covered: Vec<(Monotonic, Monotonic)>,
    /// From when on it comes from memory.
    pub remembered_from: Monotonic,
}

impl<'a> Material<'a> {
    pub fn gather(memory: Memory<'a>, period: &Period, recalled: Option<&'a Recalled>) -> Self {
        let Memory { history, chronicle, latest } = memory;
        let (now, selection) = (latest.snapshot.at.monotonic, &period.selection);
        let (mut from, to) = period.bounds(now);
        if period.end.is_none() {
            from = from.min(history.seconds.last_sample());
        }
        let past = recalled.map(|recalled| &recalled.past);
        let cut = recalled.map(|recalled| recalled.cut.unwrap_or(Monotonic::NEVER));
        let remembered_from = cut.map_or(from, |cut| cut.max(from));

        let summary = summarize(history, latest, period, (remembered_from, to), past);
        let is_own = |record: &IncidentRecord| {
            record.start <= to && selection.has(record.workload.as_deref(), record.run)
        };
        let is_going_on = |record: &IncidentRecord| {
            period.sees_present
                && cut == Some(Monotonic::NEVER)
                && history.incidents.since(now - 60.0).any(|(own, is_open)| {
                    is_open
                        && (own.run, own.cause) == (record.run, record.cause)
                        && (own.start - record.start).abs() < 0.01
                })
        };
        let stored = past.into_iter().flat_map(|past| &past.incidents);
        let incidents = (stored.map(|record| (record, is_going_on(record))))
            .chain(history.incidents.since(remembered_from).filter(|(it, _)| is_own(it)));
        let has_died = |run: &&RunHead| {
            (remembered_from..=to).contains(&run.last) && selection.has_workload(&run.workload)
        };
        let remembered_deaths = chronicle.deaths().rev().filter(has_died);
        let stored_runs = past.map_or(&[][..], |past| &past.runs);
        let mut paces = history.runs.paces(remembered_from, to, now);
        paces.retain(|run| selection.has_workload(&run.workload));
        let is_inside = |run: &&RunRecord| run.head.start >= from && run.head.last <= to;
        paces.splice(..0, stored_runs.iter().filter(is_inside).filter_map(pace));
        Self {
            from,
            to,
            sees_present: period.sees_present,
            workloads: seen(history, &summary, past, period),
            summary,
            incidents: incidents.collect(),
            events: events(memory, (remembered_from, to), past),
            deaths: remembered_deaths.chain(past.into_iter().flat_map(|it| &it.deaths)).collect(),
            paces,
            recalled_runs: stored_runs.iter().map(PacedRun::recalled).collect(),
            covered: covered(history, (remembered_from, to), past),
            remembered_from,
        }
    }
}

/// Has a row for each workload in question, even one with no figures.
fn summarize(
    history: &History,
    report: &Report,
    period: &Period,
    (from, to): (Monotonic, Monotonic),
    past: Option<&Past>,
) -> Summary {
    let only = period.selection.workload.as_ref();
    let mut summary = past.map_or_else(
        || history.seconds.summary(from, to),
        |past| {
            let remembered = history.seconds.ending(from, to);
            let mut sheet = Sheets::new(&history.seconds).sum(remembered, &period.selection);
            sheet.merge(&past.sheet);
            Summary::of(&sheet)
        },
    );
    let live = report.workloads.iter().filter(|each| !each.workload.ended && period.end.is_none());
    let ids = live.map(|each| &each.workload.id).chain(only);
    ids.for_each(|id| _ = summary.workloads.entry(id.clone()).or_default());
    if let Some(only) = only {
        summary.workloads.retain(|id, _| id == only);
        summary.ranks.retain(|(id, _), _| id == only);
        summary.node = Totals::default();
    }
    summary
}

fn seen(history: &History, summary: &Summary, past: Option<&Past>, period: &Period) -> WorkloadLog {
    let known = summary.workloads.iter().filter_map(|(id, totals)| {
        let stored = past.and_then(|past| past.workloads.get(id));
        let mut seen = history.workloads.0.get(id).or(stored)?.clone();
        if !period.sees_present {
            seen.gpus.clear();
        }
        let last = period.end.map_or(seen.last, |end| end.min(seen.last));
        totals.gpus.iter().for_each(|gpu| _ = seen.gpus.entry(*gpu).or_insert(last));
        Some((id.clone(), seen))
    });
    WorkloadLog(known.collect())
}

fn events(
    memory: Memory<'_>,
    (from, to): (Monotonic, Monotonic),
    past: Option<&Past>,
) -> Vec<KeptEvent> {
    let Memory { history, chronicle, latest } = memory;
    // The tracker has more kinds of Xid than the chronicle has room for, but only the last of each.
    let last_xids = latest.snapshot.xids.iter().map(|xid| xid_event(&latest.snapshot, xid));
    let remembered = last_xids.chain(chronicle.events.all().cloned()).filter(|event| {
        event.at <= to + AFTERMATH_SECONDS && event.until.is_none_or(|until| until >= from)
    });
    let stored = past.into_iter().flat_map(|past| &past.events).cloned();
    let mut all = Vec::from_iter(stored.chain(remembered));
    all.sort_by(|a, b| b.at.total_cmp(&a.at));
    // An Xid's words count all of its kind so far, so the last in each boot says it all.
    let mut said = BTreeSet::new();
    all.retain(|event| {
        let is_this_boots = event.at.0 >= 0.0 && history.started.is_some();
        let minute = match event.kind {
            EventKind::Xid if is_this_boots => i64::from(event.at > to),
            _ => (event.at.0 / 60.0).floor() as i64,
        };
        said.insert((event.kind, event.name.clone(), minute))
    });
    all.reverse();
    all
}

fn covered(
    history: &History,
    (from, to): (Monotonic, Monotonic),
    past: Option<&Past>,
) -> Vec<(Monotonic, Monotonic)> {
    let mut all = past.map(|past| past.covered.clone()).unwrap_or_default();
    for second in history.seconds.ending(from, to) {
        match all.last_mut() {
            Some(last) if second.end - second.span - last.1 <= GAP_SECONDS => last.1 = second.end,
            _ => all.push((second.end - second.span, second.end)),
        }
    }
    all
}

/// Over the whole run.
pub fn pace(run: &RunRecord) -> Option<RunPace> {
    let head = &run.head;
    Some(RunPace {
        workload: head.workload.to_string(),
        title: head.name.clone().unwrap_or_else(|| head.title.to_string()),
        pid: head.pid,
        ranks: run.ranks.len(),
        ended: head.end.is_some(),
        step_seconds: Some(run.step_seconds?),
        steps_per_second: run.steps.rate(),
        no_steps: None,
    })
}
