//! The answer of `steadyd runs --by`. These field names are public JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::cause::Cause;
use super::time::Wall;

super::named_enum! {
    By {
        User = "user",
        Account = "account",
        Namespace = "namespace",
    }
}

/// The GPU time of one user, account or namespace. All seconds are summed over GPUs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sum {
    /// `None` for the workloads that have no such name, and for processes of no known workload.
    pub name: Option<String>,
    pub workloads: usize,
    pub held_seconds: f64,
    pub busy_seconds: f64,
    /// The part of the busy time that was probably spent waiting for peers.
    pub waiting_seconds: f64,
    pub idle: BTreeMap<Cause, f64>,
    /// Idle or waiting.
    pub wasted_seconds: f64,
    /// The workload that wasted the most.
    pub worst: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sums {
    pub time: Wall,
    pub by: By,
    /// The part of the window for which there are figures.
    pub window_seconds: f64,
    /// The most wasted first.
    pub sums: Vec<Sum>,
    /// How many more there are, each of which wasted less.
    pub unlisted: usize,
}
