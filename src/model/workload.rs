//! A workload: a Slurm job, pod, container, unit or cgroup, and one sample of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::allocation::{Device, Labels, SlurmJob};
use super::cause::Cause;
use super::cpus::CpuSet;
use super::host::{Host, Pressures};
use super::time::{Moment, Monotonic};

/// The most that are followed at once.
pub const MAX_WORKLOADS: usize = 1024;

/// The most disks that are followed for one workload.
pub const MAX_DISKS: usize = 4;

pub type WorkloadId = Arc<str>;

super::named_enum! {
    /// In order of precedence: a container inside a Slurm job belongs to the job.
    WorkloadKind {
        Slurm = "slurm",
        Kubernetes = "kubernetes",
        Container = "container",
        Unit = "unit",
        Cgroup = "cgroup",
    }
}

/// A process, told from a later one with the same pid by when it started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProcessKey {
    pub pid: u32,
    pub started: u64,
}

/// What to ask the workload worker about one process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessQuery {
    pub process: ProcessKey,
    pub pod: Option<String>,
    pub container: Option<String>,
    /// Also read what is read only once or twice in a process's life.
    pub thorough: bool,
    /// Also find the disks that it writes to.
    pub with_disks: bool,
    /// Read nothing but its launch and its place among its peers: another process speaks for its workload.
    pub only_peering: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkloadShm {
    pub size: u64,
    pub used: Option<u64>,
}

/// A local file system on which a workload has a file open for writing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Disk {
    pub mount: String,
    pub size: u64,
    /// To a user other than root.
    pub available: u64,
    /// `None` where they are made as needed.
    pub free_inodes: Option<u64>,
    pub is_read_only: bool,
}

/// What the workload worker learns of a process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    pub shm: Option<WorkloadShm>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disks: Vec<Disk>,
    pub details: Details,
}

/// What a launcher told a rank in its environment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Peering {
    pub rank: Option<u32>,
    pub world_size: Option<u32>,
    /// Where the ranks meet, which tells two runs of one shell apart.
    pub port: Option<u16>,
}

/// Where a process came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lineage {
    pub parent: u32,
    /// Its nearest ancestor that is no shell.
    pub launcher: u32,
    /// Seconds after boot.
    pub started: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Details {
    /// Only the allow-list. `None` when the environment could not be read.
    pub environment: Option<BTreeMap<String, String>>,
    /// `torch` or `paddle`.
    pub framework: Option<String>,
    pub framework_version: Option<String>,
    /// Whether jemalloc, tcmalloc or mimalloc is loaded.
    pub other_malloc: Option<bool>,
    pub user: Option<String>,
    pub namespace: Option<String>,
    pub pod: Option<String>,
    pub container: Option<String>,
    #[serde(default)]
    pub peering: Option<Peering>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch: Option<Arc<Launch>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slurm: Option<Arc<SlurmJob>>,
}

impl Details {
    /// Whether they answer a query with `only_peering`.
    pub fn is_only_launch(&self) -> bool {
        let launcher = self.launch.as_ref().and_then(|launch| launch.user.as_ref());
        self.user.is_none() && (self.peering.is_some() || launcher.is_some())
    }
}

/// How one process was started. Its arguments are not here, because they hold secrets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    /// The base name of its script, its module, or else its program.
    pub script: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// Those that tune it. `None` when the environment could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variables: Option<BTreeMap<String, String>>,
}

/// A process that uses a GPU or reports, or else one that stands for a configured cgroup.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Member {
    pub pid: u32,
    pub cpus: Option<CpuSet>,
    pub lineage: Lineage,
    pub peering: Peering,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch: Option<Arc<Launch>>,
    /// The pids of its own loader workers, and how they fare.
    pub workers: Vec<u32>,
    pub loader: LoaderCensus,
}

