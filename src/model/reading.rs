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

super::named_enum! {
    /// A reason for a gap that rules and commands act on.
    Problem {
        DriverNotLoaded = "driver_not_loaded",
        VersionMismatch = "version_mismatch",
        GpusTurnedOff = "gpus_turned_off",
    }
}

impl Problem {
    pub fn reason(self) -> &'static str {
        match self {
            Self::DriverNotLoaded => "the NVIDIA kernel driver is not loaded",
            Self::VersionMismatch => "the NVIDIA library and kernel driver have a version mismatch",
            Self::GpusTurnedOff => "turned off by gpu.enabled",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Gap {
    /// This kernel, driver or GPU does not offer it, which is normal.
    Unsupported(String),
    Failed(String),
    Known(Problem),
    /// No answer came in time.
    Stale,
    /// Released for maintenance.
    Held,
}

pub type Reading<T> = Result<T, Gap>;

impl Gap {
    pub fn state(&self) -> State {
        match self {
            Self::Unsupported(_) | Self::Known(Problem::GpusTurnedOff) => State::Unsupported,
            Self::Failed(_) | Self::Known(_) => State::Failed,
            Self::Stale => State::Stale,
            Self::Held => State::Held,
        }
    }

    pub fn reason(&self) -> &str {
        match self {
            Self::Unsupported(reason) | Self::Failed(reason) => reason,
            Self::Known(problem) => problem.reason(),
            Self::Stale => "no answer in time",
            Self::Held => "released for maintenance",
        }
    }
}
