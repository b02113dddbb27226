//! What someone wants to know about the past.

use super::time::Wall;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Question {
    /// The window's length.
    pub since: f64,
    /// Its end. With none it ends now, or when the workload did.
    pub until: Option<Wall>,
    pub workload: Option<String>,
    /// In place of all the others.
    pub run: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunQuestion {
    pub window: Question,
    /// Only the runs with a lower number, to go on where a list ended.
    pub before: Option<i64>,
    pub limit: usize,
}

/// Why there is no answer.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// The question names nothing that is known, or too much.
    NotFound(String),
    /// The store cannot be read.
    Unavailable(String),
}

impl Refusal {
    /// How the daemon's words for `Unavailable` begin.
    pub const UNAVAILABLE: &str = "history is not available";

    pub fn unavailable(why: &str) -> Self {
        Self::Unavailable(format!("{}: {why}", Self::UNAVAILABLE))
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::NotFound(text) | Self::Unavailable(text)) = self;
        f.write_str(text)
    }
}

impl std::error::Error for Refusal {}
