//! One sample of the host. A field is `None` when this kernel does not have it.

use serde::{Deserialize, Serialize};

use super::histogram::Histogram;
use super::reading::{Gap, Reading};
use super::time::Wall;

/// The sources that are read at every tick. A row gives a source its id and name, its field of
/// `Host` with the type below, its collector in `collect/`, and what is not seen without it.
///
/// The rows are handed to another macro, so that `collect` and `render` can use them too.
macro_rules! host_sources {
    ($declare:ident) => {
        $declare! {
            Vmstat = "vmstat", vmstat: Vmstat from vmstat, "vmstat";
            Meminfo = "meminfo", memory: Memory from meminfo, "meminfo";
            Pressure = "pressure", pressure: Pressures from pressure, "Time lost to stalls (boot with psi=1)";
            Buddyinfo = "buddyinfo", fragmentation: NumaNodes from buddyinfo, "buddyinfo";
            Stat = "stat", cpu: CpuTime from cpu, "stat";
            Thp = "thp", thp: Thp from thp, "Huge pages";
            Shm = "shm", shm: Shm from shm, "/dev/shm";
        }
    };
}
pub(crate) use host_sources;

macro_rules! host {
    ($($id:ident = $name:literal, $field:ident: $reading:ident from $collector:ident, $shows:literal;)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Host {
            $(pub $field: Reading<$reading>,)*
        }

        impl Default for Host {
            fn default() -> Self {
                Self { $($field: Err(Gap::Stale),)* }
            }
        }
    };
}

host_sources!(host);

/// Event and page counts since boot, unless the name says bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vmstat {
    pub thp_faults: Option<u64>,
    pub thp_fallbacks: Option<u64>,
    pub thp_collapses: Option<u64>,
    pub thp_collapse_failures: Option<u64>,
    pub thp_splits: Option<u64>,
    pub thp_split_failures: Option<u64>,
    pub compaction_stalls: Option<u64>,
    pub compaction_successes: Option<u64>,
    pub compaction_failures: Option<u64>,
    pub compaction_wakeups: Option<u64>,
    pub compaction_migrate_scanned: Option<u64>,
    pub compaction_free_scanned: Option<u64>,
    pub kcompactd_migrate_scanned: Option<u64>,
    pub kcompactd_free_scanned: Option<u64>,
    pub migrations: Option<u64>,
    pub migration_failures: Option<u64>,
    pub reclaim_stalls: Option<u64>,
    pub direct_scanned: Option<u64>,
    pub direct_reclaimed: Option<u64>,
    pub kswapd_scanned: Option<u64>,
    pub kswapd_reclaimed: Option<u64>,
    pub file_refaults: Option<u64>,
    pub swap_in_bytes: Option<u64>,
    pub swap_out_bytes: Option<u64>,
    pub zswap_in_bytes: Option<u64>,
    pub zswap_out_bytes: Option<u64>,
    pub read_bytes: Option<u64>,
    pub major_faults: Option<u64>,
    pub oom_kills: Option<u64>,
    pub numa_misses: Option<u64>,
    pub numa_hint_faults: Option<u64>,
    pub numa_migrations: Option<u64>,
    pub pinned_bytes: Option<u64>,
}

/// Bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    pub total: Option<u64>,
    pub free: Option<u64>,
    pub available: Option<u64>,
    pub cached: Option<u64>,
    pub shared: Option<u64>,
    pub locked: Option<u64>,
    pub huge_anonymous: Option<u64>,
    pub huge_shared: Option<u64>,
    pub huge_file: Option<u64>,
    pub swap_total: Option<u64>,
    pub swap_used: Option<u64>,
    pub zswap_pool: Option<u64>,
    pub zswap_stored: Option<u64>,
}

/// Seconds in which some, or all, of the tasks with work to do were stalled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pressure {
    pub some: Option<f64>,
    pub full: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pressures {
    pub cpu: Pressure,
    pub memory: Pressure,
    pub io: Pressure,
}

impl Pressures {
    /// Resource, scope and seconds.
    pub fn totals(&self) -> impl Iterator<Item = (&'static str, &'static str, Option<f64>)> {
        [("cpu", self.cpu), ("memory", self.memory), ("io", self.io)].into_iter().flat_map(
            |(name, pressure)| [(name, "some", pressure.some), (name, "full", pressure.full)],
        )
    }
}

pub type NumaNodes = Vec<Fragmentation>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fragmentation {
    pub numa_node: u32,
    /// The share of free memory in blocks smaller than a huge page.
    pub ratio: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CpuTime {
    pub steal_seconds: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Thp {
    pub enabled: String,
    pub defrag: Option<String>,
    pub shmem: Option<String>,
    /// Each huge page size in bytes, with its own mode.
    pub sizes: Vec<(u64, String)>,
    pub page_bytes: Option<u64>,
    pub khugepaged_scans: Option<u64>,
    pub khugepaged_collapses: Option<u64>,
}

impl Thp {
    /// Whether only regions that ask for huge pages, as NumPy's do, can stop to compact.
    pub fn only_advised_regions_stall(&self) -> bool {
        matches!(
            (self.enabled.as_str(), self.defrag.as_deref()),
            ("always" | "madvise", Some("madvise" | "defer+madvise")) | ("madvise", Some("always"))
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shm {
    pub size: u64,
    pub used: u64,
}

/// How late a sleeping thread has been woken.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wakeups {
    pub delays: Histogram,
    pub spikes: u64,
    pub worst_last_minute: f64,
}

/// What the daemon's own process uses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OwnUsage {
    pub cpu_seconds: f64,
    pub resident_bytes: Option<u64>,
    pub virtual_bytes: Option<u64>,
    pub threads: Option<u64>,
    pub open_fds: Option<u64>,
    pub max_fds: Option<u64>,
    pub started_at: Wall,
    pub log_lines_dropped: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history_bytes: Option<u64>,
    /// When the node booted, if it had gone down under a running daemon.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unclean_reboot: Option<Wall>,
}
