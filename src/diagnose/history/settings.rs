//! Changes of settings, for the log and for `why`.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::setting::{SettingChange, SettingStatus};

#[derive(Default)]
pub struct SettingLog {
    noted: Arc<[SettingStatus]>,
    /// The last that could be read.
    values: BTreeMap<&'static str, String>,
}

impl SettingLog {
    /// Gives the new changes.
    pub fn note(&mut self, statuses: &Arc<[SettingStatus]>) -> Vec<SettingChange> {
        if Arc::ptr_eq(&self.noted, statuses) {
            return Vec::new();
        }
        self.noted = Arc::clone(statuses);
        let changed = |status: &SettingStatus| {
            let (setting, to) = (status.setting, status.value.clone().ok()?);
            let from = self.values.insert(setting.name, to.clone()).filter(|from| *from != to)?;
            Some(SettingChange { setting, from, to })
        };
        statuses.iter().filter_map(changed).collect()
    }
}
