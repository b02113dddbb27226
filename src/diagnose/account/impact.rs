//! Which of the stalls that were measured held a run up.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::chain::Chain;
use super::interval::{GpuInterval, Impact, RankWaits};
use super::stalls::{Loss, Losses};
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::lines::Lines;
use crate::model::run::Run;

/// A trainer without a GPU that waits for less of the time is only fetching its batches.
pub const NOTABLE_WAIT: f64 = 0.15;
pub const PAUSES: [Cause; 3] = [Cause::Checkpoint, Cause::Compile, Cause::Gc];

/// A run with GPUs is held up only by what kept one of them waiting.
pub fn on_gpus(run: &Run, chains: &BTreeMap<u32, Chain>, gpus: &[GpuInterval]) -> Vec<Impact> {
    let own = || gpus.iter().filter(|gpu| gpu.is_of(run));
    let impact = |cause| {
        let worst = own().max_by(|a, b| a.idle[cause].total_cmp(&b.idle[cause]))?;
        let seconds = Some(worst.idle[cause]).filter(|seconds| *seconds > 0.0)?;
        let gpu_idle = own().map(|gpu| gpu.idle[cause]).sum();
        let mut impact = Impact { gpu_idle, ..of_run(run, chains, worst.pid?, (cause, seconds)) };
        if cause.is_inside() {
            impact.lines = Lines { whole: worst.observed, ..worst.lines.clone() };
        }
        let storage = worst.saving_waits.largest().filter(|(_, waited)| *waited >= seconds / 2.0);
        if let Some((storage, _)) = storage.filter(|_| cause == Cause::Checkpoint) {
            impact.waiter = chains.get(&worst.pid?).map(|chain| chain.waiter(storage));
        }
        Some(impact)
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

/// These stop a trainer without a GPU as well. Its other code may be its very work.
pub fn through_pauses(run: &Run, waits: &[RankWaits]) -> Vec<Impact> {
    let impact = |cause: Cause| {
        let own = waits.iter().filter(|rank| run.has(rank.pid) && rank.seconds[cause] > 0.0);
        let worst = own.max_by(|a, b| a.seconds[cause].total_cmp(&b.seconds[cause]))?;
        let impact = of_run(run, &BTreeMap::new(), worst.pid, (cause, worst.seconds[cause]));
        Some(Impact { lines: worst.lines.clone(), ..impact })
    };
    PAUSES.into_iter().filter_map(impact).collect()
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
        span: None,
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
        lines: Lines::default(),
    }
}

fn of_group(run: Option<&Run>, loss: &Loss, seconds: SecondsByCause) -> Vec<Impact> {
    let impact = |(cause, seconds)| Impact {
        workload: run.map(|run| Arc::clone(&run.workload.id)),
        run: 0,
        cause,
        span: None,
        seconds,
        gpu_idle: 0.0,
        timed: loss.timed.get(&cause).cloned(),
        waiter: None,
        lines: Lines::default(),
    };
    seconds.iter().map(impact).collect()
}
