//! What the accounts hand on: the seconds between two ticks, by GPU, workload and cause.

use super::idle::Uncertainty;
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::circumstances::Waiter;
use crate::model::lines::Lines;
use crate::model::run::Run;
use crate::model::tick::TracedSummary;
use crate::model::time::Monotonic;
use crate::model::workload::WorkloadId;

#[derive(Default)]
pub struct Interval {
    pub seconds: f64,
    pub gpus: Vec<GpuInterval>,
    pub stalls: Vec<GroupStalls>,
    pub waits: Vec<RankWaits>,
    pub impacts: Vec<Impact>,
    pub amendments: Vec<Amendment>,
}

/// A GPU's interval, this one or an earlier one, now that its rank has told what it did in it.
pub struct Amendment {
    pub end: Monotonic,
    pub before: GpuInterval,
    pub after: GpuInterval,
}

/// What any tasks of a workload lost, whether or not a GPU waited. No workload stands for the node.
pub type GroupStalls = (Option<WorkloadId>, SecondsByCause);

/// What a reporting rank itself waited for, to set against its slow steps.
pub struct RankWaits {
    pub workload: WorkloadId,
    pub pid: u32,
    pub seconds: SecondsByCause,
    /// Only for one whose GPU, if it has any, cannot be watched.
    pub lines: Lines,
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
    /// What they idled in a collective meanwhile.
    pub peer_idle: SecondsByCause,
    pub uncertainty: Uncertainty,
    /// Where its rank was while it idled.
    pub lines: Lines,
    /// The part of a checkpoint that was a wait for storage.
    pub saving_waits: SecondsByCause,
}

impl GpuInterval {
    pub fn is_of(&self, run: &Run) -> bool {
        self.pid.is_some_and(|pid| run.has(pid))
    }
}

/// The time by which one cause held up one run, or the node.
pub struct Impact {
    pub workload: Option<WorkloadId>,
    pub run: u32,
    pub cause: Cause,
    /// Its start and end, if it is not of the latest interval.
    pub span: Option<(Monotonic, Monotonic)>,
    pub seconds: f64,
    /// Summed over GPUs.
    pub gpu_idle: f64,
    pub timed: Option<TracedSummary>,
    pub waiter: Option<Waiter>,
    pub lines: Lines,
}
