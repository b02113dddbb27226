//! The few facts that advice depends on. An incident keeps them, so its advice outlasts its job.
//!
//! They are stored, so a new field needs a default and an old one keeps its name.

use serde::{Deserialize, Serialize};

use super::lines::Lines;
use super::look::{RemoteMount, Role};
use super::profile::{Episodes, Profile, Recompiles};
use super::snapshot::Snapshot;
use super::training::{Loader, MainLoader, RankReport, release};
use super::workload::{LoaderCensus, Workload, WorkloadKind};

/// Sizes are in bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Circumstances {
    pub free_memory: Option<u64>,
    pub available_memory: Option<u64>,
    /// The workload's, or else the node's.
    pub swapped: Option<u64>,
    /// The mode of `thp.defrag`, unless huge pages are off.
    pub defrag: Option<String>,
    pub only_advised_regions_stall: bool,
    pub workload: Option<WorkloadFacts>,
    pub waiter: Option<Waiter>,
    /// Where the trainer was while the time was lost.
    pub lines: Lines,
}

/// The end of a rank's chain of waits: which of its tasks stalled, and on what.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Waiter {
    pub role: Role,
    pub mount: Option<RemoteMount>,
    /// The quota that held it back, in CPUs.
    pub quota: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkloadFacts {
    pub kind: WorkloadKind,
    /// Of the ranks that these facts are about.
    pub pids: Vec<u32>,
    pub memory_limit: Option<u64>,
    pub unreclaimable: Option<u64>,
    pub cpu_quota: Option<f64>,
    pub allowed_cpus: Option<u32>,
    /// How many it can keep busy.
    pub cpus: Option<f64>,
    pub shm_size: Option<u64>,
    pub uses_glibc_malloc: bool,
    /// The pid of a member that is stopped by a signal.
    pub stopped: Option<u32>,
    #[serde(default)]
    pub is_frozen: bool,
    pub loaders: LoaderFacts,
    pub code: CodeFacts,
}

/// What its reporters say. Of each, the rank that has had the most.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CodeFacts {
    pub framework: Option<String>,
    pub version: Option<(u32, u32)>,
    pub checkpoints: Option<Episodes>,
    pub compiles: Option<Episodes>,
    pub recompile_count: u64,
    pub recompiles: Option<Recompiles>,
    pub longest_gc: Option<f64>,
    /// Its run has ranks that are not on this node.
    pub has_remote_ranks: bool,
}

/// Of all its ranks together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoaderFacts {
    pub census: LoaderCensus,
    pub trainers: u32,
    pub workers: Option<u32>,
    pub restarts_workers: bool,
    pub has_unpinned_batches: bool,
    pub prefetched_bytes: f64,
    /// The library of a loader that is no DataLoader.
    pub library: Option<String>,
    /// The pid of a rank that has waited for one batch far longer than a step takes, and how long.
    pub silent_for: Option<(u32, f64)>,
}

impl Circumstances {
    /// `workload` may be narrowed to one run. `ranks` may hold those of others too.
    pub fn of(snapshot: &Snapshot, workload: Option<&Workload>, ranks: &[RankReport]) -> Self {
        let host = &snapshot.tick.host;
        let (memory, thp) = (host.memory.as_ref().ok(), host.thp.as_ref().ok());
        let own_swap = workload.and_then(|workload| workload.usage.swap);
        Self {
            free_memory: memory.and_then(|memory| memory.free),
            available_memory: memory.and_then(|memory| memory.available),
            swapped: own_swap.or(memory.and_then(|memory| memory.swap_used)),
            defrag: thp.filter(|thp| thp.enabled != "never").and_then(|thp| thp.defrag.clone()),
            only_advised_regions_stall: thp.is_some_and(|thp| thp.only_advised_regions_stall()),
            workload: workload.map(|workload| WorkloadFacts::of(workload, ranks)),
            waiter: None,
            lines: Lines::default(),
        }
    }
}

