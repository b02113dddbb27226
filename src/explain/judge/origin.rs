//! Where a failure began, how sure that is, and why.

use super::directory::Directory;
use crate::model::explanation::{Certainty, Owner, Whereabouts};

/// The most ranks or nodes that a sentence names.
pub const NAMED: usize = 6;

#[derive(Clone)]
pub struct Origin {
    pub began: Whereabouts,
    pub certainty: Certainty,
    /// Whole sentences, or nothing.
    pub reason: String,
    /// Where the evidence says more than the failure's row.
    pub owner: Option<Owner>,
}

impl Origin {
    pub fn at(began: Whereabouts, certainty: Certainty, reason: impl Into<String>) -> Self {
        Self { began, certainty, reason: reason.into(), owner: None }
    }

    pub fn unseen(reason: impl Into<String>) -> Self {
        Self::at(Whereabouts::default(), Certainty::Likely, reason)
    }

    pub fn at_rank(rank: u32, directory: &Directory, certainty: Certainty, reason: String) -> Self {
        let began =
            Whereabouts { rank: Some(rank), local_rank: None, node: directory.node_of(rank) };
        Self::at(began, certainty, reason)
    }

    pub fn at_node(node: &str, certainty: Certainty, reason: String) -> Self {
        Self::at(
            Whereabouts { node: Some(node.into()), ..Whereabouts::default() },
            certainty,
            reason,
        )
    }

    pub fn add_reason(&mut self, sentence: &str) {
        self.reason = format!("{} {sentence}", self.reason).trim().into();
    }
}
