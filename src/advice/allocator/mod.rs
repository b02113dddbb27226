//! Allocator settings in a job's environment that do not do what their author thinks.

mod keys;
mod paddle;
#[cfg(test)]
mod tests;
mod torch;

use std::collections::BTreeMap;

pub use self::torch::fragmentation_fix;

/// Major and minor.
type Version = (u32, u32);
type Environment = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// The framework refuses it with an error.
    Invalid,
    /// The framework never reads it, or something else overrides it.
    Ignored,
    /// It is read, and has no effect as things stand.
    Inert,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Complaint {
    pub kind: Kind,
    pub what: String,
    pub fix: String,
}

impl Kind {
    fn complaint(self, what: impl Into<String>, fix: impl Into<String>) -> Complaint {
        Complaint { kind: self, what: what.into(), fix: fix.into() }
    }
}

/// The most complaints about one environment.
const MOST: usize = 8;

/// The complaints about `framework`, "torch" or "paddle", the worst first. With no `version`, only
/// of what is wrong in every version. `has_memory_fraction` is whether the job's code has set one.
pub fn complaints(
    framework: &str,
    version: Option<Version>,
    environment: &Environment,
    has_memory_fraction: Option<bool>,
) -> Vec<Complaint> {
    let mut found = match framework {
        "torch" => torch::complaints(version, environment, has_memory_fraction),
        "paddle" => paddle::complaints(environment),
        _ => Vec::new(),
    };
    found.sort_by_key(|complaint| complaint.kind);
    found.dedup();
    found.truncate(MOST);
    found
}
