//! Books each window: stalls, then idle GPU time, then the incidents that they make.

pub mod effort;
pub mod gpu_time;
mod idle;
mod phases;
pub mod stalls;
pub mod workloads;

use std::sync::Arc;

use self::gpu_time::GpuAccounts;
use self::stalls::{Loss, Losses, StallAccounts};
use self::workloads::WorkloadAccounts;
use crate::advice::causes::advise;
use crate::diagnose::history::incidents::{Impact, Incidents};
use crate::diagnose::history::seconds::{GpuWindow, History};
use crate::diagnose::history::slow_steps::SlowSteps;
use crate::diagnose::track::training::ranks::Ranks;
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::gpu::Gpu;
use crate::model::snapshot::Snapshot;
use crate::model::training::RankReport;
use crate::model::workload::{Tick, Workload, WorkloadId};

/// Loader workers that are this busy have no time in hand, so the GPU may be waiting for them.
const SATURATED: f64 = 0.85;
/// A trainer without a GPU that waits for less of the time is only fetching its batches.
const NOTABLE_WAIT: f64 = 0.15;

#[derive(Default)]
pub struct Accounts {
    pub stalls: StallAccounts,
    pub workloads: WorkloadAccounts,
    pub gpus: GpuAccounts,
    pub ranks: Ranks,
    pub history: History,
    pub incidents: Incidents,
    spikes: SlowSteps,
}

fn merge(all: &mut Loss, one: Loss) {
    all.seconds += one.seconds;
    all.recycles_cache = one.recycles_cache;
    one.timed.iter().for_each(|(cause, timed)| all.timed.entry(*cause).or_default().merge(timed));
}

impl Accounts {
    pub fn advance(&mut self, snapshot: &Snapshot, ticks: &[Arc<Tick>], ranks: &[RankReport]) {
        let mut losses = Losses::default();
        for tick in ticks {
            self.workloads.enrol(&tick.workloads, snapshot.limits.max_workloads);
            let Some(one) = self.stalls.absorb(tick) else { continue };
            self.workloads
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
            gpu.workload.as_ref().inspect(|id| self.workloads.add_idle(id, gpu.idle));
        }

        let (mut stalls, mut impact) = (vec![(None, losses.node.seconds)], Vec::new());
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
            impact.extend(match (watched_gpu, reports) {
                (true, _) => impact_on_gpus(id, loss, &gpus),
                (false, true) => whole_impact(
                    Some(id),
                    loss,
                    through_loader(loss, wait.filter(|wait| *wait > window * NOTABLE_WAIT)),
                ),
                (false, false) => whole_impact(Some(id), loss, loss.blamable()),
            });
        }
        let unclaimed =
            |cause: &Cause| losses.workloads.values().all(|loss| loss.seconds[*cause] == 0.0);
        let of_node = Cause::all()
            .filter(|cause| cause.row().node_wide)
            .filter(unclaimed)
            .map(|cause| (cause, losses.node.seconds[cause]));
        impact.extend(whole_impact(None, &losses.node, of_node.collect()));

        let span = if window > 0.0 {
            window
        } else {
            gpus.iter().map(|gpu| gpu.observed).fold(0.0, f64::max)
        };
        if span > 0.0 {
            self.history.record(now, span, &gpus, &stalls);
        }
        let workload = |id: &Option<WorkloadId>| snapshot.workload(id.as_ref()?);
        self.incidents.advance(now, span, impact, |impact| {
            advise(impact.cause, snapshot, workload(&impact.workload), ranks)
        });
        let (tracked, history) = ((&mut self.ranks, ranks), (&self.history, span));
        self.spikes.judge(tracked, history, snapshot, &mut self.incidents);
    }
}

/// A workload with GPUs feels only what kept one of them waiting.
fn impact_on_gpus(id: &WorkloadId, loss: &Loss, gpus: &[GpuWindow]) -> Vec<Impact> {
    let own = || gpus.iter().filter(|gpu| gpu.workload.as_ref() == Some(id));
    let impact = |cause: &Cause| Impact {
        workload: Some(Arc::clone(id)),
        cause: *cause,
        seconds: own().map(|gpu| gpu.idle[*cause]).fold(0.0, f64::max),
        gpu_idle: own().map(|gpu| gpu.idle[*cause]).sum(),
        timed: loss.timed.get(cause).cloned(),
    };
    Cause::ALL
        .iter()
        .filter(|cause| cause.can_be_blamed())
        .map(impact)
        .filter(|impact| impact.seconds > 0.0)
        .collect()
}

/// A trainer without a GPU feels only what it waited for its loader.
fn through_loader(loss: &Loss, wait: Option<f64>) -> SecondsByCause {
    let mut impact = loss.blamable().within(wait.unwrap_or(0.0));
    impact[Cause::Input] = wait.unwrap_or(0.0) - impact.total();
    impact
}

fn whole_impact(id: Option<&WorkloadId>, loss: &Loss, seconds: SecondsByCause) -> Vec<Impact> {
    let impact = |(cause, seconds)| Impact {
        workload: id.cloned(),
        cause,
        seconds,
        gpu_idle: 0.0,
        timed: loss.timed.get(&cause).cloned(),
    };
    seconds.iter().map(impact).collect()
}
