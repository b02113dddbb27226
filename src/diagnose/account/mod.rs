//! Books each window: stalls, then idle GPU time, then the incidents that they make.

pub mod effort;
pub mod gpu_time;
mod idle;
mod phases;
pub mod stalls;
pub mod workloads;

use std::sync::Arc;

use self::gpu_time::GpuAccounts;
use self::stalls::{Loss, Losses, StallLedger};
use self::workloads::Roster;
use crate::advice::causes::explain;
use crate::diagnose::history::incidents::{Felt, Incidents};
use crate::diagnose::history::seconds::{GpuWindow, History};
use crate::diagnose::history::slow_steps::Spikes;
use crate::diagnose::track::training::ranks::Ranks;
use crate::model::cause::{Cause, Seconds};
use crate::model::gpu::Gpu;
use crate::model::snapshot::Snapshot;
use crate::model::training::RankReport;
use crate::model::workload::{Tick, Workload, WorkloadId};

/// Loader workers that are this busy have no time in hand, so the GPU may be waiting for them.
const SATURATED: f64 = 0.85;
/// A trainer without a GPU that waits for less of the time is only fetching its batches.
const NOTABLE_WAIT: f64 = 0.15;
/// Any busy machine waits for its CPUs and disks. These are never routine.
const NODE_INCIDENTS: [Cause; 4] =
    [Cause::Compaction, Cause::Reclaim, Cause::Swap, Cause::MachinePause];

#[derive(Default)]
pub struct Books {
    pub stalls: StallLedger,
    pub roster: Roster,
    pub gpus: GpuAccounts,
    pub ranks: Ranks,
    pub history: History,
    pub incidents: Incidents,
    spikes: Spikes,
}

fn merge(all: &mut Loss, one: Loss) {
    all.seconds += one.seconds;
    all.recycles_cache = one.recycles_cache;
    one.timed.iter().for_each(|(cause, timed)| all.timed.entry(*cause).or_default().merge(timed));
}

impl Books {
    pub fn advance(&mut self, snapshot: &Snapshot, ticks: &[Arc<Tick>], ranks: &[RankReport]) {
        let mut losses = Losses::default();
        for tick in ticks {
            self.roster.enrol(&tick.workloads, snapshot.limits.max_workloads);
            let Some(one) = self.stalls.absorb(tick) else { continue };
            self.roster
                .add_stalls(one.workloads.iter().map(|(id, loss)| (id, loss.seconds)), one.window);
            losses.window += one.window;
            merge(&mut losses.node, one.node);
            one.workloads
                .into_iter()
                .for_each(|(id, loss)| merge(losses.workloads.entry(id).or_default(), loss));
        }
        // With the host thread stuck nothing can be blamed, but the GPUs' time still passes.
        if losses.window == 0.0 && snapshot.has_fresh_tick && ticks.is_empty() {
            return self.gpus.open(snapshot);
        }
        let (now, window) = (snapshot.at.monotonic, losses.window);
        self.ranks.book_loader_wait(window);
        let gpus = self.gpus.advance(snapshot, |workload: &Workload, gpu: &Gpu| {
            let saturated = workload
                .profile
                .loader
                .busy
                .filter(|busy| *busy >= SATURATED)
                .map(|busy| busy * window);
            let input = self.ranks.loader_wait(&workload.id, Some(gpu), now).or(saturated);
            (
                losses.workloads.get(&workload.id).map(Loss::blamable).unwrap_or_default(),
                input.unwrap_or(0.0),
            )
        });
        for gpu in &gpus {
            gpu.workload.as_ref().inspect(|id| self.roster.add_idle(id, gpu.idle));
        }

        let (mut stalls, mut felt) = (vec![(None, losses.node.seconds)], Vec::new());
        for (id, loss) in &losses.workloads {
            let Some(workload) = snapshot.workload(id) else { continue };
            let wait = self.ranks.loader_wait(id, None, now);
            let mut lost = loss.seconds;
            lost[Cause::Input] = wait.unwrap_or(0.0);
            stalls.push((Some(Arc::clone(id)), lost));
            let watched_gpu = snapshot
                .gpus_of(workload)
                .iter()
                .any(|used| self.gpus.0.get(&used.uuid).is_some_and(|a| a.time.observed > 0.0));
            let reports = ranks.iter().any(|rank| rank.workload == *id);
            felt.extend(match (watched_gpu, reports) {
                (true, _) => felt_by_gpus(id, loss, &gpus),
                (false, true) => felt_whole(
                    Some(id),
                    loss,
                    through_loader(loss, wait.filter(|wait| *wait > window * NOTABLE_WAIT)),
                ),
                (false, false) => felt_whole(Some(id), loss, loss.blamable()),
            });
        }
        let unclaimed =
            |cause: &Cause| losses.workloads.values().all(|loss| loss.seconds[*cause] == 0.0);
        let of_node = NODE_INCIDENTS
            .into_iter()
            .filter(unclaimed)
            .map(|cause| (cause, losses.node.seconds[cause]));
        felt.extend(felt_whole(None, &losses.node, of_node.collect()));

        let span = if window > 0.0 {
            window
        } else {
            gpus.iter().map(|gpu| gpu.observed).fold(0.0, f64::max)
        };
        if span > 0.0 {
            self.history.record(now, span, &gpus, &stalls);
        }
        let workload = |id: &Option<WorkloadId>| snapshot.workload(id.as_ref()?);
        self.incidents.advance(now, span, felt, |felt| {
            explain(felt.cause, snapshot, workload(&felt.workload), ranks)
        });
        let (tracked, history) = ((&mut self.ranks, ranks), (&self.history, span));
        self.spikes.judge(tracked, history, snapshot, &mut self.incidents);
    }
}

/// A workload with GPUs feels only what kept one of them waiting.
fn felt_by_gpus(id: &WorkloadId, loss: &Loss, gpus: &[GpuWindow]) -> Vec<Felt> {
    let own = || gpus.iter().filter(|gpu| gpu.workload.as_ref() == Some(id));
    let felt = |cause: &Cause| Felt {
        workload: Some(Arc::clone(id)),
        cause: *cause,
        seconds: own().map(|gpu| gpu.idle[*cause]).fold(0.0, f64::max),
        gpu_idle: own().map(|gpu| gpu.idle[*cause]).sum(),
        timed: loss.timed.get(cause).cloned(),
    };
    Cause::STALLS
        .iter()
        .chain(&[Cause::Input, Cause::Stopped])
        .map(felt)
        .filter(|felt| felt.seconds > 0.0)
        .collect()
}

/// A trainer without a GPU feels only what it waited for its loader.
fn through_loader(loss: &Loss, wait: Option<f64>) -> Seconds {
    let mut felt = loss.blamable().within(wait.unwrap_or(0.0));
    felt[Cause::Input] = wait.unwrap_or(0.0) - felt.total();
    felt
}

fn felt_whole(id: Option<&WorkloadId>, loss: &Loss, seconds: Seconds) -> Vec<Felt> {
    let felt = |(cause, seconds)| Felt {
        workload: id.cloned(),
        cause,
        seconds,
        gpu_idle: 0.0,
        timed: loss.timed.get(&cause).cloned(),
    };
    seconds.iter().map(felt).collect()
}
