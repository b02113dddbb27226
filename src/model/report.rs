//! A snapshot with everything that was concluded from it: all that a scrape may read.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::answer::{Culprit, Incident, RunPace};
use super::cause::{Cause, SecondsByCause};
use super::finding::Finding;
use super::fitness::Fitness;
use super::histogram::Histogram;
use super::kept::RunHead;
use super::rules::Rules;
use super::run::Run;
use super::runs::Ending;
use super::setting::{SettingChange, SettingStatus};
use super::snapshot::{GpuUse, Snapshot};
use super::training::RankReport;
use super::work::Standing;
use super::workload::{Workload, WorkloadId};

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub snapshot: Snapshot,
    pub rules: Rules,
    pub settings: Arc<[SettingStatus]>,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// The verdict if there is no critical finding: fit, or unknown for want of a reading.
    pub coverage: Fitness,
    pub hangs: Vec<Hang>,
    pub stalls: Stalls,
    pub workloads: Vec<WorkloadReport>,
    pub overflow: Overflow,
    /// Of the workloads that work, for comparing a run's nodes.
    pub standings: Arc<BTreeMap<WorkloadId, Standing>>,
    /// By the GPU's UUID.
    pub gpu_time: BTreeMap<String, GpuTime>,
    pub ranks: Vec<RankReport>,
    /// Over the last minute.
    pub runs: Vec<RunPace>,
    /// The pids of the ranks whose tasks the sampler should look at.
    pub closer_look: Vec<u32>,
    /// Those that ended since the last report.
    pub closed_incidents: Vec<Incident>,
    /// Those since the last report.
    pub setting_changes: Vec<SettingChange>,
    pub started_runs: Vec<RunHead>,
    pub ended_runs: Vec<Ending>,
    /// Each in a sentence.
    pub oom_kills: Vec<String>,
    /// Something has just happened that the node may not outlive.
    pub is_urgent: bool,
}

impl Report {
    pub fn fitness(&self) -> Fitness {
        self.coverage.unless_critical(&self.findings)
    }
}

/// A run that is hung, or probably so.
#[derive(Clone, Debug)]
pub struct Hang {
    pub finding: Finding,
    pub title: String,
    pub pids: Vec<u32>,
    /// What the rank that holds it up is doing.
    pub cause: Cause,
    pub culprit: Option<Culprit>,
}

impl Hang {
    pub fn is_of(&self, run: &Run) -> bool {
        self.pids.contains(&run.id())
    }
}

/// The node's stalls since the start.
#[derive(Clone, Debug, Default)]
pub struct Stalls {
    /// Those that can be timed here.
    pub causes: Vec<Cause>,
    pub seconds: SecondsByCause,
    pub durations: Vec<(Cause, Histogram)>,
    pub lost_events: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct WorkloadReport {
    pub workload: Workload,
    pub gpus: Vec<GpuUse>,
    /// The stall causes that can be timed for it.
    pub causes: Vec<Cause>,
    pub stalls: SecondsByCause,
    /// Summed over its GPUs.
    pub gpu_idle: SecondsByCause,
    pub gpu_busy: f64,
    /// The part of that in which they probably spun for peers.
    pub gpu_waiting: f64,
    /// What its GPUs spun while one of its ranks on this node idled, by that rank's cause.
    pub peer_wait: SecondsByCause,
    /// False past the cap on workloads that have series.
    pub exported: bool,
}

/// The workloads past that cap, together.
#[derive(Clone, Debug, Default)]
pub struct Overflow {
    pub ever: u64,
    pub stalls: SecondsByCause,
}

/// Where one GPU's time has gone since the start. Busy and idle sum to the time observed.
#[derive(Clone, Debug, Default)]
pub struct GpuTime {
    pub observed: f64,
    pub busy: f64,
    pub idle: SecondsByCause,
    /// The part of busy in which it was probably waiting for its peers.
    pub waiting: f64,
    /// It has been working, and yet the driver lists no job on it.
    pub has_unlisted_work: bool,
}
