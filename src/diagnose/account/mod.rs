//! One interval's seconds: first the stalls, then each GPU's idle time by cause.

pub mod effort;
pub mod gpu_time;
mod idle;
mod impact;
pub mod interval;
mod loader_waits;
pub mod phases;
pub mod stalls;
mod workloads;

use std::sync::Arc;

use self::gpu_time::GpuAccounts;
use self::interval::{GpuInterval, Interval};
use self::loader_waits::LoaderWaits;
use self::stalls::{Loss, Losses, StallAccounts};
use self::workloads::WorkloadAccounts;
use super::track::training::ranks::Ranks;
use crate::model::cause::Cause;
use crate::model::gpu::Gpu;
use crate::model::rules::Limits;
use crate::model::snapshot::Snapshot;
use crate::model::workload::{Tick, Workload};

/// Loader workers that are this busy have no time in hand, so the GPU may be waiting for them.
const SATURATED: f64 = 0.85;

#[derive(Default)]
pub struct Accounts {
    pub stalls: StallAccounts,
    pub workloads: WorkloadAccounts,
    pub gpus: GpuAccounts,
    loader_waits: LoaderWaits,
}

impl Accounts {
    /// `None` for a frame that falls between two ticks.
    pub fn advance(
        &mut self,
        ticks: &[Arc<Tick>],
        snapshot: &Snapshot,
        ranks: &Ranks,
        limits: &Limits,
    ) -> Option<Interval> {
        // With the host thread stuck nothing can be blamed, but the GPUs' time still passes.
        if ticks.is_empty() && snapshot.has_fresh_tick {
            self.gpus.open(snapshot);
            return None;
        }
        let losses = self.book_stalls(ticks, limits);
        self.loader_waits.book(ranks, losses.window);
        let gpus = self.book_gpus(snapshot, ranks, &losses);

        let (mut stalls, mut impacts) = (vec![(None, losses.node.seconds)], Vec::new());
        for (id, loss) in &losses.workloads {
            let Some(workload) = snapshot.workload(id) else { continue };
            let fresh = ranks.of(id).filter(|rank| rank.is_fresh(snapshot.at.monotonic));
            let (wait, mut lost) = (self.loader_waits.worst(fresh), loss.seconds);
            lost[Cause::Input] = wait.unwrap_or(0.0);
            stalls.push((Some(Arc::clone(id)), lost));
            impacts.extend(if self.gpus.has_watched(&snapshot.gpus_of(workload)) {
                impact::on_gpus(id, loss, &gpus)
            } else if ranks.of(id).next().is_some() {
                impact::through_loader(id, loss, wait, losses.window)
            } else {
                impact::whole(id, loss)
            });
        }
        impacts.extend(impact::on_node(&losses));

        let longest_observed = gpus.iter().map(|gpu| gpu.observed).fold(0.0, f64::max);
        let seconds = if losses.window > 0.0 { losses.window } else { longest_observed };
        Some(Interval { seconds, gpus, stalls, impacts })
    }

    fn book_stalls(&mut self, ticks: &[Arc<Tick>], limits: &Limits) -> Losses {
        let mut all = Losses::default();
        for tick in ticks {
            self.workloads.enrol(&tick.workloads, limits.max_workloads);
            if let Some(losses) = self.stalls.absorb(tick) {
                self.workloads.add_stalls(&losses);
                all.extend(losses);
            }
        }
        all
    }

    fn book_gpus(
        &mut self,
        snapshot: &Snapshot,
        ranks: &Ranks,
        losses: &Losses,
    ) -> Vec<GpuInterval> {
        let gpus = self.gpus.advance(snapshot, |workload: &Workload, gpu: &Gpu| {
            let fresh =
                || ranks.of(&workload.id).filter(|rank| rank.is_fresh(snapshot.at.monotonic));
            let on_gpu = fresh().filter(|rank| {
                gpu.compute_processes().any(|process| process.pid == rank.latest.pid)
            });
            let reported =
                self.loader_waits.worst(on_gpu).or_else(|| self.loader_waits.worst(fresh()));
            let saturated = workload.profile.loader.busy.filter(|busy| *busy >= SATURATED);
            let input = reported.or(saturated.map(|busy| busy * losses.window));
            let stalls = losses.workloads.get(&workload.id).map(Loss::blamable);
            (stalls.unwrap_or_default(), input.unwrap_or(0.0))
        });
        for gpu in &gpus {
            if let Some(id) = &gpu.workload {
                self.workloads.add_idle(id, gpu.idle);
            }
        }
        gpus
    }
}
