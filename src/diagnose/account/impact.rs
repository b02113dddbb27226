//! Which of the stalls that were measured held a job up.

use std::sync::Arc;

use super::interval::{GpuInterval, Impact};
use super::stalls::{Loss, Losses};
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::workload::WorkloadId;

/// A trainer without a GPU that waits for less of the time is only fetching its batches.
const NOTABLE_WAIT: f64 = 0.15;

/// A workload with GPUs is held up only by what kept one of them waiting.
pub fn on_gpus(id: &WorkloadId, loss: &Loss, gpus: &[GpuInterval]) -> Vec<Impact> {
    let own = || gpus.iter().filter(|gpu| gpu.workload.as_ref() == Some(id));
    let impact = |cause| Impact {
        workload: Some(Arc::clone(id)),
        cause,
        seconds: own().map(|gpu| gpu.idle[cause]).fold(0.0, f64::max),
        gpu_idle: own().map(|gpu| gpu.idle[cause]).sum(),
        timed: loss.timed.get(&cause).cloned(),
    };
    let causes = Cause::all().filter(|cause| cause.can_be_blamed());
    causes.map(impact).filter(|impact| impact.seconds > 0.0).collect()
}

/// A trainer without a GPU is held up only for as long as it waits for its loader.
pub fn through_loader(id: &WorkloadId, loss: &Loss, wait: Option<f64>, window: f64) -> Vec<Impact> {
    let wait = wait.filter(|wait| *wait > window * NOTABLE_WAIT).unwrap_or(0.0);
    let mut seconds = loss.blamable().within(wait);
    seconds[Cause::Input] = wait - seconds.total();
    without_gpus(Some(id), loss, seconds)
}

/// With neither a GPU nor a reporter to go by, every stall counts.
pub fn whole(id: &WorkloadId, loss: &Loss) -> Vec<Impact> {
    without_gpus(Some(id), loss, loss.blamable())
}

/// Any busy machine waits for its CPUs and disks, so only some causes count for the node itself.
pub fn on_node(losses: &Losses) -> Vec<Impact> {
    let is_unclaimed = |cause| losses.workloads.values().all(|loss| loss.seconds[cause] == 0.0);
    let own = losses
        .node
        .seconds
        .iter()
        .filter(|(cause, _)| cause.row().node_wide && is_unclaimed(*cause));
    without_gpus(None, &losses.node, own.collect())
}

fn without_gpus(id: Option<&WorkloadId>, loss: &Loss, seconds: SecondsByCause) -> Vec<Impact> {
    let impact = |(cause, seconds)| Impact {
        workload: id.cloned(),
        cause,
        seconds,
        gpu_idle: 0.0,
        timed: loss.timed.get(&cause).cloned(),
    };
    seconds.iter().map(impact).collect()
}
