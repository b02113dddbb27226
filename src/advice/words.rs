//! The three things that are said of a cause.

use crate::model::text::{count, duration};
use crate::model::workload::TracedSummary;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Advice {
    /// A clause, short enough to follow a bar.
    pub evidence: String,
    /// A sentence.
    pub summary: String,
    /// One step a line.
    pub fix: String,
}

impl Advice {
    pub fn new(evidence: impl ToString, summary: impl ToString, steps: &[&str]) -> Self {
        Self { evidence: evidence.to_string(), summary: summary.to_string(), fix: steps.join("\n") }
    }

    /// Stalls that eBPF timed are better evidence than any other.
    pub fn traced(mut self, timed: &TracedSummary) -> Self {
        if timed.count > 0 {
            let (stalls, longest) = (count(timed.count as usize, "stall"), duration(timed.longest));
            self.evidence = format!("{stalls}, longest {longest}, in {}", timed.process);
        }
        self
    }
}
