//! Which of the stalls that were measured held a run up.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::chain::Chain;
use super::interval::{GpuInterval, Impact};
use super::stalls::{Loss, Losses};
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::run::Run;

/// A trainer without a GPU that waits for less of the time is only fetching its batches.
pub const NOTABLE_WAIT: f64 = 0.15;

/// A run with GPUs is held up only by what kept one of them waiting.
pub fn on_gpus(run: &Run, chains: &BTreeMap<u32, Chain>, gpus: &[GpuInterval]) -> Vec<Impact> {
    let own = || gpus.iter().filter(|gpu| gpu.pid.is_some_and(|pid| run.has(pid)));
    let impact = |cause| {
        let worst = own().max_by(|a, b| a.idle[cause].total_cmp(&b.idle[cause]))?;
        let seconds = Some(worst.idle[cause]).filter(|seconds| *seconds > 0.0)?;
        let gpu_idle = own().map(|gpu| gpu.idle[cause]).sum();
        Some(Impact { gpu_idle, ..of_run(run, chains, worst.pid?, (cause, seconds)) })
    };
    Cause::all().filter(|cause| cause.can_be_blamed()).filter_map(impact).collect()
}

/// A trainer without a GPU is held up only for as long as it waits for its loader.
pub fn through_loader(
    run: &Run,
    chains: &BTreeMap<u32, Chain>,
    (pid, wait): (u32, f64),
    window: f64,
) -> Vec<Impact> {
    let wait = if wait > window * NOTABLE_WAIT { wait } else { 0.0 };
    let mut seconds = chains.get(&pid).map(Chain::stalls).unwrap_or_default().within(wait);
    seconds[Cause::Input] = wait - seconds.total();
    seconds.iter().map(|lost| of_run(run, chains, pid, lost)).collect()
}

/// A configured cgroup has no rank to follow, so a stall of any of its tasks counts.
pub fn whole(run: &Run, loss: &Loss) -> Vec<Impact> {
    of_group(Some(run), loss, loss.blamable())
}

/// Any busy machine waits for its CPUs and disks, so only some causes count for the node itself.
pub fn on_node(losses: &Losses) -> Vec<Impact> {
    let is_unclaimed = |cause| losses.workloads.values().all(|loss| loss.seconds[cause] == 0.0);
    let own = losses
        .node
        .seconds
        .iter()
        .filter(|(cause, _)| cause.row().node_wide && is_unclaimed(*cause));
    of_group(None, &losses.node, own.collect())
}

/// `pid` is the rank that lost the most.
fn of_run(
    run: &Run,
    chains: &BTreeMap<u32, Chain>,
    pid: u32,
    (cause, seconds): (Cause, f64),
) -> Impact {
    let each = run.pids().filter_map(|pid| chains.get(&pid)?.timed.get(&cause));
    Impact {
        workload: Some(Arc::clone(&run.workload.id)),
        run: run.id(),
        cause,
        seconds,
        gpu_idle: 0.0,
        timed: each.cloned().reduce(|mut all, one| {
            all.merge(&one);
            all
        }),
        waiter: chains
            .get(&pid)
            .filter(|chain| chain.stalls()[cause] > 0.0)
            .map(|chain| chain.waiter(cause)),
    }
}

fn of_group(run: Option<&Run>, loss: &Loss, seconds: SecondsByCause) -> Vec<Impact> {
    let impact = |(cause, seconds)| Impact {
        workload: run.map(|run| Arc::clone(&run.workload.id)),
        run: 0,
        cause,
        seconds,
        gpu_idle: 0.0,
        timed: loss.timed.get(&cause).cloned(),
        waiter: None,
    };
    seconds.iter().map(impact).collect()
}