impl WorkloadFacts {
    pub fn of(workload: &Workload, ranks: &[RankReport]) -> Self {
        let profile = &workload.profile;
        // Ranks that have ended count only when all have: the next run is not theirs.
        let is_own = |rank: &&RankReport| {
            rank.workload == workload.id
                && (profile.members.is_empty() || workload.has_member(rank.pid))
        };
        let ranks: Vec<&RankReport> = ranks.iter().filter(is_own).collect();
        Self {
            kind: workload.kind,
            pids: profile.members.iter().map(|member| member.pid).collect(),
            memory_limit: profile.memory_limit,
            unreclaimable: workload.usage.unreclaimable(),
            cpu_quota: profile.cpu_quota,
            allowed_cpus: profile.allowed_cpus,
            cpus: profile.cpus(),
            shm_size: profile.facts.shm.map(|shm| shm.size),
            uses_glibc_malloc: profile.facts.details.other_malloc == Some(false),
            stopped: workload.stopped,
            is_frozen: workload.usage.frozen,
            loaders: LoaderFacts::of(workload, &ranks),
            code: CodeFacts::of(&ranks),
        }
    }
}

impl CodeFacts {
    fn of(ranks: &[&RankReport]) -> Self {
        let profiles = || ranks.iter().filter_map(|rank| rank.message.profile.as_ref());
        let longest = |a: &Episodes, b: &Episodes| {
            (a.count as f64 * a.seconds).total_cmp(&(b.count as f64 * b.seconds))
        };
        let first = ranks.first().map(|rank| &rank.message);
        let world_size = first.and_then(|message| message.world_size).unwrap_or(0);
        let recompiles = profiles().filter_map(|profile| profile.recompiles.as_ref());
        Self {
            framework: first.and_then(|message| message.framework.clone()),
            version: first.and_then(|message| release(message.version.as_deref()?)),
            checkpoints: profiles().filter_map(|profile| profile.checkpoints).max_by(longest),
            compiles: profiles().filter_map(|profile| profile.compiles).max_by(longest),
            recompile_count: profiles().map(Profile::recompile_count).max().unwrap_or(0),
            recompiles: recompiles.max_by_key(|each| each.count).cloned(),
            longest_gc: profiles().filter_map(|each| each.longest_gc_seconds).reduce(f64::max),
            has_remote_ranks: world_size as usize > ranks.len(),
        }
    }
}

impl LoaderFacts {
    fn of(workload: &Workload, ranks: &[&RankReport]) -> Self {
        let census = workload.profile.loader.clone();
        let own = || ranks.iter().copied();
        let loaders: Vec<&Loader> = own().filter_map(main_loader).collect();
        let reported = loaders.iter().filter_map(|loader| loader.workers).reduce(|a, b| a + b);
        let restarts = |loader: &&Loader| {
            loader.worker_starts >= 3 && loader.start_seconds > loader.wait_seconds / 4.0
        };
        // Paddle's DataLoader has no such argument.
        let is_unpinned = |rank: &RankReport| {
            rank.message.framework.as_deref() == Some("torch")
                && !rank.gpus.is_empty()
                && main_loader(rank).is_some_and(|loader| loader.pin_memory == Some(false))
        };
        let in_flight = |loader: &&Loader| {
            let batches = f64::from(loader.workers?) * f64::from(loader.prefetch_factor?);
            Some(loader.batch_bytes? as f64 * batches)
        };
        Self {
            trainers: loaders.len().max(workload.profile.members.len()).max(1) as u32,
            workers: reported
                .or([census.active, census.asleep].into_iter().find(|count| *count > 0)),
            restarts_workers: loaders.iter().any(restarts)
                || (loaders.is_empty() && census.restarts >= 2),
            has_unpinned_batches: own().any(is_unpinned),
            prefetched_bytes: loaders.iter().filter_map(in_flight).sum(),
            library: own().find_map(|rank| match &rank.main_loader {
                Some(MainLoader::Other(library)) => Some(library.clone()),
                _ => None,
            }),
            silent_for: own().find_map(|rank| Some((rank.pid, rank.loader_silent_for?))),
            census,
        }
    }
}

fn main_loader(rank: &RankReport) -> Option<&Loader> {
    match rank.main_loader.as_ref()? {
        MainLoader::DataLoader(loader) => Some(loader),
        MainLoader::Other(_) => None,
    }
}
