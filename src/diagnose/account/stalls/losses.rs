//! What the node and each workload's cgroup lost in one window.

use std::collections::BTreeMap;

use crate::model::cause::{Cause, SecondsByCause};
use crate::model::tick::{TracedStall, TracedSummary};
use crate::model::workload::WorkloadId;

#[derive(Clone, Debug, Default)]
pub struct Loss {
    pub seconds: SecondsByCause,
    pub timed: BTreeMap<Cause, TracedSummary>,
    /// It is at its memory limit only because it streams through clean cache, which is healthy.
    pub recycles_cache: bool,
    /// From block devices.
    pub read_bytes: f64,
    /// The CPU time of all its tasks in the kernel's code.
    pub kernel_seconds: Option<f64>,
}

impl Loss {
    fn extend(&mut self, later: Self) {
        self.seconds += later.seconds;
        self.recycles_cache = later.recycles_cache;
        self.read_bytes += later.read_bytes;
        self.kernel_seconds =
            later.kernel_seconds.map(|more| more + self.kernel_seconds.unwrap_or(0.0));
        for (cause, timed) in later.timed {
            self.timed.entry(cause).or_default().merge(&timed);
        }
    }

    /// The stalls that could be the reason for a slow job.
    pub fn blamable(&self) -> SecondsByCause {
        let mut seconds = self.seconds;
        if self.recycles_cache {
            seconds[Cause::MemoryLimit] = 0.0;
        }
        seconds
    }

    /// Pressure counts a wait for a remote page as I/O, like a disk's.
    fn put_down_to_network(&mut self, seconds: f64) {
        let more = (seconds - self.seconds[Cause::NetworkStorage]).max(0.0);
        self.seconds[Cause::NetworkStorage] += more;
        self.seconds[Cause::DiskIo] = (self.seconds[Cause::DiskIo] - more).max(0.0);
    }
}

/// The kernel does not say whose these were.
#[derive(Clone, Copy, Debug, Default)]
pub struct NodeCounts {
    pub compactions: f64,
    pub reclaims: f64,
    pub swapped_in_pages: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Losses {
    pub window: f64,
    pub node: Loss,
    pub workloads: BTreeMap<WorkloadId, Loss>,
    pub node_counts: NodeCounts,
    /// Whether eBPF timed all compaction and reclaim.
    pub is_traced: bool,
    /// What it timed in workloads, by thread id.
    pub by_thread: BTreeMap<u32, Loss>,
}

impl Losses {
    pub fn extend(&mut self, later: Self) {
        self.is_traced = later.is_traced && (self.is_traced || self.window == 0.0);
        self.window += later.window;
        self.node.extend(later.node);
        self.node_counts.compactions += later.node_counts.compactions;
        self.node_counts.reclaims += later.node_counts.reclaims;
        self.node_counts.swapped_in_pages += later.node_counts.swapped_in_pages;
        for (id, loss) in later.workloads {
            self.workloads.entry(id).or_default().extend(loss);
        }
        for (id, loss) in later.by_thread {
            self.by_thread.entry(id).or_default().extend(loss);
        }
    }

    pub fn add_traced(&mut self, stall: &TracedStall) {
        let loss = self.by_thread.entry(stall.thread).or_default();
        loss.seconds[stall.cause] += stall.seconds;
        loss.timed.entry(stall.cause).or_default().merge(&stall.into());
    }

    /// A task of this workload was seen to wait for a remote mount for so long.
    pub fn put_down_to_network(&mut self, id: &WorkloadId, seconds: f64) {
        let Some(loss) = self.workloads.get_mut(id).filter(|_| seconds > 0.0) else { return };
        for loss in [loss, &mut self.node] {
            loss.put_down_to_network(seconds);
            loss.seconds = loss.seconds.within(self.window);
        }
        let on_disk = self.workloads.values().map(|loss| loss.seconds[Cause::DiskIo]);
        self.node.seconds[Cause::DiskIo] = on_disk.fold(self.node.seconds[Cause::DiskIo], f64::max);
        self.node.seconds = self.node.seconds.within(self.window);
    }
}
