//! Each setting beside the policy. Settings seldom change, so the last comparison is kept.

use std::sync::Arc;

use super::persistence::Persistence;
use crate::model::policy::Policy;
use crate::model::setting::{PERSISTENCE, Setting, SettingStatus, Settings};
use crate::model::snapshot::Snapshot;
use crate::policy::drift::status_of;

#[derive(Default)]
pub struct SettingTracker {
    /// The kernel's, and last the GPUs' persistence mode.
    pub statuses: Arc<[SettingStatus]>,
    persistence: Persistence,
    compared: (Arc<Settings>, Policy),
}

impl SettingTracker {
    pub fn advance(&mut self, snapshot: &Snapshot, policy: &Policy) {
        let persistence = Setting::named(PERSISTENCE).map(|setting| {
            let (observed, counts) = self.persistence.observe(setting, snapshot);
            let mut status = status_of(&observed, policy);
            if !counts {
                status.corrections.clear();
            }
            status
        });
        let (old_settings, old_policy) = &self.compared;
        if Arc::ptr_eq(old_settings, &snapshot.settings)
            && old_policy == policy
            && self.statuses.last() == persistence.as_ref()
        {
            return;
        }
        self.compared = (Arc::clone(&snapshot.settings), policy.clone());
        let kernel = snapshot.settings.observed.iter().map(|observed| status_of(observed, policy));
        self.statuses = kernel.chain(persistence).collect();
    }
}
