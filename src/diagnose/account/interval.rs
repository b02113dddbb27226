//! What the accounts hand on: the seconds between two ticks, by GPU, workload and cause.

use crate::model::cause::{Cause, SecondsByCause};
use crate::model::workload::{TracedSummary, WorkloadId};

pub struct Interval {
    pub seconds: f64,
    pub gpus: Vec<GpuInterval>,
    /// What tasks lost, whether or not a GPU waited. No workload stands for the node.
    pub stalls: Vec<(Option<WorkloadId>, SecondsByCause)>,
    pub impacts: Vec<Impact>,
}

/// One GPU in one interval.
#[derive(Clone, Debug, Default)]
pub struct GpuInterval {
    pub gpu: u32,
    pub workload: Option<WorkloadId>,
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
}

/// The time by which one cause held up one workload, or the node.
pub struct Impact {
    pub workload: Option<WorkloadId>,
    pub cause: Cause,
    pub seconds: f64,
    /// Summed over GPUs.
    pub gpu_idle: f64,
    pub timed: Option<TracedSummary>,
}
