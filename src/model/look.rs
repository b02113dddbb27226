//! A closer look at some ranks: what each of their tasks was doing in one window, raw.

use serde::{Deserialize, Serialize};

use super::time::Monotonic;

/// The most ranks that are looked at together, and the most tasks that are kept of each.
pub const MAX_LOOKED_RANKS: usize = 128;
pub const MAX_TASKS: usize = 400;
pub const MAX_MOUNTS: usize = 4;

/// What to ask the workload worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LookQuery {
    pub pids: Vec<u32>,
    /// Every rank on the node. One that another started is no helper of it.
    pub all_ranks: Vec<u32>,
    pub until: Monotonic,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Look {
    pub ranks: Vec<RankLook>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RankLook {
    pub pid: u32,
    /// Its main thread, and those of its other tasks that are not dormant.
    pub tasks: Vec<TaskLook>,
    /// False where its cgroup's processes cannot be listed, so that its workers are not known.
    pub knows_children: bool,
    /// `None` when it is not known whether a quota held it back.
    pub throttling: Option<Throttling>,
    /// Its own group, or one above it, ran into a memory limit.
    pub hit_memory_limit: bool,
    /// For how long the node's disks had work, summed over requests.
    pub disk_seconds: Option<f64>,
    /// Whether the data that it maps is remote or local. Read only if several places had work.
    pub maps_remote_data: Option<bool>,
    /// The few that it most likely waited for, the likeliest first.
    pub mounts: Vec<MountLook>,
}

/// What the most pressing quota on the way from a rank's cgroup to the root did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Throttling {
    /// In CPUs.
    pub quota: Option<f64>,
    pub periods: u64,
    pub throttled_periods: u64,
    /// Summed over CPUs.
    pub seconds: f64,
}

/// A network or FUSE file system, where the job sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RemoteMount {
    pub path: String,
    pub filesystem: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MountLook {
    pub mount: RemoteMount,
    /// How often one of the rank's tasks was found waiting for it.
    pub samples: u32,
    /// The time that its requests took, whoever made them. Only NFS tells.
    pub request_seconds: Option<f64>,
}

/// What a task is to its rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    #[default]
    Main,
    /// A thread on which PyTorch runs `backward`, while the main thread waits.
    Autograd,
    /// Named as a loader worker, which PyTorch does from 2.5 on.
    Loader,
    /// A descendant that runs no program of its own, as older loaders' workers do.
    Forked,
    Thread,
    /// Any other descendant.
    Program,
}

/// What a sleeping task was found to wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Sleep {
    /// A lock, as between threads.
    Lock,
    /// Some descriptor, such as a queue between processes, or a socket.
    Queue,
    /// The output or the end of a child.
    Child,
    Timer,
    /// An event loop, a socket, a terminal, or anything else that is no stall.
    Event,
    /// Asleep, and the kernel does not show us where.
    Hidden,
    Disk,
    Remote,
    /// A page of a file, on a mount that is not known.
    File,
    /// A page that it touched, which may be a mapped file's or in swap.
    Fault,
    MemoryLimit,
    /// Blocked in something that is not storage by its name, such as a lock.
    Kernel,
    /// Blocked, and the kernel does not show us where.
    Blocked,
}

impl Sleep {
    /// Whether it is the kernel, and not the task, that chose to wait.
    pub fn is_stall(self) -> bool {
        !matches!(
            self,
            Self::Lock | Self::Queue | Self::Child | Self::Timer | Self::Event | Self::Hidden
        )
    }
}

/// Times are exact, in seconds. Only what the sleep was spent on is sampled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskLook {
    /// The thread's id.
    pub id: u32,
    pub role: Role,
    pub seconds: f32,
    pub ran: f32,
    /// Runnable, and not running.
    pub queued: f32,
    /// The part of `ran` in the kernel's code.
    pub in_kernel: f32,
    /// Those that it took while it had pages in swap.
    pub faults_with_swap: u32,
    /// The last read or write that it was found stalled in was a write.
    pub is_writing: bool,
    pub samples: u32,
    /// The samples that found it asleep.
    pub sleeps: Vec<(Sleep, u32)>,
}

impl TaskLook {
    pub fn count(&mut self, sleep: Sleep, samples: u32) {
        match self.sleeps.iter_mut().find(|(known, _)| *known == sleep) {
            Some((_, count)) => *count = count.saturating_add(samples),
            None => self.sleeps.push((sleep, samples)),
        }
    }

    fn extend(&mut self, later: &Self) {
        self.role = later.role;
        self.is_writing = later.is_writing;
        self.seconds += later.seconds;
        self.ran += later.ran;
        self.queued += later.queued;
        self.in_kernel += later.in_kernel;
        self.faults_with_swap = self.faults_with_swap.saturating_add(later.faults_with_swap);
        self.samples = self.samples.saturating_add(later.samples);
        later.sleeps.iter().for_each(|(sleep, samples)| self.count(*sleep, *samples));
    }
}

impl RankLook {
    pub fn main(&self) -> Option<&TaskLook> {
        self.tasks.iter().find(|task| task.role == Role::Main)
    }

    /// Makes one window of this one and the next.
    pub fn extend(&mut self, later: &Self) {
        let sum = |a: Option<f64>, b: Option<f64>| a.into_iter().chain(b).reduce(|a, b| a + b);
        for task in &later.tasks {
            match self.tasks.iter().position(|known| known.id == task.id) {
                Some(at) => self.tasks[at].extend(task),
                None if self.tasks.len() < MAX_TASKS => self.tasks.push(task.clone()),
                None => {}
            }
        }
        for each in &later.mounts {
            let has_room = self.mounts.len() < 4 * MAX_MOUNTS;
            match self.mounts.iter_mut().find(|known| known.mount == each.mount) {
                Some(known) => {
                    known.samples = known.samples.saturating_add(each.samples);
                    known.request_seconds = sum(known.request_seconds, each.request_seconds);
                }
                None if has_room => self.mounts.push(each.clone()),
                None => {}
            }
        }
        self.throttling =
            self.throttling.into_iter().chain(later.throttling).reduce(|a, b| Throttling {
                quota: b.quota.or(a.quota),
                periods: a.periods.saturating_add(b.periods),
                throttled_periods: a.throttled_periods.saturating_add(b.throttled_periods),
                seconds: a.seconds + b.seconds,
            });
        self.maps_remote_data = later.maps_remote_data.or(self.maps_remote_data);
        self.knows_children = later.knows_children;
        self.hit_memory_limit |= later.hit_memory_limit;
        self.disk_seconds = sum(self.disk_seconds, later.disk_seconds);
    }
}

/// One NFS mount's totals, over all operations. A request is counted when it ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NfsMount {
    pub path: String,
    pub requests: u64,
    pub round_trip_seconds: f64,
    /// Waiting on this node to be sent.
    pub queue_seconds: f64,
    pub timeouts: u64,
}
