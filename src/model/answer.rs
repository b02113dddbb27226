//! The answer of `steadyd why`. These field names are public JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::cause::Cause;
use super::finding::{Finding, Kind, Severity};
use super::imbalance::RankName;
use super::runs::{Ending, RunDetail};
use super::subject::Subject;
use super::time::Wall;

/// What the daemon has in memory: seconds of figures, and of incidents.
pub const HISTORY_SECONDS: f64 = 3600.0;
pub const INCIDENT_SECONDS: f64 = 86_400.0;

/// Neighbouring stalls of one cause in one workload, or one slow step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub start: Wall,
    /// The time lost.
    pub seconds: f64,
    /// The part of that in the window, in proportion to its length.
    #[serde(default)]
    pub seconds_in_window: Option<f64>,
    /// From its start to its end.
    pub length_seconds: f64,
    /// Summed over GPUs.
    pub gpu_idle_seconds: f64,
    pub cause: Cause,
    pub workload: Option<String>,
    /// What `why --run` takes for its run.
    #[serde(default)]
    pub run: Option<String>,
    pub slow_step: bool,
    pub ongoing: bool,
    pub evidence: String,
    pub fix: String,
}

impl Incident {
    pub fn cost(&self) -> f64 {
        self.seconds_in_window.unwrap_or(self.seconds)
    }
}

/// Something else that happened: an Xid, an OOM kill, a changed setting, throttling.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// `None` for a total over the window.
    pub time: Option<Wall>,
    pub kind: String,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub cause: Cause,
    pub seconds: f64,
    /// What other GPUs spun meanwhile, waiting for the idle ones. It is a part of their busy time.
    #[serde(default)]
    pub peer_seconds: f64,
    pub evidence: String,
}

impl Share {
    pub fn cost(&self) -> f64 {
        self.seconds + self.peer_seconds
    }
}

/// A stall that may account for idle time, though no rank was seen to wait for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspect {
    pub cause: Cause,
    pub workload: String,
    /// The most that it could account for, summed over GPUs.
    pub seconds: f64,
    pub evidence: String,
}

/// The rank that the others of its run wait for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Culprit {
    /// `None` for the node that answers.
    pub node: Option<String>,
    pub workload: String,
    /// `None` where neither its environment nor its reporter tells.
    pub rank: Option<u32>,
    pub pid: u32,
    pub gpu: Option<u32>,
    pub cause: Cause,
    /// Its own GPU's idle time for that cause, and what its peers spun or idled for it.
    pub seconds: f64,
    pub peer_seconds: f64,
    /// Its own work's time over the others', if it is the slowest step after step.
    #[serde(default)]
    pub slowdown: Option<f64>,
    /// The run is hung, and it has not joined the collective.
    #[serde(default)]
    pub hung: bool,
    pub evidence: String,
}

impl Culprit {
    /// For a node whose figures do not tell its ranks apart.
    pub const UNKNOWN_PID: u32 = 0;

    pub fn new(workload: &str, name: RankName, cause: Cause, evidence: String) -> Self {
        let RankName { rank, pid, gpu } = name;
        Self {
            node: None,
            workload: workload.into(),
            rank,
            pid,
            gpu,
            cause,
            seconds: 0.0,
            peer_seconds: 0.0,
            slowdown: None,
            hung: false,
            evidence,
        }
    }

    pub fn name(&self) -> RankName {
        RankName { rank: self.rank, pid: self.pid, gpu: self.gpu }
    }
}

