//! One process of a workload: what the workload worker is asked about it, and what it tells.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::allocation::SlurmJob;

/// The most disks that are followed for one workload.
pub const MAX_DISKS: usize = 4;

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

impl ProcessQuery {
    pub fn only_peering(process: ProcessKey) -> Self {
        Self {
            process,
            pod: None,
            container: None,
            thorough: false,
            with_disks: false,
            only_peering: true,
        }
    }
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
