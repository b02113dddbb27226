//! A snapshot with everything that was concluded from it: all that a scrape may read.

use super::finding::Finding;
use super::setting::Standing;
use super::snapshot::Snapshot;

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub snapshot: Snapshot,
    /// Every source has answered, or timed out, at least once.
    pub ready: bool,
    pub settings: Vec<Standing>,
    /// Worst first.
    pub findings: Vec<Finding>,
}
