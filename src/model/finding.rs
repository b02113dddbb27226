//! A finding: something that is wrong, with its evidence and its fix.

use serde::{Deserialize, Serialize};

pub use super::finding_kind::Kind;
use super::subject::Subject;

super::named_enum! {
    Severity {
        Info = "info",
        Warning = "warning",
        /// The node is unfit for training.
        Critical = "critical",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// The name of its kind. Text, because the daemon that sent it may be of another release.
    pub id: String,
    pub severity: Severity,
    pub subject: Subject,
    pub summary: String,
    pub evidence: String,
    /// One step a line: first one that needs no root, where there is one, then one that lasts.
    pub fix: String,
}

impl Finding {
    pub fn new(
        kind: Kind,
        severity: Severity,
        subject: impl Into<Subject>,
        summary: impl ToString,
    ) -> Self {
        Self {
            id: kind.name().into(),
            severity,
            subject: subject.into(),
            summary: summary.to_string(),
            evidence: String::new(),
            fix: String::new(),
        }
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.id == kind.name()
    }

    pub fn evidence(self, evidence: impl ToString) -> Self {
        Self { evidence: evidence.to_string(), ..self }
    }

    /// It is told of even after it is over.
    pub fn is_alarm(&self) -> bool {
        self.severity == Severity::Critical || self.is(Kind::Hang) || self.is(Kind::ProbableHang)
    }

    /// Adds a step to the fix.
    pub fn fix(mut self, step: impl AsRef<str>) -> Self {
        if !self.fix.is_empty() {
            self.fix.push('\n');
        }
        self.fix.push_str(step.as_ref());
        self
    }
}

/// Puts the worst first, keeps one finding for each kind and subject, and drops muted kinds.
pub fn arrange(findings: &mut Vec<Finding>, muted: &[Kind]) {
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    let mut seen = std::collections::HashSet::new();
    findings.retain(|finding| {
        !muted.iter().any(|kind| finding.is(*kind))
            && seen.insert((finding.id.clone(), finding.subject.clone()))
    });
}
