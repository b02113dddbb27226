//! The two files that root leaves in the state directory for anyone to read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::time::Wall;

pub const HOLD_FILE: &str = "hold.json";
pub const STATUS_FILE: &str = "status.json";
pub const FORMAT_VERSION: u32 = 1;

/// What `hold`, `rollback` and `resume` have asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Orders {
    pub hold_until: Option<Wall>,
    /// The same moment as a boot id and that boot's uptime, which setting the clock does not move.
    pub hold_until_uptime: Option<(String, f64)>,
    /// The boot in which a rollback paused reverting.
    pub paused_in_boot: Option<String>,
    /// Counts up, so that a running enforcer notices each `resume`.
    pub resumes: u64,
}

impl Orders {
    pub fn held_until(&self, wall: Wall) -> Option<Wall> {
        self.hold_until.filter(|until| wall < *until)
    }

    pub fn is_paused(&self, boot_id: &str) -> bool {
        self.paused_in_boot.as_deref() == Some(boot_id)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EnforcerStatus {
    /// Only a resident enforcer has one.
    pub heartbeat: Option<Wall>,
    pub boot_id: String,
    pub settings: BTreeMap<String, SettingRecord>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SettingRecord {
    pub reverts: u64,
    pub failures: u64,
    pub contested: bool,
    /// Why the last revert failed, until one succeeds.
    pub error: Option<String>,
}

/// Either file, as stored.
#[derive(Serialize, Deserialize)]
pub struct Versioned<T> {
    pub version: u32,
    #[serde(flatten)]
    pub content: T,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Maintenance {
    pub held_until: Option<Wall>,
    pub paused: bool,
    pub enforcer: Option<EnforcerStatus>,
}
