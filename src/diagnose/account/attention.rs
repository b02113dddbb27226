//! Which ranks are worth a closer look. A healthy job is left alone, so that it costs nothing.

use std::collections::BTreeMap;

use super::idle::FED;
use super::impact::NOTABLE_WAIT;
use crate::diagnose::track::training::ranks::Ranks;
use crate::model::gpu::Gpu;
use crate::model::look::MAX_LOOKED_RANKS;
use crate::model::measure::Measure;
use crate::model::snapshot::Snapshot;
use crate::model::time::Monotonic;

/// A rank may already be losing time when it is found.
const FIRST_SECONDS: f64 = 5.0;
/// Stalls come back, and the start of one that nobody was looking at is lost.
const LINGER_SECONDS: f64 = 60.0;
/// With no GPU to go by, a step that has taken this many times the usual is losing time.
const OVERDUE: f64 = 2.0;

#[derive(Default)]
pub struct Attention {
    /// By pid: until when to look.
    until: BTreeMap<u32, Monotonic>,
    /// By UUID: the GPU's observed and busy seconds at the last frame.
    totals: BTreeMap<String, (f64, f64)>,
}

impl Attention {
    /// Gives the pids to look at, those that lost time most lately first.
    pub fn advance(&mut self, snapshot: &Snapshot, ranks: &Ranks) -> Vec<u32> {
        let now = snapshot.at.monotonic;
        let earlier = std::mem::take(&mut self.until);
        let pids = snapshot.runs.iter().flat_map(|run| run.pids());
        self.until = pids
            .map(|pid| (pid, earlier.get(&pid).copied().unwrap_or(now + FIRST_SECONDS)))
            .collect();

        let devices = &snapshot.gpus.devices;
        self.totals.retain(|uuid, _| devices.iter().any(|gpu| gpu.identity.uuid == *uuid));
        let losing: Vec<&Gpu> = devices.iter().filter(|gpu| self.is_losing(gpu)).collect();
        let on_gpus =
            losing.iter().flat_map(|gpu| gpu.compute_processes()).map(|process| process.pid);
        let is_measured = |pid| {
            devices
                .iter()
                .any(|gpu| gpu.has_process(pid) && gpu.get(Measure::Utilization).is_some())
        };
        let reporting = ranks.iter().filter(|rank| {
            let is_overdue = |usual: f64| rank.latest.at - rank.progressed > usual * OVERDUE;
            let is_slow = rank.loader_wait.rate > NOTABLE_WAIT
                || !rank.new_slow_steps.is_empty()
                || rank.steps.usual().is_some_and(is_overdue);
            is_slow && rank.is_fresh(now) && !is_measured(rank.latest.pid)
        });
        for pid in on_gpus.chain(reporting.map(|rank| rank.latest.pid)) {
            self.until.entry(pid).and_modify(|until| *until = now + LINGER_SECONDS);
        }

        let mut wanted: Vec<_> = self.until.iter().filter(|(_, until)| **until > now).collect();
        wanted.sort_by(|a, b| b.1.total_cmp(a.1));
        wanted.iter().take(MAX_LOOKED_RANKS).map(|(pid, _)| **pid).collect()
    }

    fn is_losing(&mut self, gpu: &Gpu) -> bool {
        let now = (gpu.observed_seconds, gpu.busy_seconds);
        let before = self.totals.insert(gpu.identity.uuid.clone(), now).unwrap_or(now);
        now.0 > before.0 && now.1 - before.1 < (now.0 - before.0) * FED
    }
}
