//! Each reporting run's steps over the last hour, and how even its ranks are.

use std::collections::VecDeque;

use super::balance::Balance;
use crate::diagnose::track::training::rank::{Rank, batch_count, step_count};
use crate::diagnose::track::training::ranks::Ranks;
use crate::model::answer::{HISTORY_SECONDS, RunPace};
use crate::model::imbalance::Spell;
use crate::model::kept::RunRecord;
use crate::model::profile::{Activity, Profile};
use crate::model::run::{self, Run};
use crate::model::snapshot::Snapshot;
use crate::model::time::Monotonic;
use crate::model::workload::WorkloadId;

const MOST_RUNS: usize = 256;
/// An imbalance has lasted at least this long by the time that it is found.
const NOTICED_SECONDS: f64 = 20.0;
const COUNT_SECONDS: f64 = 5.0;
/// Gradient accumulation seldom takes more batches for a step.
const STEPLESS_BATCHES: u64 = 64;
/// For a compiled job that has no DataLoader.
const STEPLESS_SECONDS: f64 = 60.0;

pub struct PacedRun {
    pub workload: WorkloadId,
    pub pids: Vec<u32>,
    pub title: String,
    /// When it was last running.
    pub last: Monotonic,
    /// The latest that was found.
    pub imbalance: Option<Spell>,
    pub is_imbalanced: bool,
    /// How many steps it had finished at some times. The last is always the latest.
    counts: VecDeque<(Monotonic, u64)>,
    step_seconds: Option<f64>,
    no_steps: Option<&'static str>,
    balance: Balance,
}

#[derive(Default)]
pub struct RunLog(pub Vec<PacedRun>);

impl RunLog {
    pub fn note(&mut self, snapshot: &Snapshot, ranks: &Ranks) {
        let now = snapshot.at.monotonic;
        for run in &snapshot.runs {
            let own: Vec<&Rank> = run.pids().filter_map(|pid| ranks.get(pid)).collect();
            if !own.is_empty() {
                self.record_of(run, now).note(snapshot, run, &own);
            }
        }
        self.0.retain(|record| now - record.last < HISTORY_SECONDS);
        if self.0.len() > MOST_RUNS {
            self.0.sort_by(|a, b| b.last.total_cmp(&a.last));
            self.0.truncate(MOST_RUNS);
        }
    }

    /// A run's ranks are found one by one, and end one by one.
    fn record_of(&mut self, run: &Run, now: Monotonic) -> &mut PacedRun {
        // Its ranks may each have seemed a run of their own at first.
        let is_absorbed = |record: &PacedRun| {
            record.is_of(run) && record.pids.iter().all(|pid| run.has(*pid)) && record.last < now
        };
        while self.0.iter().filter(|record| is_absorbed(record)).count() > 1 {
            self.0.remove(self.0.iter().rposition(is_absorbed).unwrap_or(0));
        }
        let known = self.0.iter().rposition(|record| record.last < now && record.is_of(run));
        let at = known.unwrap_or(self.0.len());
        if known.is_none() {
            self.0.push(PacedRun::new(run.workload.id.clone(), now));
        }
        &mut self.0[at]
    }

    pub fn of(&self, run: &Run) -> Option<&PacedRun> {
        self.0.iter().rev().find(|record| record.is_of(run))
    }

    /// Those that were running after `from`.
    pub fn since(&self, from: Monotonic) -> impl Iterator<Item = &PacedRun> + Clone {
        self.0.iter().filter(move |record| record.last >= from)
    }

    pub fn paces(&self, from: Monotonic, to: Monotonic, now: Monotonic) -> Vec<RunPace> {
        let pace = |record: &PacedRun| {
            let mut pace = record.pace(from, to, now)?;
            // Runs that followed each other had the same title.
            let alike = self.since(from).filter(|other| other.title == record.title);
            pace.title = run::title(&record.title, (alike.count() > 1).then_some(pace.pid));
            Some(pace)
        };
        self.since(from).filter_map(pace).collect()
    }
}

impl PacedRun {
    fn new(workload: WorkloadId, last: Monotonic) -> Self {
        Self {
            workload,
            pids: Vec::new(),
            title: String::new(),
            last,
            imbalance: None,
            is_imbalanced: false,
            counts: VecDeque::new(),
            step_seconds: None,
            no_steps: None,
            balance: Balance::default(),
        }
    }

    /// Only its imbalance comes back from the store.
    pub fn recalled(record: &RunRecord) -> Self {
        let (head, spell) = (&record.head, &record.imbalance);
        Self {
            pids: record.pids().collect(),
            title: head.title.to_string(),
            imbalance: spell.clone(),
            is_imbalanced: spell.as_ref().is_some_and(|it| head.last - it.end <= NOTICED_SECONDS),
            ..Self::new(head.workload.clone(), head.last)
        }
    }

    fn is_of(&self, run: &Run) -> bool {
        self.workload == run.workload.id && run.pids().any(|pid| self.pids.contains(&pid))
    }

