//! The only code that writes a setting. The original is on disk before any write.

mod contest;
pub mod journal;
pub mod orders;
mod pass;
mod revert;
mod rollback;
mod store;
mod swap;
mod write;

pub use pass::{Enforcer, Event, Mode};
pub use rollback::{Undo, rollback};

/// What went wrong, what state the node is in, and what to do.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub message: String,
    pub help: Option<String>,
    /// The write went through, and was undone before it could be read back.
    overwritten: bool,
}

impl Problem {
    fn new(message: impl ToString) -> Self {
        Self { message: message.to_string(), help: None, overwritten: false }
    }

    fn overwritten() -> Self {
        Self { overwritten: true, ..Self::new("the value did not hold when it was read back") }
    }

    fn help(self, help: impl ToString) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    fn within(self, before: &str, after: &str) -> Self {
        Self { message: format!("{before}{}{after}", self.message), ..self }
    }
}

impl From<crate::model::reading::Gap> for Problem {
    fn from(gap: crate::model::reading::Gap) -> Self {
        Self::new(gap.reason())
    }
}

/// Marks a place where the process could be killed. Tests crash at each in turn.
#[cfg(not(test))]
fn crash_point() {}
#[cfg(test)]
use tests::crash_point;

#[cfg(test)]
mod tests;
