//! Which stalls can be ruled out, and which are suspects.

use crate::diagnose::history::totals::{Summary, Totals};
use crate::model::answer::{Suspect, WorkloadTime};
use crate::model::cause::{Cause, Class, Needs};

/// A cause with less of the GPUs' time than this does not matter.
const NEGLIGIBLE: f64 = 0.005;
/// Nor can one account for the unexplained time if it is at most this part of it.
const TOO_SMALL: f64 = 0.1;
/// A suspect could account for this part of it, and for this share of its workload's GPU time.
const SUSPICIOUS: (f64, f64) = (0.2, 0.05);

/// `timed` are the causes that a cgroup's counters would show, with no look at any task.
pub fn ruled_out(summary: &Summary, timed: &[Cause]) -> Vec<Cause> {
    let holders: Vec<&Totals> =
        summary.of_workloads().filter(|totals| totals.used() > 1e-3).collect();
    let held: f64 = holders.iter().map(|totals| totals.used()).sum();
    // Each workload for itself, so that a large healthy job cannot outvote a small slow one.
    let is_clear = |cause: &Cause| {
        let is_timed = timed.contains(cause) && cause.row().class != Class::Stall(Needs::Look);
        let is_small = |totals: &&Totals| {
            doubt(totals, *cause, is_timed)
                < (totals.used() * NEGLIGIBLE).max(totals.open() * TOO_SMALL)
        };
        holders.iter().map(|totals| totals.cost(*cause)).sum::<f64>() < held * NEGLIGIBLE
            && holders.iter().all(is_small)
    };
    Cause::stalls().filter(|cause| !holders.is_empty() && is_clear(cause)).collect()
}

/// The most idle time that a cause may have had without being blamed for it.
fn doubt(totals: &Totals, cause: Cause, is_timed: bool) -> f64 {
    let unseen = match cause {
        // It stops every task, so none has to be looked at.
        Cause::MachinePause => 0.0,
        _ if is_timed => totals.unexamined,
        _ => totals.open() - totals.examined,
    };
    // A stall while no GPU could be read may have kept one waiting.
    totals.doubts[cause] + unseen + totals.unwatched_stalls[cause] * totals.gpus.len() as f64
}

/// Largest first.
pub fn suspects(summary: &Summary, workloads: &[WorkloadTime]) -> Vec<Suspect> {
    let mut all = Vec::new();
    for each in workloads {
        let Some(totals) = summary.workloads.get(each.workload.as_str()) else { continue };
        let least = (totals.open() * SUSPICIOUS.0).max(totals.used() * SUSPICIOUS.1);
        let evidence = match totals.unexamined > totals.examined {
            true => format!(
                "some task of {} stalled for it, but what its ranks waited for was not seen",
                each.title
            ),
            false => format!(
                "a task of {} waited in a way that fits it, but that was not shown to hold a rank up",
                each.title
            ),
        };
        let notable = totals
            .suspects
            .iter()
            .filter(|(cause, seconds)| *seconds >= least.max(totals.idle[*cause]));
        all.extend(notable.map(|(cause, seconds)| Suspect {
            cause,
            workload: each.workload.clone(),
            seconds,
            evidence: evidence.clone(),
        }));
    }
    all.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    all
}
