//! One pass of the host thread, and the stalls that eBPF timed during it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::cause::Cause;
use super::host::Host;
use super::time::{Moment, Monotonic};
use super::workload::{Workload, WorkloadId};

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
