//! What goes into the store, what it can be asked, and what comes out.
//!
//! Times that go in are on this boot's clock. Those that come out are on the asker's, and so are
//! below zero for an earlier boot.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::figures::Sheet;
use super::kept::{IncidentRecord, KeptEvent, KeptRun, Origin, RunHead, RunRecord, SeenWorkload};
use super::runs::RunRow;
use super::time::{Moment, Monotonic};
use super::timeline::{Grid, Steps};
use super::usage::{By, Sums};
use super::workload::WorkloadId;

/// For how long single seconds are kept.
pub const SECONDS_KEPT: f64 = 6.0 * 3600.0;
/// The longest window, and the greatest age that can be configured.
pub const LONGEST_SECONDS: u64 = 3650 * 86_400;
/// The most runs in one reply.
pub const MOST_RUNS: usize = 2000;
/// A fault can be logged this long after it took a job off its GPU.
pub const AFTERMATH_SECONDS: f64 = 60.0;
/// Samples that are further apart have a gap between them.
pub const GAP_SECONDS: f64 = 2.0;

/// All that tells when now is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Clock {
    pub node: Option<String>,
    pub boot_id: String,
    pub at: Moment,
    /// The time for which the machine has been suspended since it booted.
    pub asleep: f64,
}

/// The samples that ended in one minute or a few seconds, each with its end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    /// It stays the same while the stretch fills.
    pub start: Monotonic,
    pub sheets: Vec<(Monotonic, Sheet)>,
}

/// What has changed. Each item replaces its earlier self, so writing it twice does no harm.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    /// Each has one sheet.
    pub minutes: Vec<Stretch>,
    pub seconds: Vec<Stretch>,
    pub workloads: Vec<(WorkloadId, SeenWorkload)>,
    pub runs: Vec<KeptRun>,
    /// Those that turned out to be a part of another.
    pub absorbed_runs: Vec<Origin>,
    /// Each with whether it is still going on.
    pub incidents: Vec<(Origin, IncidentRecord, bool)>,
    pub retracted_incidents: Vec<Origin>,
    pub events: Vec<KeptEvent>,
}

/// How far back the store goes, and when the worst last happened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    pub figures_since: Option<Monotonic>,
    pub incidents_since: Option<Monotonic>,
    /// When a run last died.
    pub last_death: Option<Monotonic>,
    /// When the node booted, if it had gone down under a running daemon.
    pub crashed_before: Option<Monotonic>,
}

/// The node, one workload, or some ranks of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub workload: Option<WorkloadId>,
    pub pids: Option<Vec<u32>>,
}

impl Selection {
    pub fn has_workload(&self, id: &str) -> bool {
        self.workload.as_ref().is_none_or(|own| **own == *id)
    }

    /// No workload stands for the node, and pid 0 for a whole cgroup.
    pub fn has(&self, workload: Option<&str>, pid: u32) -> bool {
        (self.workload.is_none() || self.workload.as_deref() == workload)
            && (pid == 0 || self.pids.as_ref().is_none_or(|pids| pids.contains(&pid)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub from: Monotonic,
    pub to: Monotonic,
    /// The asker has in memory what ended after this.
    pub cut: Option<Monotonic>,
    pub selection: Selection,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunFilter {
    pub from: Monotonic,
    pub to: Monotonic,
    pub workload: Option<WorkloadId>,
    /// Only those with a lower number.
    pub before: Option<i64>,
    pub limit: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Query {
    Extent,
    /// By id or name.
    Workload(String),
    /// As `why --run` takes it.
    Run(String),
    Runs(RunFilter),
    Past(Span),
    /// The same without figures, which a run has with it.
    Happenings(Span),
    Steps(Span, Grid),
    Sums(Span, By),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    Extent(Extent),
    /// With when it was last running.
    Workload(Option<(WorkloadId, Monotonic)>),
    Run(Box<(RunRow, KeptRun)>),
    /// The latest first, and how many there are in all. For `Query::Run`, if not exactly one fits.
    Runs(Vec<RunRow>, usize),
    Past(Box<Past>),
    Steps(Box<Steps>),
    Sums(Sums),
}

/// What the store has of a span.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Past {
    pub sheet: Sheet,
    /// The times for which there are figures, in order.
    pub covered: Vec<(Monotonic, Monotonic)>,
    /// An end of it fell in a minute whose seconds are gone.
    pub is_rounded: bool,
    pub workloads: BTreeMap<WorkloadId, SeenWorkload>,
    /// Those that the sheet has only a sum of.
    pub unlisted_workloads: usize,
    /// The costliest, and how many more there are.
    pub incidents: Vec<IncidentRecord>,
    pub unlisted_incidents: usize,
    /// The latest of each kind, and how many more there are.
    pub events: Vec<KeptEvent>,
    pub unlisted_events: usize,
    /// The latest runs that died, and how many more did.
    pub deaths: Vec<RunHead>,
    pub unlisted_deaths: usize,
    /// The latest few, and those whose ranks were imbalanced.
    pub runs: Vec<RunRecord>,
    pub damaged_rows: usize,
}
