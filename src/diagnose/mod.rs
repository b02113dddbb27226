//! Conclusions from readings. Nothing here does I/O, reads a clock, takes a lock or logs.

mod account;
mod answer;
mod history;
pub(crate) mod rules;
#[cfg(test)]
pub(crate) mod testing;
pub mod track;

use self::account::Accounts;
use self::history::chronicle::Chronicle;
use self::history::seconds::Summary;
use self::rules::View;
use self::rules::streaks::Streaks;
use self::track::persistence::Persistence;
use self::track::settings::SettingStatuses;
use crate::model::answer::{Answer, Timeline};
use crate::model::finding::{self, Finding};
use crate::model::recent::RecentRate;
use crate::model::report::Report;
use crate::model::setting::{PERSISTENCE, Setting, SettingStatus};
use crate::model::snapshot::Snapshot;
use crate::model::time::Monotonic;
use crate::model::training::RankReport;

/// Turns each snapshot into a report, remembering what the rules need of earlier ones.
#[derive(Default)]
pub struct Diagnoser {
    accounts: Accounts,
    chronicle: Chronicle,
    streaks: Streaks,
    persistence: Persistence,
    kernel_settings: SettingStatuses,
    swap_in: RecentRate,
    /// The last five minutes, and when they are next summed.
    five_minutes: (Summary, Monotonic),
}

impl Diagnoser {
    pub fn report(&mut self, mut snapshot: Snapshot, ready: bool) -> Report {
        let (ticks, messages) =
            (std::mem::take(&mut snapshot.new_ticks), std::mem::take(&mut snapshot.inbox.messages));
        self.accounts.ranks.advance(&snapshot, messages);
        let ranks = self.accounts.ranks.reports(&snapshot);
        self.accounts.advance(&snapshot, &ticks, &ranks);

        let mut found = Vec::new();
        rules::gpu_health::find(&snapshot, &mut found);
        self.find_lost_time(&snapshot, &ranks, &mut found);
        let swapped_in =
            snapshot.tick.host.vmstat.as_ref().ok().and_then(|vmstat| vmstat.swap_in_bytes);
        let swap_in_rate =
            self.swap_in.update(snapshot.at.monotonic, swapped_in.map(|bytes| bytes as f64));
        rules::memory::find(&snapshot, swap_in_rate, &mut found);
        let settings = self.settings(&snapshot, &mut found);
        rules::sources::find(&snapshot, ready, &mut found);
        found.extend(rules::settings::maintenance(&snapshot));
        finding::arrange(&mut found, &snapshot.muted);

        let (workloads, overflow) = self.accounts.workloads.reports(&snapshot);
        let at = snapshot.at;
        let report = Report {
            snapshot,
            ready,
            settings,
            findings: found,
            stalls: self.accounts.stalls.totals.clone(),
            workloads,
            overflow,
            gpu_time: self
                .accounts
                .gpus
                .0
                .iter()
                .map(|(uuid, account)| (uuid.clone(), account.time.clone()))
                .collect(),
            ranks,
            closed_incidents: self
                .accounts
                .incidents
                .take_closed()
                .iter()
                .map(|record| record.show(at, false))
                .collect(),
        };
        self.chronicle.note(&report);
        report
    }

    /// An error says that the workload is not known.
    pub fn why(
        &self,
        latest: &Report,
        since: f64,
        workload: Option<&str>,
    ) -> Result<Answer, String> {
        let only = workload.map(|name| self.chronicle.find(name)).transpose()?;
        Ok(answer::answer(&self.accounts, &self.chronicle, latest, since, only))
    }

    pub fn timeline(
        &self,
        latest: &Report,
        since: f64,
        workload: Option<&str>,
    ) -> Result<Timeline, String> {
        let only = workload.map(|name| self.chronicle.find(name)).transpose()?;
        let at = latest.snapshot.at;
        Ok(self.accounts.history.timeline(at, since, only.map(|id| &**id)))
    }

    fn find_lost_time(
        &mut self,
        snapshot: &Snapshot,
        ranks: &[RankReport],
        found: &mut Vec<Finding>,
    ) {
        let now = snapshot.at.monotonic;
        self.streaks.advance(now);
        if snapshot.gpus.devices.is_empty() && snapshot.tick.workloads.is_empty() {
            return;
        }
        let history = &self.accounts.history;
        let last_minute = &history.summary(now - 60.0, now);
        // A long sum is costly, and a few more seconds hardly change it unless time is being lost.
        let losing = last_minute.all().any(|totals| totals.outside_phases.total() >= 0.5);
        if losing || now >= self.five_minutes.1 {
            let good_for = history.depth(now).min(300.0) / 30.0;
            self.five_minutes = (history.summary(now - 300.0, now), now + good_for);
        }
        let last_five_minutes = &self.five_minutes.0;
        let view =
            View { snapshot, accounts: &self.accounts, ranks, last_minute, last_five_minutes };
        rules::progress::find(&view, &mut self.streaks, found);
        rules::lost_time::find(&view, found);
        rules::gpu_use::find(&view, &mut self.streaks, found);
        rules::placement::find(&view, found);
        rules::allocator::find(&view, found);
    }

    fn settings(&mut self, snapshot: &Snapshot, found: &mut Vec<Finding>) -> Vec<SettingStatus> {
        self.kernel_settings.update(snapshot);
        found.extend_from_slice(&self.kernel_settings.findings);
        let persistence = Setting::named(PERSISTENCE).map(|setting| {
            let (observed, counts) = self.persistence.observe(setting, snapshot);
            track::settings::judge(snapshot, &observed, counts, found)
        });
        self.kernel_settings.statuses.iter().cloned().chain(persistence).collect()
    }
}

/// The upper middle value.
fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    let middle = values.len() / 2;
    (!values.is_empty()).then(|| *values.select_nth_unstable_by(middle, f64::total_cmp).1)
}
