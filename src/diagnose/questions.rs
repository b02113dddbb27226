//! What a diagnoser can be asked. What it has to fetch from the store for that is its caller's job.

use super::account::gpu_time::GpuAccounts;
use super::answer::material::{Memory, Recalled, pace};
use super::answer::period::Period;
use super::answer::{answer, lookup, part};
use super::chronicle::Chronicle;
use super::history::History;
use super::track::training::ranks::Ranks;
use crate::advice::endings;
use crate::model::answer::Answer;
use crate::model::kept::KeptRun;
use crate::model::part::{Part, Parts};
use crate::model::question::Question;
use crate::model::report::Report;
use crate::model::runs::{RunDetail, RunRow};
use crate::model::stored::{Extent, Past, Selection};
use crate::model::text::duration;
use crate::model::time::{Moment, Monotonic};
use crate::model::timeline::{Grid, Steps, Timeline};
use crate::model::workload::WorkloadId;

/// A workload, and when it was last running if it has ended.
pub type Found = (WorkloadId, Option<Monotonic>);

pub struct Answerer<'a> {
    pub(super) history: &'a History,
    pub(super) chronicle: &'a Chronicle,
    pub(super) latest: &'a Report,
    pub(super) ranks: &'a Ranks,
    pub(super) gpu_accounts: &'a GpuAccounts,
}

impl Answerer<'_> {
    /// The time of the latest frame.
    pub fn now(&self) -> Moment {
        self.latest.snapshot.at
    }

    /// From memory alone. An error says that the workload is not known.
    pub fn ask(&self, question: &Question, extent: Extent) -> Result<Answer, String> {
        let only = question.workload.as_deref().map(|name| self.find(name)).transpose()?;
        Ok(self.answer(&self.period(question, only), None, extent))
    }

    pub fn find(&self, workload: &str) -> Result<Found, String> {
        let id = lookup::workload(&self.history.workloads, workload)?;
        let runs = self.latest.snapshot.workload(id).is_some_and(|workload| !workload.ended);
        let last = self.history.workloads.0.get(id).map(|seen| seen.last);
        Ok((id.clone(), last.filter(|_| !runs)))
    }

    pub fn period(&self, question: &Question, only: Option<Found>) -> Period {
        let now = self.now();
        let until = question.until.map(|until| now.monotonic_at(until));
        let until = until.filter(|until| *until < now.monotonic);
        let (workload, ended) = only.unzip();
        let is_remembered = |id: &WorkloadId| self.history.workloads.0.contains_key(id);
        Period {
            seconds: question.since,
            // Whoever asks about an ended job means its last minutes, however long ago they were.
            end: until.or(ended.flatten()),
            sees_present: self.history.started.is_some()
                && until.is_none()
                && workload.as_ref().is_none_or(is_remembered),
            selection: Selection { workload, pids: None },
        }
    }

    pub fn period_of(&self, run: &KeptRun) -> Period {
        let (head, pids) = (&run.record.head, run.record.pids().collect());
        Period {
            // Its first sample ended when it was first seen.
            seconds: head.last - head.start + 1.0,
            end: Some(head.last),
            sees_present: head.end.is_none(),
            selection: Selection { workload: Some(head.workload.clone()), pids: Some(pids) },
        }
    }

    /// The time from which memory has all of the period. `None` if the store has nothing to add.
    pub fn cut(&self, period: &Period, extent: Extent) -> Option<Monotonic> {
        let now = self.now().monotonic;
        let Some(started) = self.history.started else { return Some(Monotonic::NEVER) };
        let oldest = now - self.history.seconds.depth(now);
        // The store's minutes lie on this grid.
        let cut = match oldest - started < 60.0 && now - started < 1800.0 {
            true => started,
            false => Monotonic((oldest.0 / 60.0).ceil() * 60.0 + 60.0).min(now),
        };
        let is_before = |time: Monotonic| oldest - time > 2.0;
        let is_kept = extent.figures_since.is_some_and(|it| started - it > 0.01 || is_before(it))
            || extent.incidents_since.is_some_and(is_before);
        (is_kept && period.bounds(now).0 < oldest - 1.0).then_some(cut)
    }

    pub fn answer(&self, period: &Period, recalled: Option<&Recalled>, extent: Extent) -> Answer {
        answer(self.memory(), period, recalled, extent)
    }

    fn memory(&self) -> Memory<'_> {
        Memory { history: self.history, chronicle: self.chronicle, latest: self.latest }
    }

    /// `past` is what happened in the run's period.
    pub fn answer_run(&self, (row, run): (RunRow, KeptRun), past: Past, extent: Extent) -> Answer {
        let period = self.period_of(&run);
        let KeptRun { record, setup, sheet } = run;
        let (head, mut past) = (record.head.clone(), past);
        past.covered = vec![(head.last - period.seconds, head.last)];
        past.deaths = vec![head.clone()];
        (past.sheet, past.runs, past.unlisted_deaths) = (sheet, vec![record.clone()], 0);
        if let Some(seen) = past.workloads.get_mut(&head.workload) {
            seen.title = head.title.clone();
        }
        let mut why = self.answer(&period, Some(&Recalled { past, cut: None }), extent);
        let now = self.now();
        why.runs = pace(&record).into_iter().collect();
        why.since_seconds = period.seconds;
        why.look_back.start = row.start;
        if let Some(missed) = Some(row.seconds - why.window_seconds).filter(|it| *it >= 5.0) {
            let note = format!("For {} of the run steadyd was not watching.", duration(missed));
            why.look_back.history_notes.push(note);
        }
        why.look_back.endings = endings::describe(&head, now).into_iter().collect();
        why.look_back.run = Some(RunDetail { row, setup });
        why
    }

    /// The workloads in memory that a question about a whole run may mean.
    pub fn workloads_of_run(&self, question: &Question) -> Vec<WorkloadId> {
        let (from, _) = self.period(question, None).bounds(self.now().monotonic);
        lookup::of_run(&self.history.workloads, question.workload.as_deref(), from)
    }

    /// `why` is the answer about one workload.
    pub fn part(&self, question: &Question, why: &Answer) -> Option<Part> {
        let id = WorkloadId::from(why.workloads.first()?.workload.as_str());
        let period = self.period(question, Some(self.find(&id).unwrap_or((id.clone(), None))));
        Some(part::part(self.memory(), self.ranks, self.gpu_accounts, &id, &period, why))
    }

    /// With the node's traffic.
    pub fn parts(&self, parts: Vec<Part>) -> Parts {
        let (traffic, now) = (&self.history.traffic, self.now().monotonic);
        Parts { parts, ports: traffic.ports(now), sockets: traffic.sockets(now) }
    }

    pub fn grid(&self, period: &Period) -> Grid {
        period.grid(self.now().monotonic, self.history.seconds.latest())
    }

    /// `stored` has the steps up to a cut.
    pub fn timeline(&self, period: &Period, stored: Option<(Steps, Monotonic)>) -> Timeline {
        let (mut steps, cut) =
            stored.unwrap_or_else(|| (Steps::new(self.grid(period)), Monotonic::LONG_AGO));
        self.history.seconds.fill(&mut steps, cut, &period.selection);
        steps.shares(self.now())
    }
}
