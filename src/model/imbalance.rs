//! How the ranks of a run differ in the time that their own work takes.

use serde::{Deserialize, Serialize};

use super::time::Monotonic;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RankName {
    /// `None` where neither its environment nor its reporter tells.
    pub rank: Option<u32>,
    pub pid: u32,
    pub gpu: Option<u32>,
}

impl std::fmt::Display for RankName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let pid = self.pid;
        match (self.rank, self.gpu) {
            (Some(rank), Some(gpu)) => write!(f, "rank {rank} (pid {pid}, GPU {gpu})"),
            (Some(rank), None) => write!(f, "rank {rank} (pid {pid})"),
            (None, Some(gpu)) => write!(f, "the rank on GPU {gpu} (pid {pid})"),
            (None, None) => write!(f, "the rank with pid {pid}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Imbalance<R = RankName> {
    pub slowest: Slowest<R>,
    /// The slowest's time over the others'.
    pub factor: f64,
    /// The share of the time for which the others wait because of it.
    pub wait_share: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Slowest<R> {
    /// Only this one is a culprit. The others are uneven work.
    Rank(R),
    /// Several that are alike, or a pipeline's stage.
    Group(Vec<R>),
    /// It is another one from step to step.
    Changing {
        /// One that is slower on average than chance would make it.
        ahead: Option<R>,
    },
}

/// A time for which a run's ranks were imbalanced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spell {
    pub imbalance: Imbalance,
    pub start: Monotonic,
    pub end: Monotonic,
}
