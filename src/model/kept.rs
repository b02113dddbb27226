//! What history keeps of runs, workloads, incidents and events.
//!
//! The store has these as JSON under these field names, down to the last type inside. A new field
//! needs a default, and an old one keeps its name.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::allocation::Labels;
use super::blocks::Blocks;
use super::cause::Cause;
use super::circumstances::Circumstances;
use super::figures::Sheet;
use super::finding::Finding;
use super::imbalance::Spell;
use super::tick::TracedSummary;
use super::time::Monotonic;
use super::trouble::Limit;
use super::workload::{Title, WorkloadId};
use super::xid::XidClass;

/// When a run or an incident was first seen, and a number that tells it from others of that moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin(pub Monotonic, pub u32);

/// Who a run is, and how it ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunHead {
    pub workload: WorkloadId,
    pub title: Title,
    /// Its script. `None` where that could not be read.
    pub name: Option<String>,
    pub user: Option<String>,
    /// Its workload's.
    #[serde(default)]
    pub labels: Labels,
    /// The lowest among its ranks.
    pub pid: u32,
    /// When it was first and last seen to use a GPU or to report.
    pub start: Monotonic,
    pub last: Monotonic,
    /// It was there within steadyd's first seconds, so its beginning may not have been seen.
    pub was_running: bool,
    pub memory_limit: Option<u64>,
    /// The worst of late on its GPUs, whether or not it ended the run.
    pub fault: Option<GpuFault>,
    /// `None` while it runs.
    pub end: Option<End>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuFault {
    pub at: Monotonic,
    pub gpu: u32,
    /// `None` for a GPU that the driver lost with no Xid in sight.
    pub xid: Option<(u32, XidClass)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum End {
    Exit,
    OomKill {
        victim: Victim,
        /// `None` where the kernel log did not tell.
        limit: Option<Limit>,
    },
    GpuFault,
    NodeDown {
        was_shut_down: bool,
    },
    /// steadyd was not watching.
    Unseen,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Victim {
    Rank(u32),
    LoaderWorker(u32),
    /// Some process in the same workload.
    Neighbour,
}

super::named_enum! {
    EndedBy {
        Exit = "exit",
        OomKill = "oom_kill",
        GpuFault = "gpu_fault",
        NodeDown = "node_down",
        Unknown = "unknown",
    }
}

impl End {
    pub fn by(&self) -> EndedBy {
        match self {
            Self::Exit => EndedBy::Exit,
            Self::OomKill { .. } => EndedBy::OomKill,
            Self::GpuFault => EndedBy::GpuFault,
            Self::NodeDown { .. } => EndedBy::NodeDown,
            Self::Unseen => EndedBy::Unknown,
        }
    }
}

impl EndedBy {
    pub fn is_death(self) -> bool {
        !matches!(self, Self::Exit | Self::Unknown)
    }
}

impl RunHead {
    pub fn has_died(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.by().is_death())
    }
}

super::named_enum! {
    SetupGroup {
        Kernel = "kernel",
        Loader = "loader",
        Variables = "variables",
        Versions = "versions",
        Resources = "resources",
    }
}

/// What a run ran under, by name. A group that is missing was not seen.
pub type Setup = BTreeMap<SetupGroup, BTreeMap<String, String>>;

/// A pid, and the second after boot in which its process started.
pub type RankKey = (u32, u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunRecord {
    pub origin: Origin,
    pub head: RunHead,
    pub ranks: Vec<RankKey>,
    /// Over all nodes, where a launcher or a reporter told.
    pub world_size: Option<u32>,
    pub gpus: BTreeSet<u32>,
    /// Its workload's, without cache.
    pub peak_memory: Option<u64>,
    /// On any one GPU.
    pub peak_gpu_memory: Option<u64>,
    /// Steps after the first few, and the time that they took.
    pub steps: Blocks,
    /// Busy GPU time, and all GPU time.
    pub busy: Blocks,
    /// The middle one of its last steps.
    pub step_seconds: Option<f64>,
    /// The largest.
    pub batch_bytes: Option<u64>,
    pub imbalance: Option<Spell>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeptRun {
    pub record: RunRecord,
    pub setup: Setup,
    /// Its ranks' figures, and its workload's stalls while it ran.
    pub sheet: Sheet,
}

impl RunRecord {
    pub fn pids(&self) -> impl Iterator<Item = u32> + Clone {
        self.ranks.iter().map(|(pid, _)| *pid)
    }

    /// Puts its times on another clock.
    pub fn retime(&mut self, convert: impl Fn(Monotonic) -> Monotonic) {
        let RunHead { start, last, fault, .. } = &mut self.head;
        let spell = self.imbalance.iter_mut().flat_map(|it| [&mut it.start, &mut it.end]);
        let times = [start, last].into_iter().chain(fault.as_mut().map(|fault| &mut fault.at));
        times.chain(spell).for_each(|time| *time = convert(*time));
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeenWorkload {
    pub title: Title,
    /// When it was last running.
    pub last: Monotonic,
    /// By index: when it was last listed on each GPU. A lost GPU lists nobody.
    #[serde(skip)]
    pub gpus: BTreeMap<u32, Monotonic>,
    /// By pid: the number that a launcher or a reporter gave each of its latest ranks.
    pub rank_numbers: BTreeMap<u32, u32>,
    /// The stall causes that could not be timed for it.
    pub untimed: Vec<Cause>,
    /// Whether a reporter sampled its code.
    pub is_sampled: bool,
    #[serde(default)]
    pub labels: Labels,
}

/// An incident, with monotonic times: the wall clock can jump before it is shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IncidentRecord {
    pub workload: Option<WorkloadId>,
    /// The id of the run in it.
    pub run: u32,
    pub cause: Cause,
    pub start: Monotonic,
    pub end: Monotonic,
    pub seconds: f64,
    pub gpu_idle: f64,
    pub timed: TracedSummary,
    /// The slowest step that it overlaps, and the usual one.
    pub slow_step: Option<(f64, f64)>,
    /// As they last were while it went on.
    pub circumstances: Circumstances,
}

impl IncidentRecord {
    /// Whether it is of this rank's run, or with no rank, of the node.
    pub fn is_of(&self, owner: Option<&(WorkloadId, u32)>) -> bool {
        let has = |pid: &u32| {
            self.run == *pid || self.circumstances.workload.iter().any(|run| run.pids.contains(pid))
        };
        self.workload.as_ref() == owner.map(|(id, _)| id) && owner.is_none_or(|(_, pid)| has(pid))
    }
}

super::named_enum! {
    EventKind {
        Xid = "xid",
        Setting = "setting",
        OomKill = "oom_kill",
        Finding = "finding",
        UncleanReboot = "unclean_reboot",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeptEvent {
    pub kind: EventKind,
    /// An event with the same kind, name and minute takes its place.
    pub name: String,
    pub at: Monotonic,
    /// `None` for a finding that still stands.
    pub until: Option<Monotonic>,
    pub gpu: Option<u32>,
    pub workload: Option<WorkloadId>,
    pub text: String,
    pub finding: Option<Finding>,
}

impl KeptEvent {
    pub fn new(kind: EventKind, name: impl ToString, at: Monotonic, text: String) -> Self {
        let (name, until) = (name.to_string(), Some(at));
        Self { kind, name, at, until, gpu: None, workload: None, text, finding: None }
    }
}
