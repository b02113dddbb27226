//! What the accounts hand on: the seconds between two ticks, by GPU, workload and cause.

use super::idle::Uncertainty;
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::circumstances::Waiter;
use crate::model::workload::{TracedSummary, WorkloadId};

pub struct Interval {
    pub seconds: f64,
    pub gpus: Vec<GpuInterval>,
    pub stalls: Vec<GroupStalls>,
    pub waits: Vec<RankWaits>,
    pub impacts: Vec<Impact>,
}

/// What any tasks of a workload lost, whether or not a GPU waited. No workload stands for the node.
pub type GroupStalls = (Option<WorkloadId>, SecondsByCause);

/// What a reporting rank itself waited for, to set against its slow steps.
pub struct RankWaits {
    pub workload: WorkloadId,
    pub pid: u32,
    pub seconds: SecondsByCause,
}

/// One GPU in one interval.
#[derive(Clone, Debug, Default)]
pub struct GpuInterval {
    pub gpu: u32,
    pub workload: Option<WorkloadId>,
    /// The rank that its time is judged by.
    pub pid: Option<u32>,
    /// Something that is no known workload may have had it.
    pub untraced: bool,
    pub observed: f64,
    pub busy: f64,
    pub waiting: f64,
    pub throttled: f64,
    pub dips: u64,
    pub idle: SecondsByCause,
    /// Idle time outside the job's own phases, which can come to light some intervals late.
    pub outside_phases: SecondsByCause,
    /// What other GPUs spun while this one idled, by its cause.
    pub peer_wait: SecondsByCause,
    pub uncertainty: Uncertainty,
}

/// The time by which one cause held up one run, or the node.
pub struct Impact {
    pub workload: Option<WorkloadId>,
    pub run: u32,
    pub cause: Cause,
    pub seconds: f64,
    /// Summed over GPUs.
    pub gpu_idle: f64,
    pub timed: Option<TracedSummary>,
    pub waiter: Option<Waiter>,
}