/// The data loader's workers, as `/proc` shows them from PyTorch 2.5 on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LoaderCensus {
    pub workers: u32,
    /// Those that used any CPU. A validation loader's workers mostly wait.
    pub active: u32,
    /// The share of time that the active ones were running or waiting for a CPU.
    pub busy: Option<f64>,
    pub most_threads: u32,
    /// Times that all the active workers were replaced by new processes.
    pub restarts: u64,
    /// Those that were watched for a while, and used next to none.
    #[serde(default)]
    pub asleep: u32,
    /// The CPUs that they may use. Read only while they are new, or half busy.
    #[serde(default)]
    pub cpus: Option<CpuSet>,
}

impl LoaderCensus {
    pub fn of_all<'a>(each: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let active: u32 = each.clone().map(|one| one.active).fold(0, u32::saturating_add);
        let busy = each.clone().filter_map(|one| Some(one.busy? * f64::from(one.active)));
        let at_work = each.clone().filter(|one| one.workers > 0);
        let cpus: Option<Vec<CpuSet>> = at_work.map(|one| one.cpus.clone()).collect();
        Self {
            workers: each.clone().map(|one| one.workers).fold(0, u32::saturating_add),
            active,
            asleep: each.clone().map(|one| one.asleep).fold(0, u32::saturating_add),
            busy: (active > 0).then(|| (busy.sum::<f64>() / f64::from(active)).min(1.0)),
            most_threads: each.clone().map(|one| one.most_threads).max().unwrap_or(0),
            restarts: each.map(|one| one.restarts).max().unwrap_or(0),
            cpus: cpus.into_iter().flatten().reduce(CpuSet::union),
        }
    }
}

/// What changes slowly, and is read every few seconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkloadProfile {
    pub group: String,
    pub facts: Facts,
    pub members: Vec<Member>,
    /// The tightest limits on the way from its processes to the root.
    pub memory_limit: Option<u64>,
    pub cpu_quota: Option<f64>,
    pub allowed_cpus: Option<u32>,
    pub loader: LoaderCensus,
    /// The GPUs that its scheduler gave it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<Device>,
    /// As the first of its processes to tell had it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<Arc<SlurmJob>>,
}

impl WorkloadProfile {
    /// How many CPUs its members may use between them.
    pub fn affinity(&self) -> Option<u32> {
        let each = self.members.iter().filter_map(|member| member.cpus.clone());
        each.reduce(CpuSet::union).map(|cpus| cpus.count())
    }

    /// How many CPUs it can keep busy.
    pub fn cpus(&self) -> Option<f64> {
        [self.allowed_cpus.map(f64::from), self.cpu_quota].into_iter().flatten().reduce(f64::min)
    }
}

/// Sizes in bytes and counters, read every tick.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub pressure: Option<Pressures>,
    pub anonymous: Option<u64>,
    pub shared: Option<u64>,
    /// Without shared memory.
    pub cache: Option<u64>,
    pub swap: Option<u64>,
    pub oom_kills: Option<u64>,
    /// Times that it, or a group above it, ran into a memory limit.
    pub limit_events: Option<u64>,
    pub swapped_in_bytes: Option<u64>,
    pub major_faults: Option<u64>,
    /// Dropped cache that was wanted again so soon that a little more memory would have kept it.
    pub thrashed_pages: Option<u64>,
    pub huge_faults: Option<u64>,
    pub read_bytes: Option<u64>,
    /// Summed over CPUs.
    pub throttled_seconds: Option<f64>,
    pub throttled_periods: Option<u64>,
    /// Time that its worst-served member waited for a CPU.
    pub run_delay: Option<f64>,
    /// CPU time of all its tasks in the kernel's code. Read only while it waits for something.
    #[serde(default)]
    pub kernel_seconds: Option<f64>,
    pub frozen: bool,
}

