//! Causes that cost GPU time, and the sawtooth of a GPU that is starved for an unknown reason.

use super::view::View;
use crate::advice::causes::advise;
use crate::diagnose::account::impact::PAUSES;
use crate::diagnose::history::totals::Totals;
use crate::model::cause::{Cause, Class};
use crate::model::circumstances::{Circumstances, WorkloadFacts};
use crate::model::finding::Severity::{Info, Warning};
use crate::model::finding::{Finding, Kind};
use crate::model::report::Hang;
use crate::model::run::Run;
use crate::model::text::{duration, percent, sentence};
use crate::model::tick::TracedSummary;

/// The share of a workload's GPU time at which a cause is worth a note, and a warning.
const NOTE: f64 = 0.02;
const WARNING: f64 = 0.05;
/// For each GPU. Less is noise, however short the window.
const LEAST_SECONDS: f64 = 0.5;
/// For a trainer without a GPU, the share of the time waiting that makes the loader the bottleneck.
const LOADER_BOUND: f64 = 0.2;
/// For what the job does itself: the least share, and the least seconds lost and watched.
const OWN_SHARE: f64 = 0.1;
const OWN_SECONDS: (f64, f64) = (2.0, 12.0);

pub fn find(view: &View<'_>, hangs: &[Hang], out: &mut Vec<Finding>) {
    for run in &view.snapshot.runs {
        let (workload, totals) = (&run.workload, view.last_five_minutes.of_run(run));
        // Of a hung run only a stall is still worth saying, as it may be why.
        let is_hung = hangs.iter().any(|hang| hang.is_of(run));
        let causes =
            Cause::all().filter(|it| !is_hung || matches!(it.row().class, Class::Stall(_)));
        out.extend(causes.filter_map(|cause| costly(view, run, &totals, cause)));
        out.extend(starved(view, run).filter(|_| !is_hung));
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
    let (share, seconds, of) = if cause.is_inside() {
        own_doing(view, run, totals, cause)?
    } else if totals.gpus.is_empty() {
        let own = view.ranks.iter().filter(|rank| run.has(rank.pid) && rank.fresh);
        let share = own
            .filter_map(|rank| rank.loader_wait_share)
            .reduce(f64::max)
            .filter(|share| cause == Cause::Input && *share >= LOADER_BOUND)?;
        (share, totals.waited[cause], "its time")
    } else {
        let idle = Some(totals.idle[cause]).filter(|idle| *idle > 0.0)?;
        // Peers spin through a rank's phases too.
        let lost = totals.own_cost(cause) * (totals.outside_phases[cause] / idle).min(1.0);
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
    circumstances.lines = totals.lines.clone();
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

/// The share, the seconds for each GPU, and what they are of. Any job saves, compiles and runs code
/// of its own, so only a habit that costs much is a finding.
fn own_doing(
    view: &View<'_>,
    run: &Run,
    totals: &Totals,
    cause: Cause,
) -> Option<(f64, f64, &'static str)> {
    let (lost, whole, of) = if totals.gpus.is_empty() {
        let seconds = Some(totals.waited[cause]).filter(|_| PAUSES.contains(&cause))?;
        (seconds, view.last_five_minutes.seconds, "its time")
    } else {
        let (idle, gpus) =
            (Some(totals.idle[cause]).filter(|it| *it > 0.0)?, totals.gpus.len() as f64);
        // These two come back as regularly as any phase, and are judged by how often.
        let is_episodic = matches!(cause, Cause::Checkpoint | Cause::Compile);
        let counted =
            if is_episodic { 1.0 } else { (totals.outside_phases[cause] / idle).min(1.0) };
        (totals.own_cost(cause) * counted / gpus, totals.observed() / gpus, "its GPU time")
    };
    let least = if cause == Cause::Compile { OWN_SHARE / 2.0 } else { OWN_SHARE };
    if lost < (whole * least).max(OWN_SECONDS.0) || whole < OWN_SECONDS.1 {
        return None;
    }
    let code = WorkloadFacts::of(&run.workload, view.ranks).code;
    let habit = match cause {
        Cause::Checkpoint => code.checkpoints?.share(2)?,
        Cause::Compile => code.compiles?.share(3)?,
        Cause::Peers if view.is_imbalanced(run) => return None,
        _ => 1.0,
    };
    (habit >= least).then_some((lost / whole, lost, of))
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
    let fix = match view.ranks.iter().any(|rank| run.has(rank.pid)) {
        true => {
            "No wait for a DataLoader accounts for it. Look for work between steps, another loader, or a thread that takes the GIL, with torch.profiler."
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
