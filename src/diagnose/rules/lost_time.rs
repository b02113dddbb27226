//! Causes that cost GPU time, and the sawtooth of a GPU that is starved for an unknown reason.

use super::view::View;
use crate::advice::causes::advise;
use crate::diagnose::history::totals::Totals;
use crate::model::cause::Cause;
use crate::model::circumstances::Circumstances;
use crate::model::finding::Severity::{Info, Warning};
use crate::model::finding::{Finding, Kind};
use crate::model::run::Run;
use crate::model::text::{duration, percent, sentence};
use crate::model::workload::TracedSummary;

/// The share of a workload's GPU time at which a cause is worth a note, and a warning.
const NOTE: f64 = 0.02;
const WARNING: f64 = 0.05;
/// For each GPU. Less is noise, however short the window.
const LEAST_SECONDS: f64 = 0.5;
/// For a trainer without a GPU, the share of the time waiting that makes the loader the bottleneck.
const LOADER_BOUND: f64 = 0.2;

pub fn find(view: &View<'_>, out: &mut Vec<Finding>) {
    for run in &view.snapshot.runs {
        let (workload, totals) = (&run.workload, view.last_five_minutes.of_run(run));
        out.extend(Cause::all().filter_map(|cause| costly(view, run, &totals, cause)));
        out.extend(starved(view, run));
        if workload.is_stopped() && !view.snapshot.gpus_of(workload).is_empty() {
            let advice = advise(
                Cause::Stopped,
                &Circumstances::of(view.snapshot, Some(workload), view.ranks),
            );
            let summary =
                sentence(&format!("{} is stopped, and still holds its GPUs", run.title()));
            out.push(
                Finding::new(Kind::Stopped, Warning, workload, summary)
                    .evidence(format!("{}.", sentence(&advice.evidence)))
                    .fix(advice.fix),
            );
        }
    }
}

fn costly(view: &View<'_>, run: &Run, totals: &Totals, cause: Cause) -> Option<Finding> {
    let (workload, lost_to) = (&run.workload, cause.row().finding?.lost_to);
    let (share, seconds, of) = if totals.gpus.is_empty() {
        let own = view.ranks.iter().filter(|rank| run.has(rank.pid) && rank.fresh);
        let share = own
            .filter_map(|rank| rank.loader_wait_share)
            .reduce(f64::max)
            .filter(|share| cause == Cause::Input && *share >= LOADER_BOUND)?;
        (share, totals.waited[cause], "its time")
    } else {
        let idle = Some(totals.idle[cause]).filter(|idle| *idle > 0.0)?;
        // Peers spin through a rank's phases too.
        let lost = totals.cost(cause) * (totals.outside_phases[cause] / idle).min(1.0);
        (lost / totals.observed(), lost / totals.gpus.len() as f64, "its GPU time")
    };
    if share < NOTE || seconds < LEAST_SECONDS {
        return None;
    }
    let (mut timed, owner) = (TracedSummary::default(), (workload.id.clone(), run.id()));
    let mut circumstances = Circumstances::of(view.snapshot, Some(workload), view.ranks);
    let recent = view.incidents.since(view.snapshot.at.monotonic - view.last_five_minutes.seconds);
    for (record, _) in
        recent.filter(|(record, _)| record.cause == cause && record.is_of(Some(&owner)))
    {
        timed.merge(&record.timed);
        circumstances.waiter = record.circumstances.waiter.clone().or(circumstances.waiter);
    }
    let advice = advise(cause, &circumstances).traced(&timed);
    let severity = if share >= WARNING { Warning } else { Info };
    let summary =
        sentence(&format!("{} loses {} of {of} to {lost_to}", run.title(), percent(share)));
    let evidence = format!(
        "{} in the last {}: {}. {}",
        duration(seconds),
        duration(view.last_five_minutes.seconds),
        advice.evidence,
        advice.summary
    );
    Some(
        Finding::new(Kind::Cost(cause), severity, workload, summary)
            .evidence(evidence)
            .fix(advice.fix),
    )
}

/// Checkpoints and evaluation also empty a GPU, but not every few seconds.
fn starved(view: &View<'_>, run: &Run) -> Option<Finding> {
    let totals = Some(view.last_minute.of_run(run)).filter(|totals| !totals.gpus.is_empty())?;
    let (dips, unexplained) =
        (totals.dips / totals.gpus.len() as f64, totals.idle[Cause::Unexplained]);
    let sawtooth = dips >= 4.0 && totals.dips / totals.observed() >= 0.1;
    if !sawtooth
        || unexplained < totals.observed() * 0.15
        || unexplained < totals.idle.total() / 2.0
    {
        return None;
    }
    let measured =
        view.ranks.iter().any(|rank| run.has(rank.pid) && rank.loader_wait_share.is_some());
    let fix = match measured {
        true => {
            "The loader is not the cause. Look for work between steps, such as .item(), logging and copies, with torch.profiler."
        }
        false => {
            "The usual cause is the data loader. To measure it, install the steadyd Python package and start the job with STEADYD_WATCH=1."
        }
    };
    let summary = format!("The GPUs of {} keep running out of work", run.title());
    let evidence = format!(
        "Utilization fell from high to low {dips:.0} times in {}, and they were idle {} of the time. No stall of its ranks was seen to explain it.",
        duration(view.last_minute.seconds),
        percent(totals.idle.total() / totals.observed())
    );
    Some(
        Finding::new(Kind::GpuStarved, Warning, &run.workload, summary).evidence(evidence).fix(fix),
    )
}
