//! A workload: a Slurm job, pod, container, unit or cgroup, and one sample of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::allocation::{Device, Labels, SlurmJob};
use super::cpus::CpuSet;
use super::host::Pressures;
use super::process::{Facts, Launch, Lineage, Peering};

/// The most that are followed at once.
pub const MAX_WORKLOADS: usize = 1024;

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
