//! What happened when: an hour of seconds, a day of incidents, workloads and changed settings.

pub mod balance;
mod imbalance;
pub mod incidents;
mod owners;
pub mod runs;
pub mod seconds;
mod settings;
pub mod sheets;
mod slow_steps;
mod standing;
pub mod totals;
mod traffic;
mod trail;
pub mod work;
pub mod workloads;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::incidents::Incidents;
use self::runs::RunLog;
use self::seconds::SecondLog;
use self::settings::SettingLog;
use self::slow_steps::{Measured, SlowSteps};
use self::totals::Summary;
use self::traffic::TrafficLog;
use self::work::WorkLog;
use self::workloads::WorkloadLog;
use super::account::interval::{Impact, Interval};
use super::track::Tracker;
use super::track::training::ranks::Ranks;
use crate::model::circumstances::Circumstances;
use crate::model::kept::IncidentRecord;
use crate::model::setting::SettingChange;
use crate::model::snapshot::Snapshot;
use crate::model::time::Monotonic;
use crate::model::training::RankReport;
use crate::model::work::Standing;
use crate::model::workload::WorkloadId;

/// They are means over several times as long, so they need not be new at every frame.
const STANDINGS_SECONDS: f64 = 3.9;

#[derive(Default)]
pub struct History {
    pub started: Option<Monotonic>,
    pub seconds: SecondLog,
    pub incidents: Incidents,
    pub workloads: WorkloadLog,
    pub runs: RunLog,
    pub work: WorkLog,
    pub traffic: TrafficLog,
    pub standings: Arc<BTreeMap<WorkloadId, Standing>>,
    standings_due: Monotonic,
    settings: SettingLog,
    pub last_minute: Summary,
    pub last_five_minutes: Summary,
    five_minutes_due: Monotonic,
    slow_steps: SlowSteps,
}

/// What one frame has added.
pub struct News {
    /// With their slow steps and phases so far.
    pub ranks: Vec<RankReport>,
    pub closed_incidents: Vec<IncidentRecord>,
    pub setting_changes: Vec<SettingChange>,
}

impl History {
    pub fn advance(
        &mut self,
        snapshot: &Snapshot,
        tracker: &Tracker,
        interval: Option<&Interval>,
    ) -> News {
        let now = snapshot.at.monotonic;
        self.started.get_or_insert(now);
        self.slow_steps.queue(&tracker.ranks);
        let ranks = self.rank_reports(snapshot, &tracker.ranks);
        self.workloads.note(snapshot, &ranks);
        self.runs.note(snapshot, &tracker.ranks);
        if let Some(interval) = interval {
            let circumstances = |impact: &Impact| {
                let mut runs = snapshot.runs.iter();
                let run = runs.find(|run| {
                    Some(&run.workload.id) == impact.workload.as_ref() && run.id() == impact.run
                });
                Circumstances::of(snapshot, run.map(|run| &run.workload), &ranks)
            };
            let window = interval.seconds;
            if window > 0.0 {
                self.seconds.record(now, interval);
                self.work.record(snapshot, &tracker.ranks, interval);
            }
            interval.amendments.iter().for_each(|amendment| self.seconds.amend(now, amendment));
            self.incidents.advance(now, window, &interval.impacts, circumstances);
            let measured = Measured { snapshot, reports: &ranks, seconds: &self.seconds, window };
            self.slow_steps.judge(&tracker.ranks, &measured, &mut self.incidents);
        }
        self.traffic.record(snapshot);
        if now >= self.standings_due {
            self.standings = Arc::new(standing::of_all(&self.work, snapshot));
            self.standings_due = now + STANDINGS_SECONDS;
        }
        // Only the rules about GPUs and workloads read the sums.
        if !snapshot.gpus.devices.is_empty() || !snapshot.tick.workloads.is_empty() {
            self.sum_up(now);
        }
        News {
            ranks,
            closed_incidents: self.incidents.take_closed(),
            setting_changes: self.settings.note(tracker.settings()),
        }
    }

    fn rank_reports(&self, snapshot: &Snapshot, ranks: &Ranks) -> Vec<RankReport> {
        let report = |rank| {
            let (slow_steps, phase_seconds) = self.slow_steps.totals(rank);
            Some(RankReport { slow_steps, phase_seconds, ..rank.report(snapshot)? })
        };
        ranks.iter().filter_map(report).collect()
    }

    fn sum_up(&mut self, now: Monotonic) {
        self.last_minute = self.seconds.summary(now - 60.0, now);
        // A long sum is costly, and a few more seconds hardly change it unless time is being lost.
        let losing = self.last_minute.all().any(|totals| totals.outside_phases.total() >= 0.5);
        if losing || now >= self.five_minutes_due {
            // The rules ask only about runs that go on, and a node may start a job every second.
            let is_recent =
                |id: &WorkloadId| self.workloads.0.get(id).is_none_or(|it| now - it.last <= 60.0);
            self.last_five_minutes = self.seconds.summary_of(now - 300.0, now, is_recent);
            self.five_minutes_due = now + self.seconds.depth(now).min(300.0) / 30.0;
        }
    }
}
