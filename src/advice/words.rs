//! The three things that are said of a cause.

use crate::model::circumstances::Waiter;
use crate::model::look::Role;
use crate::model::text::{count, duration};
use crate::model::tick::TracedSummary;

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

/// The tasks that stalled, with a verb: "loader workers wait", "the trainer waits".
pub fn who(waiter: Option<&Waiter>, verb: &str) -> String {
    match waiter.map(|waiter| waiter.role) {
        None => format!("tasks {verb}"),
        Some(Role::Main | Role::Autograd) => format!("the trainer {verb}s"),
        Some(Role::Loader) => format!("loader workers {verb}"),
        Some(Role::Forked | Role::Program) => {
            format!("the trainer's child processes {verb}")
        }
        Some(Role::Thread) => format!("the trainer's threads {verb}"),
    }
}
