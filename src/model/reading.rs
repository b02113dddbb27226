//! A reading is a value, or the reason there is none. Missing is never zero.

use serde::{Deserialize, Serialize};

super::named_enum! {
    State {
        Ok = "ok",
        Unsupported = "unsupported",
        Failed = "failed",
        Stale = "stale",
        Held = "held",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Gap {
    /// This kernel, driver or GPU does not offer it, which is normal.
    Unsupported(String),
    Failed(String),
    /// No answer came in time.
    Stale,
    /// Released for maintenance.
    Held,
}

pub type Reading<T> = Result<T, Gap>;

impl Gap {
    pub fn state(&self) -> State {
        match self {
            Self::Unsupported(_) => State::Unsupported,
            Self::Failed(_) => State::Failed,
            Self::Stale => State::Stale,
            Self::Held => State::Held,
        }
    }

    pub fn reason(&self) -> &str {
        match self {
            Self::Unsupported(reason) | Self::Failed(reason) => reason,
            Self::Stale => "no answer in time",
            Self::Held => "released for maintenance",
        }
    }
}

/// How one source of readings is doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub name: String,
    pub state: State,
    /// Why the state is not `ok`.
    pub reason: Option<String>,
    /// Time since the source last answered, with a value or with an error.
    pub age_seconds: f64,
}

impl Source {
    pub fn new(name: &str, gap: Option<&Gap>, age_seconds: f64) -> Self {
        Self {
            name: name.to_owned(),
            state: gap.map_or(State::Ok, Gap::state),
            reason: gap.map(|gap| gap.reason().to_owned()),
            age_seconds,
        }
    }
}
