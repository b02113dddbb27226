//! A mistake in the configuration, and where it was made.

#[derive(Debug, thiserror::Error)]
#[error("{origin}: {problem}")]
pub struct ConfigError {
    /// A file and line, a variable or a flag.
    origin: String,
    problem: String,
}

impl ConfigError {
    pub(super) fn new(origin: impl ToString, problem: impl ToString) -> Self {
        Self { origin: origin.to_string(), problem: problem.to_string() }
    }
}
