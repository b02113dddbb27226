//! What is worth keeping beyond the figures: runs from start to end, and events. And what of all
//! history has changed since it was last stored.

mod deaths;
mod events;
mod followed;
mod runs;
mod setup;
mod stretches;

use self::deaths::Evidence;
pub use self::events::{EventLog, xid_event};
use self::runs::Runs;
use self::stretches::STORED_PLACES;
use super::history::History;
use super::history::sheets::Sheets;
use super::track::training::ranks::Ranks;
use crate::advice::endings;
use crate::model::frame::Frame;
use crate::model::kept::{KeptRun, RunHead};
use crate::model::report::Report;
use crate::model::stored::Batch;
use crate::model::time::Monotonic;

/// What has not been stored yet.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Unsaved {
    /// Only that time has passed on an idle node.
    Quiet,
    Routine,
    /// A run has begun or ended.
    Runs,
}

#[derive(Default)]
pub struct Chronicle {
    runs: Runs,
    evidence: Evidence,
    pub events: EventLog,
}

impl Chronicle {
    /// Adds its news to the report.
    pub fn advance(
        &mut self,
        frame: &Frame,
        ranks: &Ranks,
        history: &History,
        report: &mut Report,
    ) {
        let kills = self.evidence.advance(frame, &report.snapshot, self.runs.all());
        let news = self.runs.advance(report, ranks, history, &self.evidence);
        report.is_urgent = self.events.advance(report, &kills);
        report.is_urgent |= news.ended.iter().any(RunHead::has_died);
        report.started_runs = news.started;
        report.ended_runs =
            news.ended.iter().filter_map(|run| endings::describe(run, frame.at)).collect();
        report.oom_kills = kills.into_iter().filter(|it| it.is_new).map(|it| it.text).collect();
    }

    /// The latest runs that died, oldest first.
    pub fn deaths(&self) -> impl DoubleEndedIterator<Item = &RunHead> {
        self.runs.deaths.iter()
    }

    /// Takes over the runs that an earlier daemon left open.
    pub fn resume(&mut self, open: Vec<KeptRun>, now: Monotonic) {
        self.runs.resume(open, now);
        self.events.repeat_standing(now);
    }

    pub fn unsaved(&self, history: &History, saved: Monotonic) -> Unsaved {
        let is_routine = history.workloads.0.values().any(|seen| seen.last > saved)
            || history.incidents.changed_since(saved).next().is_some()
            || self.events.changed_since(saved).next().is_some()
            || stretches::has_work(&history.seconds, saved);
        match self.runs.listed_changed > saved {
            true => Unsaved::Runs,
            false if is_routine => Unsaved::Routine,
            false => Unsaved::Quiet,
        }
    }

    /// All up to `saved` is in the store.
    pub fn export(&mut self, history: &History, saved: Monotonic, now: Monotonic) -> Batch {
        let sheets = Sheets::new(&history.seconds);
        let (minutes, seconds) = stretches::changed_since(history, &sheets, saved, now);
        let (runs, absorbed_runs) = self.runs.export(&history.seconds, &sheets, saved, now);
        let workloads = history.workloads.0.iter().filter(|(_, seen)| seen.last > saved);
        let incidents = history.incidents.changed_since(saved).map(|(origin, record, is_open)| {
            let mut record = record.clone();
            record.circumstances.lines.keep_places(STORED_PLACES);
            (origin, record, is_open)
        });
        Batch {
            minutes,
            seconds,
            workloads: workloads.map(|(id, seen)| (id.clone(), seen.clone())).collect(),
            runs,
            absorbed_runs,
            incidents: incidents.collect(),
            retracted_incidents: history.incidents.retracted_since(saved).collect(),
            events: self.events.changed_since(saved).cloned().collect(),
        }
    }
}
