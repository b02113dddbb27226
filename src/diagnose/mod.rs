//! Conclusions from frames. Nothing here does I/O, reads a clock, takes a lock or logs, so the same
//! frames always give the same answers.
//!
//! A frame goes one way: through `track`, `account`, `history`, `rules` and `chronicle`, to `answer`.

mod account;
mod answer;
mod chronicle;
pub mod fleet;
mod history;
mod questions;
mod rules;
mod series;
mod track;

use std::sync::Arc;

use self::account::Accounts;
pub use self::answer::compare::compare;
use self::answer::incidents;
pub use self::answer::material::Recalled;
pub use self::answer::period::Period;
use self::chronicle::Chronicle;
pub use self::chronicle::Unsaved;
use self::history::History;
pub use self::questions::Answerer;
use self::rules::streaks::Streaks;
use self::rules::view::View;
use self::track::Tracker;
use crate::model::answer::Answer;
use crate::model::frame::Frame;
use crate::model::kept::KeptRun;
use crate::model::question::Question;
use crate::model::report::Report;
use crate::model::rules::Rules;
use crate::model::snapshot::Snapshot;
use crate::model::stored::{Batch, Extent};
use crate::model::time::{Moment, Monotonic};

#[derive(Default)]
pub struct Diagnoser {
    tracker: Tracker,
    accounts: Accounts,
    history: History,
    streaks: Streaks,
    chronicle: Chronicle,
    latest: Arc<Report>,
}

impl Diagnoser {
    /// One that keeps figures for longer than the daemon's hour.
    pub fn remembering(seconds: f64) -> Self {
        let mut diagnoser = Self::default();
        diagnoser.history.seconds.kept_for = Some(seconds);
        diagnoser
    }

    /// One that has seen nothing, and knows only what time it is.
    pub fn at(at: Moment) -> Self {
        let snapshot = Snapshot { at, ..Snapshot::default() };
        Self { latest: Arc::new(Report { snapshot, ..Report::default() }), ..Self::default() }
    }

    pub fn latest(&self) -> &Report {
        &self.latest
    }

    pub fn step(&mut self, frame: &Frame, rules: &Rules) -> Arc<Report> {
        let Self { tracker, accounts, history, streaks, chronicle, .. } = self;
        let now = frame.at.monotonic;
        let snapshot = tracker.advance(frame, rules);
        let interval = accounts.advance(frame, &snapshot, &tracker.ranks, &rules.limits);
        let news = history.advance(&snapshot, tracker, interval.as_ref());
        let view = View {
            rules,
            snapshot: &snapshot,
            settings: tracker.settings(),
            swap_in_rate: tracker.swap_in_rate,
            ranks: &news.ranks,
            tracked_ranks: &tracker.ranks,
            gpu_accounts: &accounts.gpus,
            incidents: &history.incidents,
            runs: &history.runs,
            last_minute: &history.last_minute,
            last_five_minutes: &history.last_five_minutes,
        };
        let (findings, hangs) = rules::find(&view, streaks);

        let (workloads, overflow) = accounts.workloads.reports(&snapshot);
        let closed = news.closed_incidents.iter();
        let mut report = Report {
            coverage: rules::node::coverage::judge(&snapshot),
            snapshot,
            rules: rules.clone(),
            settings: Arc::clone(tracker.settings()),
            findings,
            hangs,
            runs: history.runs.paces(now - 60.0, now, now),
            stalls: accounts.stalls.totals.clone(),
            workloads,
            overflow,
            standings: Arc::clone(&history.standings),
            gpu_time: accounts.gpus.times(),
            ranks: news.ranks,
            closer_look: accounts.closer_look.clone(),
            closed_incidents: closed
                .map(|record| incidents::describe(record, frame.at, false))
                .collect(),
            setting_changes: news.setting_changes,
            ..Report::default()
        };
        chronicle.advance(frame, &tracker.ranks, history, &mut report);
        self.latest = Arc::new(report);
        Arc::clone(&self.latest)
    }

    pub fn answerer(&self) -> Answerer<'_> {
        Answerer {
            ranks: &self.tracker.ranks,
            gpu_accounts: &self.accounts.gpus,
            history: &self.history,
            chronicle: &self.chronicle,
            latest: &self.latest,
        }
    }

    /// From memory, for the `since` seconds up to the latest frame.
    pub fn why(&self, since: f64, workload: Option<&str>) -> Result<Answer, String> {
        let workload = workload.map(str::to_owned);
        self.answerer().ask(&Question { since, workload, ..Question::default() }, Extent::default())
    }

    /// Takes over the runs that an earlier daemon left open.
    pub fn resume(&mut self, open: Vec<KeptRun>) {
        self.chronicle.resume(open, self.latest.snapshot.at.monotonic);
    }

    /// `saved` is the time of the latest frame that the store has all of.
    pub fn unsaved(&self, saved: Monotonic) -> Unsaved {
        self.chronicle.unsaved(&self.history, saved)
    }

    pub fn export(&mut self, saved: Monotonic) -> Batch {
        self.chronicle.export(&self.history, saved, self.latest.snapshot.at.monotonic)
    }

    /// A frame to open a recording with: it repeats what earlier frames said only once.
    pub fn recap(&self) -> Frame {
        self.tracker.recap(&self.latest.snapshot)
    }
}