impl Usage {
    /// The memory that cannot be dropped like cache.
    pub fn unreclaimable(&self) -> Option<u64> {
        Some(self.anonymous?.saturating_add(self.shared.unwrap_or(0)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    pub id: WorkloadId,
    pub kind: WorkloadKind,
    pub profile: Arc<WorkloadProfile>,
    pub usage: Usage,
    /// False on cgroup v1, and when pressure is turned off.
    pub has_pressure: bool,
    /// A member that has been stopped by a signal.
    pub stopped: Option<u32>,
    #[serde(default)]
    pub also_stopped: Vec<u32>,
    /// It no longer uses or holds a GPU, or reports. It is kept only for a last scrape.
    pub ended: bool,
}

/// A workload's name in a sentence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Title {
    pub kind: WorkloadKind,
    pub name: String,
}

impl std::fmt::Display for Title {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let noun = match self.kind {
            WorkloadKind::Slurm => "Slurm job ",
            WorkloadKind::Kubernetes => "pod ",
            WorkloadKind::Container => "container ",
            WorkloadKind::Unit => "",
            WorkloadKind::Cgroup => "cgroup ",
        };
        write!(f, "{noun}{}", self.name)
    }
}

impl Workload {
    pub fn title(&self) -> Title {
        let details = &self.profile.facts.details;
        let name = match self.kind {
            WorkloadKind::Slurm => self.profile.job.as_ref().and_then(|it| it.array_id.as_deref()),
            WorkloadKind::Kubernetes => details.pod.as_deref(),
            WorkloadKind::Container => details.container.as_deref(),
            _ => None,
        };
        Title { kind: self.kind, name: name.unwrap_or(&self.id).to_owned() }
    }

    pub fn labels(&self) -> Labels {
        let (details, job) = (&self.profile.facts.details, self.profile.job.as_deref());
        Labels {
            group: Some(self.profile.group.clone()),
            namespace: details.namespace.clone(),
            user: details.user.clone(),
            account: job.and_then(|job| job.account.clone()),
            partition: job.and_then(|job| job.partition.clone()),
            job_name: job.and_then(|job| job.name.clone()),
        }
    }

    /// It was given GPUs, and none of its processes uses one or reports.
    pub fn only_holds(&self) -> bool {
        self.profile.members.is_empty() && !self.profile.devices.is_empty()
    }

    pub fn has_member(&self, pid: u32) -> bool {
        self.profile.members.iter().any(|member| member.pid == pid)
    }

    pub fn stopped_members(&self) -> impl Iterator<Item = u32> {
        self.stopped.iter().chain(&self.also_stopped).copied()
    }

    pub fn is_member_stopped(&self, pid: u32) -> bool {
        self.usage.frozen || self.stopped_members().any(|stopped| stopped == pid)
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.is_some() || self.usage.frozen
    }
}

/// One stall that eBPF timed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TracedStall {
    pub cause: Cause,
    pub start: Monotonic,
    pub seconds: f64,
    pub pid: u32,
    #[serde(default)]
    pub thread: u32,
    pub process: Arc<str>,
    pub cgroup_id: u64,
    pub workloads: Vec<WorkloadId>,
}

/// The stalls of one cause that eBPF timed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TracedSummary {
    pub count: u64,
    pub longest: f64,
    pub process: Arc<str>,
}

impl From<&TracedStall> for TracedSummary {
    fn from(stall: &TracedStall) -> Self {
        Self { count: 1, longest: stall.seconds, process: Arc::clone(&stall.process) }
    }
}

impl TracedSummary {
    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        if other.longest > self.longest {
            (self.longest, self.process) = (other.longest, Arc::clone(&other.process));
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    pub stalls: Vec<TracedStall>,
    /// Stalls since the start that did not fit in the ring.
    pub lost: u64,
}

/// Everything that the host thread read for one window.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tick {
    pub at: Moment,
    pub host: Host,
    pub workloads: Vec<Workload>,
    /// The length of each machine pause since the last tick.
    pub pauses: Vec<f64>,
    /// `None` without eBPF.
    pub trace: Option<Trace>,
    /// Whether the pids that NVML gives are all there, and may be looked up.
    pub sees_all_processes: bool,
    /// The driver lists these on its GPUs, but they only pass on the work of others.
    #[serde(default)]
    pub mps_servers: Vec<u32>,
}
