//! One interval's seconds: the cgroups' stalls, then what each rank waited for, and from that each
//! GPU's idle time by cause.

mod attention;
mod chain;
pub mod effort;
pub mod gpu_time;
mod idle;
mod impact;
pub mod interval;
mod loader_waits;
mod occupant;
mod peers;
pub mod phases;
pub mod stalls;
mod workloads;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::attention::Attention;
use self::chain::{Chain, Chains};
use self::gpu_time::GpuAccounts;
use self::interval::{GpuInterval, Impact, Interval, RankWaits};
use self::loader_waits::LoaderWaits;
use self::stalls::{Losses, StallAccounts};
use self::workloads::WorkloadAccounts;
use super::track::training::ranks::Ranks;
use crate::model::cause::Cause;
use crate::model::frame::Frame;
use crate::model::rules::Limits;
use crate::model::run::Run;
use crate::model::snapshot::Snapshot;
use crate::model::workload::Tick;

#[derive(Default)]
pub struct Accounts {
    pub stalls: StallAccounts,
    pub workloads: WorkloadAccounts,
    pub gpus: GpuAccounts,
    /// The pids of the ranks to look at next.
    pub closer_look: Vec<u32>,
    attention: Attention,
    chains: Chains,
    loader_waits: LoaderWaits,
}

impl Accounts {
    /// `None` for a frame that falls between two ticks.
    pub fn advance(
        &mut self,
        frame: &Frame,
        snapshot: &Snapshot,
        ranks: &Ranks,
        limits: &Limits,
    ) -> Option<Interval> {
        self.closer_look = self.attention.advance(snapshot, ranks);
        self.chains.absorb(&frame.looks, snapshot.at.monotonic);
        // With the host thread stuck nothing can be blamed, but the GPUs' time still passes.
        if frame.ticks.is_empty() && snapshot.has_fresh_tick {
            self.gpus.open(snapshot);
            return None;
        }
        let mut losses = self.measure_stalls(&frame.ticks, limits);
        self.loader_waits.book(ranks, losses.window, snapshot.at.monotonic);
        let reported = |run: &Run, pid| {
            let of_run = || self.loader_waits.worst(run).map(|(_, seconds)| seconds);
            self.loader_waits.of(pid).or_else(of_run)
        };
        let chains = self.chains.follow(snapshot, ranks, &losses, reported);
        self.book_stalls(snapshot, &chains, &mut losses);
        let gpus = self.gpus.advance(snapshot, &chains, losses.window);
        gpus.iter().for_each(|gpu| self.workloads.add_gpu_time(gpu));

        let of_runs = snapshot
            .runs
            .iter()
            .flat_map(|run| self.impacts(snapshot, run, &chains, &gpus, &losses));
        let impacts = of_runs.chain(impact::on_node(&losses)).collect();
        let longest_observed = gpus.iter().map(|gpu| gpu.observed).fold(0.0, f64::max);
        Some(Interval {
            seconds: if losses.window > 0.0 { losses.window } else { longest_observed },
            stalls: self.stalls_and_loader_waits(snapshot, &losses),
            waits: self.reporters_waits(ranks, &chains),
            gpus,
            impacts,
        })
    }

    fn measure_stalls(&mut self, ticks: &[Arc<Tick>], limits: &Limits) -> Losses {
        let mut all = Losses::default();
        for tick in ticks {
            self.workloads.enrol(&tick.workloads, limits.max_workloads);
            if let Some(losses) = self.stalls.absorb(tick) {
                all.extend(losses);
            }
        }
        all
    }

    fn book_stalls(
        &mut self,
        snapshot: &Snapshot,
        chains: &BTreeMap<u32, Chain>,
        losses: &mut Losses,
    ) {
        for run in &snapshot.runs {
            let remote = run.pids().filter_map(|pid| chains.get(&pid)).map(|chain| chain.remote);
            losses.put_down_to_network(&run.workload.id, remote.fold(0.0, f64::max));
        }
        self.stalls.book(losses);
        self.workloads.add_stalls(losses);
    }

    fn impacts(
        &self,
        snapshot: &Snapshot,
        run: &Run,
        chains: &BTreeMap<u32, Chain>,
        gpus: &[GpuInterval],
        losses: &Losses,
    ) -> Vec<Impact> {
        if self.gpus.has_watched(&snapshot.gpus_of(&run.workload)) {
            return impact::on_gpus(run, chains, gpus);
        }
        match (self.loader_waits.worst(run), losses.workloads.get(&run.workload.id)) {
            (Some(wait), _) => impact::through_loader(run, chains, wait, losses.window),
            (None, Some(loss)) if run.pids().next().is_none() => impact::whole(run, loss),
            (None, _) => Vec::new(),
        }
    }

    fn stalls_and_loader_waits(
        &self,
        snapshot: &Snapshot,
        losses: &Losses,
    ) -> Vec<interval::GroupStalls> {
        let of_workloads = losses.workloads.iter().map(|(id, loss)| {
            let runs = snapshot.runs.iter().filter(|run| run.workload.id == *id);
            let waits = runs.filter_map(|run| self.loader_waits.worst(run));
            let mut lost = loss.seconds;
            lost[Cause::Input] = waits.map(|(_, seconds)| seconds).fold(0.0, f64::max);
            (Some(Arc::clone(id)), lost)
        });
        [(None, losses.node.seconds)].into_iter().chain(of_workloads).collect()
    }

    fn reporters_waits(&self, ranks: &Ranks, chains: &BTreeMap<u32, Chain>) -> Vec<RankWaits> {
        let waits = ranks.iter().filter_map(|rank| {
            let (pid, (workload, _)) = (rank.latest.pid, rank.place.clone()?);
            let mut seconds = chains.get(&pid)?.stalls();
            seconds[Cause::Input] = self.loader_waits.of(pid).unwrap_or(0.0);
            Some(RankWaits { workload, pid, seconds })
        });
        waits.collect()
    }
}
