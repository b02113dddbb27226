//! All that a rule may look at.

use crate::diagnose::account::gpu_time::GpuAccounts;
use crate::diagnose::history::incidents::Incidents;
use crate::diagnose::history::totals::Summary;
use crate::diagnose::track::training::ranks::Ranks;
use crate::model::rules::Rules;
use crate::model::setting::SettingStatus;
use crate::model::snapshot::Snapshot;
use crate::model::training::RankReport;

pub struct View<'a> {
    pub rules: &'a Rules,
    pub snapshot: &'a Snapshot,
    pub settings: &'a [SettingStatus],
    /// Bytes a second.
    pub swap_in_rate: Option<f64>,
    pub ranks: &'a [RankReport],
    /// The same ranks, with what is remembered of their steps and pools.
    pub tracked_ranks: &'a Ranks,
    pub gpu_accounts: &'a GpuAccounts,
    pub incidents: &'a Incidents,
    pub last_minute: &'a Summary,
    pub last_five_minutes: &'a Summary,
}
