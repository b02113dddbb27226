//! The node as it stands after a frame: the latest fresh reading of every source.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::frame::NodeFacts;
use super::gpu::{Gpu, Gpus};
use super::host::{OwnUsage, Wakeups};
use super::look::NfsMount;
use super::rdma::{Port, SocketBytes};
use super::run::Run;
use super::setting::Settings;
use super::source::{Source, SourceId};
use super::state::Maintenance;
use super::tick::Tick;
use super::time::Moment;
use super::training::Receipt;
use super::trouble::Troubles;
use super::workload::{Workload, WorkloadId};
use super::xid::XidCount;

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub at: Moment,
    /// Every source has answered, or timed out, at least once.
    pub ready: bool,
    pub sources: Vec<Source>,
    /// The latest tick, which is empty if it is not fresh.
    pub tick: Arc<Tick>,
    pub has_fresh_tick: bool,
    /// Those of the workloads that have not ended.
    pub runs: Vec<Run>,
    /// The same, but lone ranks that one shell started together are taken as one: they may be peers.
    pub teams: Vec<Run>,
    /// Each workload and GPU index that a scheduler has paired.
    pub given: Vec<(WorkloadId, u32)>,
    pub nfs: Arc<[NfsMount]>,
    pub wakeups: Option<Wakeups>,
    pub gpus: Gpus,
    pub xids: Vec<XidCount>,
    pub troubles: Arc<Troubles>,
    pub ports: Vec<Port>,
    pub socket_bytes: Option<SocketBytes>,
    pub receipts: BTreeMap<Receipt, u64>,
    pub node: NodeFacts,
    pub settings: Arc<Settings>,
    pub maintenance: Maintenance,
    pub own: Option<OwnUsage>,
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

    /// The workload that a GPU was given to, unless several share it.
    pub fn holder_of(&self, gpu: &Gpu) -> Option<&WorkloadId> {
        let mut holders = self.given.iter().filter(|(_, index)| *index == gpu.index);
        holders.next().filter(|_| holders.next().is_none()).map(|(id, _)| id)
    }

    pub fn given_to<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = &'a Gpu> + Clone {
        let is_given = |gpu: &&Gpu| {
            self.given.iter().any(|(id, index)| *index == gpu.index && *id == workload.id)
        };
        self.gpus.devices.iter().filter(is_given)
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

    /// False inside a container or job that may have been given only some of the GPUs.
    pub fn sees_every_gpu(&self) -> bool {
        self.node.sees_every_gpu && !self.gpus.is_partial
    }

    pub fn run_of(&self, pid: u32) -> Option<&Run> {
        self.runs.iter().find(|run| run.has(pid))
    }

    /// Those that have not ended.
    pub fn live_workloads(&self) -> impl Iterator<Item = &Workload> {
        self.tick.workloads.iter().filter(|workload| !workload.ended)
    }

    pub fn workload(&self, id: &str) -> Option<&Workload> {
        self.tick.workloads.iter().find(|workload| *workload.id == *id)
    }

    pub fn source(&self, id: SourceId) -> Option<&Source> {
        self.sources.iter().find(|source| source.id == id)
    }
}
