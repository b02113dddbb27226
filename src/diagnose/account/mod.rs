//! One interval's seconds: the cgroups' stalls, then what each rank waited for, and from that each
//! GPU's idle time by cause.

mod attention;
mod chain;
pub mod effort;
pub mod gpu_time;
pub mod idle;
pub mod impact;
mod inside;
pub mod interval;
mod loader_waits;
mod occupant;
mod peers;
pub mod phases;
mod samples;
pub mod stalls;
mod workloads;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::attention::Attention;
use self::chain::{Chain, Chains};
use self::gpu_time::GpuAccounts;
use self::inside::{Inside, RunInterval};
use self::interval::{Amendment, GpuInterval, Impact, Interval, RankWaits};
use self::loader_waits::LoaderWaits;
use self::stalls::{Losses, StallAccounts};
use self::workloads::WorkloadAccounts;
use super::track::training::ranks::Ranks;
use crate::model::cause::Cause;
use crate::model::frame::Frame;
use crate::model::lines::Lines;
use crate::model::rules::Limits;
use crate::model::run::Run;
use crate::model::snapshot::Snapshot;
use crate::model::tick::Tick;

#[derive(Default)]
pub struct Accounts {
    pub stalls: StallAccounts,
    pub workloads: WorkloadAccounts,
    pub gpus: GpuAccounts,
    /// The pids of the ranks to look at next.
    pub closer_look: Vec<u32>,
    attention: Attention,
    chains: Chains,
    inside: Inside,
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
        self.inside.absorb(ranks);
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
        let measured = self.gpus.advance(snapshot, &chains, ranks, losses.window);
        let longest_observed = measured.iter().map(|gpu| gpu.observed).fold(0.0, f64::max);
        let seconds = if losses.window > 0.0 { losses.window } else { longest_observed };
        let (mut gpus, held) = self.hold_back(snapshot, ranks, &chains, measured, seconds);

        let mut impacts = Vec::new();
        let waits = self.reporters_waits(snapshot, ranks, &chains, seconds);
        let amendments = self.settle(snapshot, ranks, &mut impacts);
        gpus.iter_mut().for_each(|gpu| self.book(gpu, ranks));
        for run in &snapshot.runs {
            impacts.extend(match self.gpus.has_watched(&snapshot.gpus_of(&run.workload)) {
                true => impact::on_gpus(run, &chains, &gpus),
                false => self.impacts_without_gpus(run, &chains, &waits, &losses),
            });
        }
        impacts.extend(impact::on_node(&losses));
        gpus.extend(held);
        let stalls = self.stalls_and_loader_waits(snapshot, &losses);
        Some(Interval { seconds, stalls, waits, gpus, impacts, amendments })
    }

    /// Parts the GPUs that can be booked now from those that wait for their ranks' samples.
    fn hold_back(
        &mut self,
        snapshot: &Snapshot,
        ranks: &Ranks,
        chains: &BTreeMap<u32, Chain>,
        mut gpus: Vec<GpuInterval>,
        seconds: f64,
    ) -> (Vec<GpuInterval>, Vec<GpuInterval>) {
        let (end, mut held) = (snapshot.at.monotonic, Vec::new());
        for run in &snapshot.runs {
            if self.inside.must_wait(run, &gpus, ranks) {
                let own: Vec<_> = gpus.extract_if(.., |gpu| gpu.is_of(run)).collect();
                let provisional =
                    Vec::from_iter(own.iter().map(|gpu| self.inside.provisional(gpu, ranks)));
                held.extend(provisional.iter().cloned());
                let chains = run.pids().filter_map(|pid| Some((pid, chains.get(&pid)?.clone())));
                let (run, start, chains) = (run.clone(), end - seconds, chains.collect());
                self.inside.hold(RunInterval { run, start, end, gpus: own, provisional, chains });
            }
        }
        (gpus, held)
    }

    fn settle(
        &mut self,
        snapshot: &Snapshot,
        ranks: &Ranks,
        impacts: &mut Vec<Impact>,
    ) -> Vec<Amendment> {
        let mut amendments = Vec::new();
        for mut interval in self.inside.settle(snapshot, ranks) {
            interval.gpus.iter_mut().for_each(|gpu| self.book(gpu, ranks));
            let RunInterval { run, start, end, gpus, provisional, chains } = interval;
            let own = impact::on_gpus(&run, &chains, &gpus).into_iter();
            impacts.extend(own.map(|impact| Impact { span: Some((start, end)), ..impact }));
            let pairs = provisional.into_iter().zip(gpus);
            amendments.extend(pairs.map(|(before, after)| Amendment { end, before, after }));
        }
        amendments
    }

    fn book(&mut self, gpu: &mut GpuInterval, ranks: &Ranks) {
        self.gpus.book(gpu, ranks);
        self.workloads.add_gpu_time(gpu);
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

    fn impacts_without_gpus(
        &self,
        run: &Run,
        chains: &BTreeMap<u32, Chain>,
        waits: &[RankWaits],
        losses: &Losses,
    ) -> Vec<Impact> {
        let mut impacts = impact::through_pauses(run, waits);
        impacts.extend(
            match (self.loader_waits.worst(run), losses.workloads.get(&run.workload.id)) {
                (Some(wait), _) => impact::through_loader(run, chains, wait, losses.window),
                (None, Some(loss)) if run.pids().next().is_none() => impact::whole(run, loss),
                (None, _) => Vec::new(),
            },
        );
        impacts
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

    fn reporters_waits(
        &mut self,
        snapshot: &Snapshot,
        ranks: &Ranks,
        chains: &BTreeMap<u32, Chain>,
        window: f64,
    ) -> Vec<RankWaits> {
        let waits = ranks.iter().filter_map(|rank| {
            let (pid, (workload, _)) = (rank.latest.pid, rank.place.clone()?);
            let mut seconds = chains.get(&pid)?.stalls();
            seconds[Cause::Input] = self.loader_waits.of(pid).unwrap_or(0.0);
            let is_stopped =
                snapshot.workload(&workload).is_some_and(|own| own.is_member_stopped(pid));
            seconds[Cause::Stopped] = if is_stopped { window } else { 0.0 };
            let mut own_gpus = snapshot.gpus.devices.iter().filter(|gpu| gpu.has_process(pid));
            let lines = match own_gpus.any(|gpu| self.gpus.is_watched(&gpu.identity.uuid)) {
                true => Lines::default(),
                false => self.inside.take_all(rank, window),
            };
            lines.each.iter().for_each(|(line, spent)| seconds[line.activity.cause()] += spent);
            Some(RankWaits { workload, pid, seconds, lines })
        });
        waits.collect()
    }
}
