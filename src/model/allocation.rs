//! What a scheduler has given a job, and the names that it has for the job.

use serde::{Deserialize, Serialize};

/// A GPU, as its scheduler knows it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Device {
    Uuid(String),
    /// The N of `/dev/nvidiaN`.
    Minor(u32),
    /// Slurm's number, which is its place in one of two orders.
    Slurm(u32, Order),
}

/// Slurm counts GPUs along the PCI bus where it detects them. Lists mostly follow the device files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Order {
    Bus,
    Files,
}

/// What Slurm put in a process's environment. A job can change it, so it is no basis for a bill.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SlurmJob {
    pub number: String,
    pub account: Option<String>,
    pub partition: Option<String>,
    pub name: Option<String>,
    /// As in `1_7`.
    pub array_id: Option<String>,
    pub nodes: Option<u32>,
    /// Slurm's name for this one.
    pub node: Option<String>,
    /// Those on the node of its batch script. `srun` passes the list on to the other nodes.
    pub job_gpus: Vec<u32>,
    pub step_gpus: Vec<u32>,
}

/// Whose a workload is, and what it is a part of. It is stored, so a field keeps its name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Labels {
    /// With the namespace, it is the same on every node of one run.
    pub group: Option<String>,
    pub namespace: Option<String>,
    pub user: Option<String>,
    pub account: Option<String>,
    pub partition: Option<String>,
    pub job_name: Option<String>,
}

impl Labels {
    /// Whether a user who gave this name meant its run: by `GROUP`, or by `NAMESPACE/GROUP`.
    pub fn is_run(&self, name: &str) -> bool {
        self.group.as_deref() == Some(self.without_namespace(name))
    }

    /// Only its own namespace is taken off.
    pub fn without_namespace<'a>(&self, name: &'a str) -> &'a str {
        let in_namespace = |namespace: &String| name.strip_prefix(namespace)?.strip_prefix('/');
        self.namespace.as_ref().and_then(in_namespace).unwrap_or(name)
    }
}
