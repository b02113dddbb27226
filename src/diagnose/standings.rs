//! The kernel's settings against the policy. They seldom change, so the last judgement is kept.

use std::sync::Arc;

use super::{drift, findings};
use crate::model::finding::Finding;
use crate::model::policy::Policy;
use crate::model::setting::{Settings, Standing};
use crate::model::snapshot::Snapshot;
use crate::model::state::Maintenance;

#[derive(Default)]
pub struct Standings {
    pub standings: Vec<Standing>,
    pub findings: Vec<Finding>,
    // All that they follow from.
    settings: Arc<Settings>,
    policy: Policy,
    maintenance: Maintenance,
    circumstances: [bool; 2],
}

impl Standings {
    pub fn update(&mut self, snapshot: &Snapshot) {
        let circumstances =
            [snapshot.node.in_container, findings::settings::only_madvised_regions_stall(snapshot)];
        if Arc::ptr_eq(&self.settings, &snapshot.settings)
            && (&self.policy, &self.maintenance, self.circumstances)
                == (&snapshot.policy, &snapshot.maintenance, circumstances)
        {
            return;
        }
        *self = Self {
            standings: Vec::new(),
            findings: Vec::new(),
            settings: Arc::clone(&snapshot.settings),
            policy: snapshot.policy.clone(),
            maintenance: snapshot.maintenance.clone(),
            circumstances,
        };
        for observed in &snapshot.settings.observed {
            let standing = drift::standing(observed, &snapshot.policy);
            if standing.drifted {
                findings::settings::find(snapshot, observed, &standing, &mut self.findings);
            }
            self.standings.push(standing);
        }
    }
}