    fn note(&mut self, snapshot: &Snapshot, run: &Run, ranks: &[&Rank]) {
        let now = snapshot.at.monotonic;
        let has_left = |pid: &u32| !run.has(*pid) && snapshot.run_of(*pid).is_some();
        if run.pids().any(|pid| !self.pids.contains(&pid)) || self.pids.iter().any(has_left) {
            (self.pids, self.title) = (run.pids().collect(), run.title());
        } else if run.shares_workload && run.pids().count() == self.pids.len() {
            self.title = run.title();
        }
        self.last = now;
        if let Some(lead) = ranks.iter().rev().max_by_key(|rank| step_count(&rank.latest.message)) {
            self.count_steps(lead, now);
        }
        if let Some(verdict) = self.balance.advance(snapshot, ranks) {
            self.is_imbalanced = verdict.is_some();
            let earlier = self.imbalance.take();
            let goes_on = earlier.as_ref().filter(|spell| now - spell.end <= NOTICED_SECONDS);
            let start = goes_on.map_or(now - NOTICED_SECONDS, |spell| spell.start);
            self.imbalance =
                verdict.map(|imbalance| Spell { imbalance, start, end: now }).or(earlier);
        }
    }

    /// One that holds or held to the run's end, or else one that lasted, and so was no chance.
    pub fn imbalance_since(&self, from: Monotonic) -> Option<&Spell> {
        let has_lasted = |spell: &Spell| spell.end - spell.start.max(from) >= NOTICED_SECONDS * 2.0;
        self.imbalance.as_ref().filter(|spell| self.is_imbalanced || has_lasted(spell))
    }

    fn count_steps(&mut self, rank: &Rank, now: Monotonic) {
        let message = &rank.latest.message;
        let steps = step_count(message);
        let has_compiled = |profile: &Profile| profile.seconds.contains_key(&Activity::Compile);
        let has_compiled = message.profile.as_ref().is_some_and(has_compiled);
        let is_compiling =
            message.stuck.as_ref().is_some_and(|it| it.activity == Some(Activity::Compile));
        let should_have_stepped = batch_count(message) >= STEPLESS_BATCHES
            || (has_compiled && !is_compiling && now - rank.first_heard >= STEPLESS_SECONDS);
        self.no_steps = match has_compiled {
            _ if message.steps.is_some() || !should_have_stepped => None,
            true => Some(
                "No optimizer.step() has been seen, and under torch.compile some versions of PyTorch hide it. Call steadyd.step() after each step, outside the compiled function.",
            ),
            false => Some(
                "It takes batches, but no optimizer.step() has been seen. If it trains, as by a CUDA graph or under torch.compile, call steadyd.step() after each step.",
            ),
        };
        if steps == 0 || rank.new_messages.is_empty() {
            return;
        }
        self.step_seconds = rank.steps.usual();
        // Counted at the end of a step, or a window of few steps would be off by a part of one.
        let ago = message.steps.as_ref().and_then(|steps| steps.recent.last()).map(|last| last.1);
        let overdue = rank.latest.at - rank.progressed > self.step_seconds.unwrap_or(0.0) * 2.0;
        let Some(at) = ago.or(overdue.then_some(0.0)).map(|ago| rank.latest.at - ago) else {
            return;
        };
        // Counts that were noted while this step was overdue are later than its end, and give way.
        while self.counts.pop_back_if(|(then, _)| *then > at).is_some() {}
        if self.counts.back().is_some_and(|(_, before)| *before > steps) {
            self.counts.clear();
        }
        let length = self.counts.len();
        if length >= 2 && self.counts[length - 1].0 - self.counts[length - 2].0 < COUNT_SECONDS {
            self.counts.pop_back();
        }
        self.counts.push_back((at, steps));
        while self.counts.pop_front_if(|(then, _)| now - *then > HISTORY_SECONDS).is_some() {}
    }

    fn pace(&self, from: Monotonic, to: Monotonic, now: Monotonic) -> Option<RunPace> {
        let known = self.counts.partition_point(|(at, _)| *at <= to + COUNT_SECONDS);
        if known == 0 && to < self.last {
            return None;
        }
        // Counts are some seconds apart, and the one before the window leaves none of its steps out.
        let first = self.counts.partition_point(|(at, _)| *at <= from).saturating_sub(1);
        let first = self.counts.get(first.min(known.saturating_sub(2)));
        let last = self.counts.get(known.saturating_sub(1));
        let rate = first.zip(last).filter(|(first, last)| last.0 > first.0);
        let rate = rate.map(|(first, last)| (last.1 - first.1) as f64 / (last.0 - first.0));
        // Its last steps say nothing about an earlier time.
        let mean = rate.filter(|rate| *rate > 0.0).map(f64::recip);
        let step_seconds = if to < self.last { mean } else { self.step_seconds };
        (step_seconds.is_some() || self.no_steps.is_some()).then(|| RunPace {
            workload: self.workload.to_string(),
            title: self.title.clone(),
            pid: self.pids.iter().copied().min().unwrap_or(0),
            ranks: self.pids.len(),
            ended: self.last < now,
            step_seconds,
            steps_per_second: rate,
            no_steps: self.no_steps.map(str::to_owned),
        })
    }
}
