//! What the node's settings should be.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::setting::{PERSISTENCE, Setting, THP_DEFRAG, THP_ENABLED};
use super::text::list;

super::named_enum! {
    Profile { Steady = "steady", Strict = "strict", None = "none", }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rule {
    /// Any of these, never none. The first is the one written.
    OneOf(Vec<String>),
    Range {
        min: Option<u64>,
        max: Option<u64>,
    },
}

impl std::fmt::Display for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::OneOf(values) => f.write_str(&list(values, "or")),
            Self::Range { min: Some(min), max: Some(max) } => write!(f, "{min} to {max}"),
            Self::Range { min: None, max: Some(max) } => write!(f, "at most {max}"),
            Self::Range { min, max: None } => write!(f, "at least {}", min.unwrap_or(0)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    /// Until a config has a `[policy]` table, differences are only advice.
    pub chosen: bool,
    pub profile: Profile,
    /// `None` ignores the setting.
    pub overrides: BTreeMap<String, Option<Rule>>,
}

impl Default for Policy {
    fn default() -> Self {
        Self { chosen: false, profile: Profile::Steady, overrides: BTreeMap::new() }
    }
}

impl Policy {
    pub fn rule(&self, setting: &Setting) -> Option<Rule> {
        self.overrides.get(setting.name).cloned().unwrap_or_else(|| self.profile.rule(setting))
    }
}

impl Profile {
    pub fn rule(self, setting: &Setting) -> Option<Rule> {
        let one_of =
            |values: &[&str]| Some(Rule::OneOf(values.iter().map(|v| (*v).into()).collect()));
        match (self, setting.name) {
            (Self::None, _) => None,
            (Self::Steady, THP_DEFRAG) => one_of(&["defer", "never"]),
            (Self::Strict, THP_DEFRAG | THP_ENABLED) => one_of(&["never"]),
            (Self::Strict, "swap") => one_of(&["off"]),
            (_, "kernel.numa_balancing" | "vm.zone_reclaim_mode") => one_of(&["0"]),
            (_, "vm.swappiness") => Some(Rule::Range { min: None, max: Some(10) }),
            (_, PERSISTENCE) => one_of(&["on"]),
            _ => None,
        }
    }
}
