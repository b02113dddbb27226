//! One thing that is wrong with an allocator setting.

use std::collections::BTreeMap;

/// Major and minor.
pub type Version = (u32, u32);
pub type Environment = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    /// The framework refuses it with an error.
    Invalid,
    /// The framework never reads it, or something else overrides it.
    Ignored,
    /// It is read, and has no effect as things stand.
    Inert,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Complaint {
    pub kind: Flaw,
    pub what: String,
    pub fix: String,
}

impl Flaw {
    pub(super) fn complaint(self, what: impl Into<String>, fix: impl Into<String>) -> Complaint {
        Complaint { kind: self, what: what.into(), fix: fix.into() }
    }
}
