//! The answers of `steadyd runs` and `steadyd compare`. These field names are public JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::cause::Cause;
use super::kept::{EndedBy, Setup, SetupGroup};
use super::time::Wall;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunRow {
    /// As in `r12`.
    pub id: String,
    pub name: Option<String>,
    pub user: Option<String>,
    pub start: Wall,
    /// Both `None` while it runs.
    pub end: Option<Wall>,
    pub ended_by: Option<EndedBy>,
    /// All summed over its GPUs.
    pub held_seconds: f64,
    pub busy_seconds: f64,
    pub idle: BTreeMap<Cause, f64>,
    /// What other GPUs spun while one idled for a cause. It is a part of the busy time.
    pub peer_seconds: BTreeMap<Cause, f64>,
    /// From its start to when it was last seen.
    pub seconds: f64,
    pub workload: String,
    pub title: String,
    #[serde(default)]
    pub account: Option<String>,
    #[serde(default)]
    pub partition: Option<String>,
    #[serde(default)]
    pub job_name: Option<String>,
    #[serde(default)]
    pub namespace: Option<String>,
    pub pid: u32,
    /// Those on this node.
    pub ranks: usize,
    pub gpus: Vec<u32>,
    /// Those that its job was given, and that it never used.
    #[serde(default)]
    pub unused_gpus: Vec<u32>,
    /// With its pauses, and without its first steps.
    pub steps_per_second: Option<f64>,
    pub step_seconds: Option<f64>,
    pub peak_memory_bytes: Option<u64>,
    pub peak_gpu_memory_bytes: Option<u64>,
}

impl RunRow {
    /// Its name in a sentence.
    pub fn label(&self) -> String {
        self.name.as_ref().map_or(self.id.clone(), |name| format!("{name} ({})", self.id))
    }

    pub fn number(&self) -> Option<i64> {
        self.id.strip_prefix('r')?.parse().ok()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunList {
    pub time: Wall,
    /// The latest first.
    pub runs: Vec<RunRow>,
    /// In the window, listed or not.
    pub total: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunDetail {
    #[serde(flatten)]
    pub row: RunRow,
    pub setup: Setup,
}

/// How a run ended, in words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    /// What `why --run` takes for it.
    pub run: String,
    pub name: Option<String>,
    pub workload: String,
    pub pid: u32,
    pub time: Wall,
    pub ended_by: EndedBy,
    /// A sentence with no full stop.
    pub summary: String,
    /// One step a line.
    pub fix: String,
}

super::named_enum! {
    /// Of the second run's steps, against the first's.
    Verdict {
        Faster = "faster",
        Slower = "slower",
        WithinNoise = "within_noise",
        NotComparable = "not_comparable",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub time: Wall,
    pub a: RunRow,
    pub b: RunRow,
    pub verdict: Verdict,
    /// Why step rates cannot be compared.
    pub reason: Option<String>,
    /// The second's step rate over the first's, wherever both have one.
    pub speed_ratio: Option<f64>,
    /// The least relative difference in step rate that is not noise.
    pub noise: Option<f64>,
    /// Of their GPU time.
    pub busy: Option<Change>,
    /// Whether `causes` are shares of GPU time, or for want of any, of the ranks' own time.
    pub of_gpu_time: bool,
    /// A run has too few samples to show the noise of those shares.
    pub is_too_short: bool,
    /// The largest change first.
    pub causes: Vec<CauseChange>,
    pub differences: Vec<Difference>,
    /// The groups of settings that were not seen for one run or both.
    pub not_compared: Vec<SetupGroup>,
    /// What makes one of them a poor sample, a sentence each.
    pub caveats: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub a: f64,
    pub b: f64,
    /// Also where a run is too short to show its noise.
    pub within_noise: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CauseChange {
    pub cause: Cause,
    #[serde(flatten)]
    pub change: Change,
    /// The seconds that it took of each step, in the first run and in the second. Where steps can be
    /// compared, this decides what is noise: a share also grows when only the rest shrinks.
    pub per_step: Option<[f64; 2]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub group: SetupGroup,
    pub name: String,
    /// `None` for a variable that was not set.
    pub a: Option<String>,
    pub b: Option<String>,
}
