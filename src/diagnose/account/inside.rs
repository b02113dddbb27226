//! Settles idle time that only a rank's own samples can explain. They arrive up to a second after it.
//!
//! History takes an interval at once, and is amended. Counters cannot fall, so they wait.

use std::collections::BTreeMap;

use super::chain::Chain;
use super::idle::FED;
use super::interval::GpuInterval;
use super::peers;
use super::samples::{Idle, Samples};
use crate::diagnose::track::training::rank::Rank;
use crate::diagnose::track::training::ranks::{PerRank, Ranks};
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::lines::Lines;
use crate::model::look::Role;
use crate::model::run::Run;
use crate::model::snapshot::Snapshot;
use crate::model::time::Monotonic;

/// Native code that holds the GIL keeps a reporter silent, and is then told of all at once.
const PATIENCE_SECONDS: f64 = 30.0;
const STORAGE: [Cause; 2] = [Cause::DiskIo, Cause::NetworkStorage];

/// One run's GPUs in one interval.
pub struct RunInterval {
    pub run: Run,
    pub start: Monotonic,
    pub end: Monotonic,
    pub gpus: Vec<GpuInterval>,
    /// The same, as history has them until they are settled.
    pub provisional: Vec<GpuInterval>,
    pub chains: BTreeMap<u32, Chain>,
}

#[derive(Default)]
pub struct Inside {
    samples: PerRank<Samples>,
    /// Oldest first.
    unsettled: Vec<RunInterval>,
}

fn is_losing(gpu: &GpuInterval) -> bool {
    gpu.busy < gpu.observed * FED && gpu.idle[Cause::Stopped] == 0.0
}

fn sampling(ranks: &Ranks, pid: Option<u32>) -> Option<&Rank> {
    ranks.get(pid?).filter(|rank| rank.latest.message.profile.is_some())
}

impl Inside {
    pub fn absorb(&mut self, ranks: &Ranks) {
        self.samples.update(ranks, |rank, samples| samples.absorb(rank));
    }

    /// Whether a run's interval must wait. One that loses nothing waits only for those before it.
    pub fn must_wait(&self, run: &Run, gpus: &[GpuInterval], ranks: &Ranks) -> bool {
        let mut own = gpus.iter().filter(|gpu| gpu.is_of(run));
        own.any(|gpu| is_losing(gpu) && sampling(ranks, gpu.pid).is_some())
            || self.unsettled.iter().any(|earlier| run.has(earlier.run.id()))
    }

    /// All that a rank has newly told of, where no GPU says which of it mattered.
    pub fn take_all(&mut self, rank: &Rank, window: f64) -> Lines {
        let samples = self.samples.get_mut(rank).filter(|_| rank.latest.message.profile.is_some());
        samples.map(|samples| Lines { whole: window, ..samples.take_all() }).unwrap_or_default()
    }

    /// A wait for the loader that has been hidden behind kernels is not blamed ahead of its samples.
    pub fn provisional(&self, gpu: &GpuInterval, ranks: &Ranks) -> GpuInterval {
        let mut gpu = gpu.clone();
        let rank = sampling(ranks, gpu.pid).filter(|rank| rank.latest.message.is_sampled());
        if rank.and_then(|rank| self.samples.get(rank)).is_some_and(|own| own.hides_loader) {
            for seconds in [&mut gpu.idle, &mut gpu.peer_wait] {
                seconds[Cause::Unexplained] += std::mem::take(&mut seconds[Cause::Input]);
            }
        }
        gpu
    }

    pub fn hold(&mut self, interval: RunInterval) {
        self.unsettled.push(interval);
    }