/// How fast a run with a reporter steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunPace {
    pub workload: String,
    pub title: String,
    /// The lowest among its ranks.
    pub pid: u32,
    /// Those on this node.
    pub ranks: usize,
    pub ended: bool,
    /// The middle one of its last steps.
    pub step_seconds: Option<f64>,
    /// Over the window, with its pauses.
    pub steps_per_second: Option<f64>,
    /// Why it has no steps, though it works.
    pub no_steps: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkloadTime {
    pub workload: String,
    pub title: String,
    pub ended: bool,
    pub ended_at: Option<Wall>,
    /// Time for which it held a GPU, summed over them.
    pub gpu_seconds: f64,
    pub gpu_idle_seconds: f64,
    /// What its tasks lost, whether or not a GPU waited. `input` is its measured loader wait.
    pub stalls: BTreeMap<Cause, f64>,
    /// Time in slow steps that recur at a steady interval, since it started reporting.
    pub phase_seconds: f64,
    pub reporting: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixFirst {
    pub cause: Cause,
    pub workload: Option<String>,
    /// The name of the job that it is for. Where there are several, the summary starts with it.
    #[serde(default)]
    pub title: Option<String>,
    pub summary: String,
    pub fix: String,
    /// The id of the finding that it repeats, where that is not the cause's own.
    #[serde(default)]
    pub finding: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub time: Wall,
    /// For a workload that has ended, the time since its end is added.
    pub since_seconds: f64,
    /// The part of that for which there are figures, and how far back they and the incidents go.
    pub window_seconds: f64,
    pub history_seconds: f64,
    pub incident_history_seconds: f64,
    pub gpus: usize,
    /// Those that a workload or an unidentified process had, and for how long in all.
    pub held_gpus: usize,
    pub held_seconds: f64,
    /// The part of the window in which no GPU could be read.
    pub unwatched_seconds: f64,
    /// Why the GPUs are not being read now.
    pub gpus_unseen: Option<String>,
    /// In a sentence, if the driver has failed or does not answer now.
    #[serde(default)]
    pub driver_trouble: Option<String>,
    /// Why some GPUs' time, or the jobs on them, cannot be seen: a sentence for each reason.
    #[serde(default)]
    pub blind_spots: Vec<String>,
    /// All summed over GPUs. Busy and idle add up to observed; waiting is a part of busy.
    pub observed_seconds: f64,
    pub busy_seconds: f64,
    pub waiting_seconds: f64,
    /// Largest first, with `unexplained` and `no_workload` last.
    pub idle: Vec<Share>,
    pub workloads: Vec<WorkloadTime>,
    #[serde(default)]
    pub runs: Vec<RunPace>,
    pub node_stalls: BTreeMap<Cause, f64>,
    #[serde(default)]
    pub suspects: Vec<Suspect>,
    #[serde(default)]
    pub culprit: Option<Culprit>,
    pub fix_first: Option<FixFirst>,
    pub findings: Vec<Finding>,
    /// Oldest first.
    pub incidents: Vec<Incident>,
    pub events: Vec<Event>,
    /// The stall causes that were measured, and are too small to account for any lost time.
    pub ruled_out: Vec<Cause>,
    pub not_examined: Vec<String>,
    /// How to add the reporter, when a workload lacks one.
    pub reporter_hint: Option<String>,
    /// Where the answer comes from, if not from a live node.
    pub recording: Option<Recording>,
    #[serde(flatten)]
    pub look_back: LookBack,
}

/// The part of an answer that places it in the past. The first release sends none of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LookBack {
    /// The window. It starts no earlier than history does.
    pub start: Wall,
    pub end: Wall,
    /// It does not end now.
    pub is_past: bool,
    /// The times in it at which steadyd was not watching.
    pub gaps: Vec<(Wall, Wall)>,
    /// The runs that died in it, the latest first. For one run, however that ended.
    pub endings: Vec<Ending>,
    /// The latest OOM kill in a workload, whether or not that has ended a run yet.
    pub last_kill: Option<Event>,
    pub run: Option<RunDetail>,
    /// How many more there are than the lists of these names hold. The sums have every workload.
    pub unlisted_workloads: usize,
    pub unlisted_incidents: usize,
    pub unlisted_events: usize,
    pub unlisted_endings: usize,
    /// What the store could not give, a sentence each.
    pub history_notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    /// The release that wrote it.
    pub version: String,
    pub end: Wall,
    pub seconds: f64,
    pub frames: u64,
    /// False if it was cut short.
    pub complete: bool,
    /// Those that the daemon had as it began. An answer keeps the ones that the replay never raised.
    pub earlier_findings: Vec<Finding>,
}

impl Answer {
    /// Notes about the node belong to `check`. Those about a job or a GPU may be the answer.
    pub fn is_about_time(&self, finding: &Finding) -> bool {
        match &finding.subject {
            Subject::Gpu(_) | Subject::GpuAt(_) => true,
            subject => self.workloads.iter().any(|each| subject.is_workload(&each.workload)),
        }
    }

    pub fn incident_count(&self) -> usize {
        self.incidents.len() + self.look_back.unlisted_incidents
    }

    pub fn critical_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity == Severity::Critical)
    }

    pub fn hangs(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|each| each.is(Kind::Hang) || each.is(Kind::ProbableHang))
    }

    /// Whether `fix_first` already says what the finding does.
    pub fn is_fixed_first(&self, finding: &Finding) -> bool {
        self.fix_first.as_ref().is_some_and(|first| {
            finding.id == first.finding.as_deref().unwrap_or(first.cause.name())
                && first.workload.as_ref().is_some_and(|id| finding.subject.is_workload(id))
        })
    }
}
