//! What comparing the nodes came to, in words.

use super::timeline::{Stretch, Timeline};
use crate::model::answer::Culprit;
use crate::model::fleet::{FabricSign, FleetVerdict};
use crate::model::text::{count, duration, list_some};

const MOST_NAMED: usize = 4;

pub struct Conclusion {
    pub verdict: FleetVerdict,
    /// Whole sentences.
    pub headline: String,
    pub evidence: String,
    pub fix: String,
    pub culprit: Option<Culprit>,
    pub fabric: Vec<FabricSign>,
    /// By member: the share of the time that it waited.
    pub waits: Vec<(usize, f64)>,
}

impl Conclusion {
    pub fn new(verdict: FleetVerdict, headline: String) -> Self {
        let (evidence, fix, culprit, fabric, waits) = Default::default();
        Self { verdict, headline, evidence, fix, culprit, fabric, waits }
    }
}

pub fn name_some<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    list_some(names, MOST_NAMED)
}

/// "the other node", "the 3 other nodes", or where those are not all, "2 nodes".
pub fn the_others(number: usize, all: usize) -> String {
    match number {
        _ if number + 1 < all => count(number, "node"),
        1 => "the other node".into(),
        _ => format!("the {}", count(number, "other node")),
    }
}

/// Starts a sentence: "In the last 4 min", or "For 40 s, until 3 min ago".
pub fn during(timeline: &Timeline<'_>, stretch: Stretch) -> String {
    let (length, age) = (duration(timeline.seconds(stretch)), timeline.knots[stretch.near]);
    match age < 1.0 {
        true => format!("In the last {length}"),
        false => format!("For {length}, until {} ago", duration(age)),
    }
}
