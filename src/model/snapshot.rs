//! The latest fresh reading of every source, at one moment.

use std::sync::Arc;
use std::time::Duration;

use super::finding::Kind;
use super::gpu::{Gpu, Gpus};
use super::host::{OwnUsage, Wakeups};
use super::policy::Policy;
use super::setting::Settings;
use super::source::{Source, SourceId};
use super::state::Maintenance;
use super::time::Moment;
use super::training::Inbox;
use super::workload::{Tick, Workload};
use super::xid::XidCount;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeFacts {
    /// Whether steadyd itself runs in a container.
    pub in_container: bool,
    /// False inside a container or job that may have been given only some of the GPUs.
    pub sees_every_gpu: bool,
    pub uptime: Option<f64>,
    /// What its container has not been given, each with the flag that gives it.
    pub lacks: Vec<&'static str>,
}

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub at: Moment,
    pub sources: Vec<Source>,
    /// The latest tick, which is empty if it is not fresh.
    pub tick: Arc<Tick>,
    pub has_fresh_tick: bool,
    /// The ticks since the last snapshot, oldest first.
    pub new_ticks: Vec<Arc<Tick>>,
    pub wakeups: Option<Wakeups>,
    pub gpus: Gpus,
    pub xids: Vec<XidCount>,
    pub own: Option<OwnUsage>,
    pub node: NodeFacts,
    pub settings: Arc<Settings>,
    pub maintenance: Maintenance,
    pub policy: Policy,
    pub muted: Vec<Kind>,
    pub limits: Limits,
    pub inbox: Inbox,
    /// Where reporters find the daemon.
    pub runtime_dir: String,
}

/// The configured figures that the rules go by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub max_workloads: usize,
    pub hang_after: Duration,
    pub idle_after: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_workloads: 100,
            hang_after: Duration::from_secs(120),
            idle_after: Duration::from_secs(600),
        }
    }
}

/// One workload's use of one GPU.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuUse {
    pub index: u32,
    pub uuid: String,
    pub memory: Option<u64>,
}

impl Snapshot {
    pub fn gpus_of(&self, workload: &Workload) -> Vec<GpuUse> {
        let used = |gpu: &Gpu| {
            let mut own = gpu
                .compute_processes()
                .filter(|process| workload.has_member(process.pid))
                .peekable();
            own.peek()?;
            let memory = own.filter_map(|process| process.memory).reduce(u64::saturating_add);
            Some(GpuUse { index: gpu.index, uuid: gpu.identity.uuid.clone(), memory })
        };
        self.gpus.devices.iter().filter_map(used).collect()
    }

    /// The workloads that compute on a GPU, the one with the largest process first.
    pub fn workloads_on(&self, gpu: &Gpu) -> Vec<&Workload> {
        let mut found: Vec<&Workload> = Vec::new();
        for process in gpu.compute_processes() {
            let owner =
                self.tick.workloads.iter().find(|workload| workload.has_member(process.pid));
            found.extend(owner.filter(|owner| !found.iter().any(|known| known.id == owner.id)));
        }
        found
    }

    pub fn workload(&self, id: &str) -> Option<&Workload> {
        self.tick.workloads.iter().find(|workload| *workload.id == *id)
    }

    pub fn source(&self, id: SourceId) -> Option<&Source> {
        self.sources.iter().find(|source| source.id == id)
    }
}
