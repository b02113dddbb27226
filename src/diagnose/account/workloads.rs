//! Each workload's running totals, and which workloads get series of their own.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::interval::GpuInterval;
use super::stalls::Losses;
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::reading::Gap;
use crate::model::report::{Overflow, WorkloadReport};
use crate::model::snapshot::Snapshot;
use crate::model::workload::{Workload, WorkloadId};

#[derive(Default)]
struct WorkloadAccount {
    stalls: SecondsByCause,
    gpu_idle: SecondsByCause,
    gpu_busy: f64,
    gpu_waiting: f64,
    peer_wait: SecondsByCause,
    oom_kills: Option<u64>,
    exported: bool,
}

#[derive(Default)]
pub struct WorkloadAccounts {
    totals: BTreeMap<WorkloadId, WorkloadAccount>,
    overflow: Overflow,
}

impl WorkloadAccounts {
    /// A workload keeps its series for life. One past the cap gets them when a place is free.
    pub fn enrol(&mut self, workloads: &[Workload], cap: usize) {
        let mut earlier = std::mem::take(&mut self.totals);
        self.totals =
            workloads.iter().filter_map(|workload| earlier.remove_entry(&workload.id)).collect();
        let mut room =
            cap.saturating_sub(self.totals.values().filter(|totals| totals.exported).count());
        for workload in workloads {
            let is_new = !self.totals.contains_key(&workload.id);
            let totals = self.totals.entry(Arc::clone(&workload.id)).or_default();
            // A cgroup is removed soon after its last process is killed, and the count with it.
            totals.oom_kills = workload.usage.oom_kills.or(totals.oom_kills);
            if !totals.exported && room > 0 {
                (totals.exported, room) = (true, room - 1);
            }
            self.overflow.ever += u64::from(is_new && !totals.exported);
        }
    }

    pub fn add_stalls(&mut self, losses: &Losses) {
        let mut unexported = SecondsByCause::default();
        for (id, loss) in &losses.workloads {
            match self.totals.get_mut(id) {
                Some(totals) if totals.exported => totals.stalls += loss.seconds,
                _ => unexported += loss.seconds,
            }
        }
        self.overflow.stalls += unexported.within(losses.window);
    }

    pub fn add_gpu_time(&mut self, gpu: &GpuInterval) {
        if let Some(totals) = gpu.workload.as_ref().and_then(|id| self.totals.get_mut(id)) {
            totals.gpu_idle += gpu.idle;
            totals.gpu_busy += gpu.busy;
            totals.gpu_waiting += gpu.waiting;
            totals.peer_wait += gpu.peer_wait;
        }
    }

    pub fn reports(&self, snapshot: &Snapshot) -> (Vec<WorkloadReport>, Overflow) {
        let tick = &snapshot.tick;
        let pressure_is_on = !matches!(tick.host.pressure, Err(Gap::Unsupported(_)));
        let report = |workload: &Workload| {
            let totals = self.totals.get(&workload.id)?;
            let mut workload = workload.clone();
            workload.usage.oom_kills = totals.oom_kills;
            let has_pressure =
                workload.usage.pressure.is_some() || (workload.has_pressure && pressure_is_on);
            Some(WorkloadReport {
                gpus: snapshot.gpus_of(&workload),
                causes: Cause::timeable(has_pressure, tick.trace.is_some()),
                stalls: totals.stalls,
                gpu_idle: totals.gpu_idle,
                gpu_busy: totals.gpu_busy,
                gpu_waiting: totals.gpu_waiting,
                peer_wait: totals.peer_wait,
                exported: totals.exported,
                workload,
            })
        };
        (tick.workloads.iter().filter_map(report).collect(), self.overflow.clone())
    }
}
