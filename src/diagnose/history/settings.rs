//! Changes of settings, for the log and for `why`.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::diagnose::series::push_within;
use crate::model::setting::{SettingChange, SettingStatus};
use crate::model::time::Monotonic;

const MOST_CHANGES: usize = 256;

#[derive(Default)]
pub struct SettingLog {
    noted: Arc<[SettingStatus]>,
    /// The last that could be read.
    values: BTreeMap<&'static str, String>,
    pub changes: VecDeque<(Monotonic, SettingChange)>,
}

impl SettingLog {
    /// Gives the new changes.
    pub fn note(&mut self, now: Monotonic, statuses: &Arc<[SettingStatus]>) -> Vec<SettingChange> {
        if Arc::ptr_eq(&self.noted, statuses) {
            return Vec::new();
        }
        self.noted = Arc::clone(statuses);
        let changed = |status: &SettingStatus| {
            let (setting, to) = (status.setting, status.value.clone().ok()?);
            let from = self.values.insert(setting.name, to.clone()).filter(|from| *from != to)?;
            Some(SettingChange { setting, from, to })
        };
        let changes: Vec<_> = statuses.iter().filter_map(changed).collect();
        for change in &changes {
            push_within(&mut self.changes, (now, change.clone()), MOST_CHANGES);
        }
        changes
    }
}
