//! Settings against the policy, the enforcer's record, and findings.

use crate::model::report::Report;
use crate::model::setting::{Home, SettingStatus};
use crate::model::source::SourceId;
use crate::model::state::{EnforcerStatus, SettingRecord};
use crate::render::metric::{Metric, Scope, at_most_one, counter, gauge};

at_most_one! { EnforcerStatus: |snapshot| snapshot.maintenance.enforcer; }

impl Scope for SettingStatus {
    const LABELS: &'static [&'static str] = &["setting"];

    fn each(report: &Report, visit: &mut dyn FnMut(&[&str], &Self)) {
        let readable = report.settings.iter().filter(|status| status.value.is_ok());
        readable.for_each(|status| visit(&[status.setting.name], status));
    }
}

impl Scope for SettingRecord {
    const LABELS: &'static [&'static str] = &["setting"];

    /// Every setting that could be reverted starts at 0, so that the first revert is an increase.
    fn each(report: &Report, visit: &mut dyn FnMut(&[&str], &Self)) {
        let snapshot = &report.snapshot;
        if snapshot.source(SourceId::State).is_none_or(|source| source.reason.is_some()) {
            return;
        }
        for SettingStatus { setting, value, wanted, .. } in report.settings.iter() {
            let status = snapshot.maintenance.enforcer.as_ref();
            match status.and_then(|status| status.settings.get(setting.name)) {
                Some(record) => visit(&[setting.name], record),
                None if wanted.is_some() && value.is_ok() && setting.home != Home::Gpu => {
                    visit(&[setting.name], &Self::default());
                }
                None => {}
            }
        }
    }
}

#[rustfmt::skip]
pub fn metrics() -> Vec<Metric> {
    vec![
        gauge("policy_chosen", "1 if the config has a [policy] table. Until then drift is only advice.")
            .of(|report: &Report| report.rules.policy.chosen),
        gauge("policy_info", "Always 1. The label is the profile in force.")
            .by(&["profile"], |report: &Report, out| out.add(&[report.rules.policy.profile.name()], 1)),
        gauge("setting_info", "Always 1, for each setting that this kernel has. `wanted` is empty where the policy has no rule.")
            .by(&["value", "wanted"], |status: &SettingStatus, out| {
                out.add(&[status.value.as_deref().unwrap_or(""), status.wanted.as_deref().unwrap_or("")], 1);
            }),
        gauge("setting_drifted", "1 if a setting differs from its rule. Alert only where steadyd_policy_chosen is 1.")
            .of(|status: &SettingStatus| status.wanted.as_ref().map(|_| status.is_drifted())),
        counter("setting_reverts_total", "Times the enforcer reverted a setting.")
            .of(|record: &SettingRecord| record.reverts),
        counter("setting_revert_failures_total", "Times it tried and could not.")
            .of(|record: &SettingRecord| record.failures),
        gauge("setting_contested", "1 while the enforcer has stopped reverting a setting that keeps changing.")
            .of(|record: &SettingRecord| record.contested),
        gauge("enforcer_heartbeat_timestamp_seconds", "When a resident enforcer last reported, in Unix time. It does so every 5 s.")
            .of(|status: &EnforcerStatus| status.heartbeat),
        gauge("enforcer_paused", "1 from a rollback until `steadyd resume` or a reboot.")
            .of(|report: &Report| report.snapshot.maintenance.paused),
        gauge("held", "1 while the node is held for maintenance.")
            .of(|report: &Report| report.snapshot.maintenance.held_until.is_some()),
        gauge("finding", "Always 1, for each current finding. `steadyd check` gives its evidence and fix.")
            .by(&["id", "severity", "subject"], |report: &Report, out| for finding in &report.findings {
                out.add(&[&finding.id, finding.severity.name(), &finding.subject.to_string()], 1);
            }),
    ]
}
