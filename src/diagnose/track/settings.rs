//! The kernel's settings against the policy. They seldom change, so the last judgement is kept.

use std::sync::Arc;

use crate::diagnose::rules;
use crate::model::finding::Finding;
use crate::model::policy::Policy;
use crate::model::setting::{Observed, SettingStatus, Settings};
use crate::model::snapshot::Snapshot;
use crate::model::state::Maintenance;
use crate::policy::drift;

#[derive(Default)]
pub struct SettingStatuses {
    pub statuses: Vec<SettingStatus>,
    pub findings: Vec<Finding>,
    // All that they follow from.
    settings: Arc<Settings>,
    policy: Policy,
    maintenance: Maintenance,
    circumstances: [bool; 2],
}

impl SettingStatuses {
    pub fn update(&mut self, snapshot: &Snapshot) {
        let circumstances =
            [snapshot.node.in_container, rules::settings::only_madvised_regions_stall(snapshot)];
        if Arc::ptr_eq(&self.settings, &snapshot.settings)
            && (&self.policy, &self.maintenance, self.circumstances)
                == (&snapshot.policy, &snapshot.maintenance, circumstances)
        {
            return;
        }
        *self = Self {
            statuses: Vec::new(),
            findings: Vec::new(),
            settings: Arc::clone(&snapshot.settings),
            policy: snapshot.policy.clone(),
            maintenance: snapshot.maintenance.clone(),
            circumstances,
        };
        for observed in &snapshot.settings.observed {
            self.statuses.push(judge(snapshot, observed, true, &mut self.findings));
        }
    }
}

/// A difference from the policy is a drift, and a finding, only if it `counts`.
pub fn judge(
    snapshot: &Snapshot,
    observed: &Observed,
    counts: bool,
    found: &mut Vec<Finding>,
) -> SettingStatus {
    let mut status = drift::status_of(observed, &snapshot.policy);
    status.drifted &= counts;
    if status.drifted {
        rules::settings::find(snapshot, observed, &status, found);
    }
    status
}