    /// Those that are ready.
    pub fn settle(&mut self, snapshot: &Snapshot, ranks: &Ranks) -> Vec<RunInterval> {
        let now = snapshot.at.monotonic;
        let mut waiting = Vec::new();
        let is_ready = |interval: &mut RunInterval| {
            let is_awaited = |rank: &Rank| {
                let pid = rank.latest.pid;
                let runs = |run: &Run| !run.workload.is_member_stopped(pid);
                rank.latest.at < interval.end
                    && now - rank.latest.at < PATIENCE_SECONDS
                    && snapshot.run_of(pid).is_some_and(runs)
            };
            let losing = interval.gpus.iter().filter(|gpu| is_losing(gpu));
            let waits = waiting.contains(&interval.run.id())
                || losing.filter_map(|gpu| sampling(ranks, gpu.pid)).any(is_awaited);
            waiting.extend(waits.then(|| interval.run.id()));
            !waits
        };
        let ready: Vec<RunInterval> = self.unsettled.extract_if(.., is_ready).collect();
        let settled = ready.into_iter().map(|interval| self.explain(interval, ranks)).collect();
        let earliest = self.unsettled.first().map_or(now, |interval| interval.start);
        for rank in ranks.iter() {
            self.samples.get_mut(rank).into_iter().for_each(|own| own.forget_before(earliest));
        }
        settled
    }

    fn explain(&mut self, mut interval: RunInterval, ranks: &Ranks) -> RunInterval {
        let before = interval.gpus.clone();
        for rank in interval.run.pids().filter_map(|pid| sampling(ranks, Some(pid))) {
            let pid = rank.latest.pid;
            let own = || before.iter().filter(|gpu| gpu.pid == Some(pid));
            if !own().all(is_losing) || own().next().is_none() || rank.latest.at < interval.start {
                continue;
            }
            // A timed wait for the loader may have been hidden behind queued kernels. Samples can tell.
            let open: &[Cause] = match rank.latest.message.is_sampled() {
                true => &[Cause::Unexplained, Cause::Input],
                false => &[Cause::Unexplained],
            };
            let is_own_wait = |cause: &Cause| {
                interval.chains.get(&pid).is_some_and(|it| it.waiter(*cause).role == Role::Main)
            };
            let storage: Vec<Cause> = STORAGE.into_iter().filter(is_own_wait).collect();
            let least = |causes: &[Cause]| {
                let sum = |gpu: &GpuInterval| causes.iter().map(|cause| gpu.idle[*cause]).sum();
                own().map(sum).fold(f64::INFINITY, f64::min)
            };
            let idle = Idle {
                start: interval.start,
                end: interval.end,
                seconds: least(open),
                busy: own().map(|gpu| gpu.busy).sum(),
                storage: least(&storage),
                loader_wait: least(&open[1..]),
                is_one_gpu: own().count() == 1,
            };
            let Some(samples) = self.samples.get_mut(rank) else { continue };
            let (lines, stored) = samples.explain(&idle);
            let explained: SecondsByCause = lines
                .each
                .iter()
                .map(|(line, seconds)| (line.activity.cause(), *seconds))
                .collect();
            for gpu in interval.gpus.iter_mut().filter(|gpu| gpu.pid == Some(pid)) {
                let waited =
                    SecondsByCause::from_iter(storage.iter().map(|it| (*it, gpu.idle[*it])));
                relabel(gpu, open, waited.within(stored), explained);
                gpu.lines = lines.clone();
            }
        }
        peers::charge_idle(&mut interval.gpus);
        interval
    }
}

/// `explained` takes the place of `stored`, and of as much of the `open` causes as is left of it.
fn relabel(
    gpu: &mut GpuInterval,
    open: &[Cause],
    stored: SecondsByCause,
    explained: SecondsByCause,
) {
    let (total, unexplained) = (gpu.idle.total(), gpu.idle[Cause::Unexplained]);
    gpu.idle = gpu.idle.beyond(&stored);
    open.iter().for_each(|cause| gpu.idle[*cause] = 0.0);
    gpu.idle += explained;
    gpu.idle[Cause::Unexplained] = (total - gpu.idle.total()).max(0.0);
    gpu.peer_wait = gpu.idle.times(gpu.peer_wait.total() / total);
    gpu.saving_waits = stored;
    gpu.uncertainty.doubts += stored;
    let named = (unexplained - gpu.idle[Cause::Unexplained]).max(0.0);
    let suspects = &mut gpu.uncertainty.suspects;
    *suspects =
        suspects.iter().map(|(cause, seconds)| (cause, (seconds - named).max(0.0))).collect();
}
