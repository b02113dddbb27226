//! What an answer adds below its figures. The terminal prints it, and the page is sent it.

use super::headline::NOTABLE_IDLE;
use crate::model::answer::{Answer, Suspect, WorkloadTime};
use crate::model::cause::Cause;
use crate::model::text::{duration, list};

const MOST_WORKLOADS: usize = 8;

/// Then what was ruled out, and what was not examined, are worth saying.
pub fn is_largely_unexplained(why: &Answer) -> bool {
    let share = why.idle.iter().find(|share| share.cause == Cause::Unexplained);
    let blamed = why.idle.iter().filter(|share| share.cause.can_be_blamed());
    let waiting = why.waiting_seconds - blamed.map(|share| share.peer_seconds).sum::<f64>();
    share.map_or(0.0, |share| share.seconds) + waiting.max(0.0) >= why.held_seconds * NOTABLE_IDLE
}

pub fn notes(why: &Answer) -> Vec<String> {
    let workloads = why.workloads.iter().take(MOST_WORKLOADS);
    let of_workloads = workloads.flat_map(|each| [absorbed(why, each), phases(each)]);
    let suspects = why.suspects.iter().take(MOST_WORKLOADS).map(|suspect| {
        let Suspect { cause, seconds, evidence, .. } = suspect;
        format!(
            "Suspected, but not shown: {cause}, for up to {} of idle GPU time; {evidence}.",
            duration(*seconds)
        )
    });
    let of_history = why.look_back.history_notes.iter().cloned();
    suspects.chain(of_workloads.chain([ruled_out(why)]).flatten()).chain(of_history).collect()
}

fn absorbed(why: &Answer, workload: &WorkloadTime) -> Option<String> {
    let least = (why.window_seconds * 0.01).max(0.5);
    let stalls: Vec<_> = (workload.stalls.iter())
        .filter(|(cause, seconds)| why.ruled_out.contains(cause) && **seconds >= least)
        .map(|(cause, seconds)| format!("{} of {cause}", duration(*seconds)))
        .collect();
    (!stalls.is_empty() && workload.gpu_seconds > 0.0).then(|| {
        format!(
            "Measured in {}, but no GPU waited for it: {}.",
            workload.title,
            list(&stalls, "and")
        )
    })
}

fn phases(workload: &WorkloadTime) -> Option<String> {
    (workload.phase_seconds > 0.0).then(|| {
        let (time, title) = (duration(workload.phase_seconds), &workload.title);
        format!("Slow steps that come at a steady interval have taken {time} of {title} so far.")
    })
}

fn ruled_out(why: &Answer) -> Option<String> {
    let names: Vec<_> = why.ruled_out.iter().map(|cause| cause.name()).collect();
    (!names.is_empty() && (is_largely_unexplained(why) || why.fix_first.is_none()))
        .then(|| format!("Ruled out: {}.", list(&names, "and")))
}
