//! Keeps each GPU's account: busy, waiting for peers, or idle for a cause.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::effort::{Effort, UsualEffort};
use super::idle::{IdleSplitter, Occupant};
use super::interval::GpuInterval;
use super::phases::Stillness;
use crate::model::cause::SecondsByCause;
use crate::model::gpu::Gpu;
use crate::model::measure::{Call, Measure};
use crate::model::report::GpuTime;
use crate::model::snapshot::{GpuUse, Snapshot};
use crate::model::time::Monotonic;
use crate::model::workload::{Workload, WorkloadId};

/// Power capping is normal at full load. These are not.
const FAULTY_THROTTLES: [Measure; 3] =
    [Measure::ThrottleThermal, Measure::ThrottleHardwareThermal, Measure::ThrottlePowerBrake];

#[derive(Default)]
pub struct GpuAccount {
    pub time: GpuTime,
    pub effort: Effort,
    pub usual_effort: UsualEffort,
    workload: Option<WorkloadId>,
    pids: Vec<u32>,
    splitter: IdleSplitter,
    stillness: Stillness,
    dips: u64,
    throttled: [Option<f64>; 3],
    advanced_at: Monotonic,
}

#[derive(Default)]
pub struct GpuAccounts(BTreeMap<String, GpuAccount>);

impl GpuAccounts {
    /// `measured` gives the stalls of a workload since the last call, and the loader wait behind a GPU.
    pub fn advance(
        &mut self,
        snapshot: &Snapshot,
        measured: impl Fn(&Workload, &Gpu) -> (SecondsByCause, f64),
    ) -> Vec<GpuInterval> {
        let devices = &snapshot.gpus.devices;
        self.0.retain(|uuid, _| devices.iter().any(|gpu| gpu.identity.uuid == *uuid));
        let advance = |gpu: &Gpu| {
            let owners = snapshot.workloads_on(gpu);
            let owner = owners.iter().find(|owner| !owner.is_stopped()).or(owners.first());
            let listed_all = gpu.processes.is_ok() && snapshot.tick.sees_all_processes;
            let occupant = match owner {
                Some(owner) if owner.is_stopped() => Occupant::Stopped,
                Some(owner) => {
                    let (stalls, input) = measured(owner, gpu);
                    Occupant::Working { stalls, input }
                }
                None if listed_all && gpu.compute_processes().next().is_none() => Occupant::Nobody,
                None => Occupant::Unknown,
            };
            let account = self.0.entry(gpu.identity.uuid.clone()).or_default();
            account.advance(
                gpu,
                owner.map(|owner| Arc::clone(&owner.id)),
                occupant,
                snapshot.at.monotonic,
            )
        };
        devices
            .iter()
            .map(advance)
            .filter(|window| window.observed > 0.0 || window.throttled > 0.0)
            .collect()
    }

    /// Gives a new GPU its account, so that its counters start at 0 without waiting for a tick.
    pub fn open(&mut self, snapshot: &Snapshot) {
        snapshot
            .gpus
            .devices
            .iter()
            .for_each(|gpu| _ = self.0.entry(gpu.identity.uuid.clone()).or_default());
    }

    /// Whether any of these has had its time observed.
    pub fn has_watched(&self, gpus: &[GpuUse]) -> bool {
        gpus.iter()
            .filter_map(|used| self.0.get(&used.uuid))
            .any(|account| account.time.observed > 0.0)
    }

    /// By UUID.
    pub fn times(&self) -> BTreeMap<String, GpuTime> {
        self.0.iter().map(|(uuid, account)| (uuid.clone(), account.time.clone())).collect()
    }

    pub fn of(&self, gpu: &Gpu) -> Option<&GpuAccount> {
        self.0.get(&gpu.identity.uuid)
    }
}

impl GpuAccount {
    fn advance(
        &mut self,
        gpu: &Gpu,
        workload: Option<WorkloadId>,
        occupant: Occupant,
        now: Monotonic,
    ) -> GpuInterval {
        if gpu.observed_seconds < self.time.observed {
            *self = Self::default();
        }
        self.follow(gpu, workload.as_ref());
        let observed = gpu.observed_seconds - self.time.observed;
        let busy = (gpu.busy_seconds - self.time.busy).clamp(0.0, observed);
        let idle = self.splitter.split(observed, busy, occupant);
        self.effort = if matches!(occupant, Occupant::Nobody) {
            Effort::Working
        } else {
            self.usual_effort.judge(gpu, observed)
        };
        let waiting = if self.effort == Effort::Working { 0.0 } else { busy };
        (self.time.observed, self.time.busy) = (gpu.observed_seconds, gpu.busy_seconds);
        self.time.idle += idle;
        self.time.waiting += waiting;

        let throttles = FAULTY_THROTTLES.map(|measure| gpu.get(measure));
        let before = std::mem::replace(&mut self.throttled, throttles);
        // The reasons overlap, so the longest stands for all.
        let throttled = throttles
            .iter()
            .zip(before)
            .filter_map(|(now, before)| Some((*now)? - before?))
            .fold(0.0, f64::max);
        // A counter that leaps cannot mean more than the time since it was last read.
        let unread =
            now - std::mem::replace(&mut self.advanced_at, now) + 2.0 * Call::Health.period();
        let throttled = throttled.min(unread);
        let dips = gpu.dips.saturating_sub(std::mem::replace(&mut self.dips, gpu.dips));
        GpuInterval {
            gpu: gpu.index,
            workload,
            untraced: matches!(occupant, Occupant::Unknown),
            observed,
            busy,
            waiting,
            throttled,
            dips,
            idle,
            outside_phases: self.stillness.outside_phases(observed, busy, idle),
        }
    }

    /// What one job taught says nothing of the next. A reading that is missing is no new job.
    fn follow(&mut self, gpu: &Gpu, workload: Option<&WorkloadId>) {
        if gpu.processes.is_err() {
            return;
        }
        let pids: Vec<u32> = gpu.compute_processes().map(|process| process.pid).collect();
        let replaced = pids != self.pids && !pids.iter().any(|pid| self.pids.contains(pid));
        let taken_over = workload.zip(self.workload.as_ref()).is_some_and(|(new, old)| new != old);
        if replaced || taken_over {
            (self.workload, self.usual_effort, self.splitter, self.stillness) = Default::default();
        }
        (self.pids, self.workload) = (pids, workload.cloned().or(self.workload.take()));
    }
}
