//! The answer of `steadyd why --nodes`. These field names are public JSON.

use std::collections::BTreeMap;

use serde::Serialize;

use super::answer::{Culprit, Share};
use super::cause::Cause;
use super::finding::Finding;
use super::part::Parts;
use super::time::Wall;

/// The most nodes that one command asks.
pub const MOST_NODES: usize = 4096;

/// What came of asking one node.
#[derive(Clone, Debug)]
pub struct Heard {
    /// As it was given.
    pub node: String,
    pub reply: Result<Parts, String>,
    /// By how long it came before most replies. Its ages are short by that much.
    pub lead: f64,
}

super::named_enum! {
    FleetVerdict {
        /// No node that answered has such a run.
        NoRun = "no_run",
        /// No node was seen to hold the others up.
        Even = "even",
        SlowNode = "slow_node",
        Hung = "hung",
        Fabric = "fabric",
        /// They wait while one saves a checkpoint or compiles.
        Phase = "phase",
        /// They wait, or do less than they did, and nothing shows why.
        Unknown = "unknown",
    }
}

super::named_enum! {
    FabricTrouble {
        Errors = "port_errors",
        Losses = "packet_loss",
        Congestion = "congestion",
        Tcp = "tcp",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FabricSign {
    pub kind: FabricTrouble,
    pub node: String,
    pub port: Option<String>,
    pub evidence: String,
}

/// One node's part in the run. The shares are of the time that it held its GPUs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NodeRow {
    pub node: String,
    pub workload: String,
    pub hardware: String,
    pub ranks: usize,
    pub busy_ratio: Option<f64>,
    /// Of its rank that waits least, by the measure that the verdict rests on.
    pub wait_ratio: Option<f64>,
    pub most_lost_to: Option<(Cause, f64)>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NodeFinding {
    pub node: String,
    #[serde(flatten)]
    pub finding: Finding,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FleetAnswer {
    pub time: Wall,
    pub since_seconds: f64,
    /// The longest that any node has figures for.
    pub window_seconds: f64,
    /// Its name in a sentence.
    pub run: Option<String>,
    pub verdict: FleetVerdict,
    pub headline: String,
    pub evidence: String,
    /// One step a line.
    pub fix: String,
    pub culprit: Option<Culprit>,
    pub fabric: Vec<FabricSign>,
    /// Those that answered, and those that did not, as they were given.
    pub nodes: Vec<String>,
    pub unreachable: Vec<String>,
    /// Why each of those did not.
    pub errors: BTreeMap<String, String>,
    /// The one that waits least first.
    pub parts: Vec<NodeRow>,
    /// All summed over the run's GPUs.
    pub held_seconds: f64,
    pub busy_seconds: f64,
    pub waiting_seconds: f64,
    pub idle: Vec<Share>,
    /// The critical ones of every node, and the culprit's warnings.
    pub findings: Vec<NodeFinding>,
    /// What was not compared or could not be seen, a sentence each.
    pub notes: Vec<String>,
}
