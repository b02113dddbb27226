//! The enforcer's error.

use crate::model::failure::Failure;
use crate::model::reading::Gap;

/// What went wrong, what state the node is in, and what to do.
#[derive(Clone, Debug, PartialEq)]
pub struct EnforceError {
    pub message: String,
    pub help: Option<String>,
    /// The write went through, and was undone before it could be read back.
    pub(super) overwritten: bool,
}

impl EnforceError {
    pub(super) fn new(message: impl ToString) -> Self {
        Self { message: message.to_string(), help: None, overwritten: false }
    }

    pub(super) fn overwritten() -> Self {
        Self { overwritten: true, ..Self::new("the value did not hold when it was read back") }
    }

    pub(super) fn help(self, help: impl ToString) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    pub(super) fn within(self, before: &str, after: &str) -> Self {
        Self { message: format!("{before}{}{after}", self.message), ..self }
    }
}

impl From<Gap> for EnforceError {
    fn from(gap: Gap) -> Self {
        Self::new(gap.reason())
    }
}

impl From<EnforceError> for Failure {
    fn from(error: EnforceError) -> Self {
        Self { message: error.message, help: error.help }
    }
}
