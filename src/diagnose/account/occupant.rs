//! Whose doing a GPU's time is.

use std::collections::BTreeMap;

use super::chain::Chain;
use super::peers::LATE;
use crate::diagnose::track::training::ranks::Ranks;
use crate::model::gpu::{Gpu, GpuProcess};
use crate::model::run::Run;
use crate::model::snapshot::Snapshot;
use crate::model::time::Monotonic;

/// A process that has this many times as much memory on another GPU only left a context here.
const STRAY_FACTOR: u64 = 4;
/// Seconds of activity, or of waiting, in an interval below which a rank is doing nothing.
const ASLEEP: f64 = 0.01;
/// A GPU that lists no process and is this busy is used by something that the driver does not show.
const IN_USE: f64 = 0.2;
/// A new job is listed sooner than this.
const UNLISTED_SECONDS: f64 = 3.0;
const GONE_SECONDS: f64 = 60.0;

/// The rank that a GPU's time is judged by. Where runs share it, that is the one that is trying
/// to use it, however little memory it holds. `last` keeps its place while nothing speaks against it.
pub fn rank_on<'a>(
    snapshot: &'a Snapshot,
    gpu: &Gpu,
    chains: &BTreeMap<u32, Chain>,
    ranks: &Ranks,
    last: Option<u32>,
) -> Option<(&'a Run, u32)> {
    let mut candidates: Vec<(&Run, &GpuProcess)> = Vec::new();
    for process in gpu.compute_processes() {
        let Some(run) = snapshot.run_of(process.pid) else { continue };
        match candidates.iter_mut().find(|(other, _)| std::ptr::eq(*other, run)) {
            Some((_, peer)) => {
                if waits_for(ranks, snapshot.at.monotonic, peer.pid, process.pid)
                    && !is_stray(snapshot, process)
                {
                    *peer = process;
                }
            }
            None => candidates.push((run, process)),
        }
    }
    let claim = |(run, process): &(&Run, &GpuProcess)| {
        let (pid, chain) = (process.pid, chains.get(&process.pid));
        (
            !run.workload.is_member_stopped(pid),
            !is_stray(snapshot, process),
            chain.is_some_and(|chain| chain.stalls().total() + chain.input > ASLEEP * 10.0),
            chain.is_none_or(|chain| !chain.is_examined || chain.activity > ASLEEP),
            last == Some(pid),
        )
    };
    // The list starts with the largest, which wins a tie.
    candidates.into_iter().rev().max_by_key(claim).map(|(run, process)| (run, process.pid))
}

fn is_stray(snapshot: &Snapshot, process: &GpuProcess) -> bool {
    let all = snapshot.gpus.devices.iter().flat_map(Gpu::compute_processes);
    let most = all.filter(|other| other.pid == process.pid).filter_map(|other| other.memory).max();
    most.zip(process.memory).is_some_and(|(most, here)| most / STRAY_FACTOR > here)
}

/// Of a run's ranks on one GPU, the one that sits in the collective cannot tell why the GPU idles.
fn waits_for(ranks: &Ranks, now: Monotonic, pid: u32, peer: u32) -> bool {
    let share = |pid| ranks.get(pid).filter(|rank| rank.is_fresh(now))?.latest.message.peer_share();
    share(pid).zip(share(peer)).is_some_and(|(own, theirs)| own - theirs >= LATE)
}

/// Work on a GPU whose list of processes shows no job, as under WSL2 or behind an MPS server.
#[derive(Default)]
pub struct UnlistedWork {
    busy: f64,
    rested: f64,
}

impl UnlistedWork {
    /// Whether something may have had the GPU in this interval.
    pub fn note(&mut self, lists_nothing: bool, observed: f64, busy: f64) -> bool {
        let is_used = lists_nothing && observed > 0.0 && busy >= observed * IN_USE;
        self.rested = if is_used { 0.0 } else { self.rested + observed };
        self.busy += if is_used { observed } else { 0.0 };
        if !lists_nothing || self.rested > GONE_SECONDS {
            self.busy = 0.0;
        }
        is_used || self.is_certain()
    }

    pub fn is_certain(&self) -> bool {
        self.busy > UNLISTED_SECONDS
    }
}
