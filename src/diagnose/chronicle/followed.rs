//! One run, followed from frame to frame.

use std::collections::{BTreeMap, BTreeSet};

use super::setup;
use super::stretches::STORED_PLACES;
use crate::diagnose::history::History;
use crate::diagnose::history::seconds::SecondLog;
use crate::diagnose::history::sheets::Sheets;
use crate::diagnose::track::training::rank::{Rank, step_count};
use crate::diagnose::track::training::ranks::Ranks;
use crate::diagnose::track::training::steps::WARM_UP_STEPS;
use crate::model::blocks::Blocks;
use crate::model::figures::{Figure, Sheet};
use crate::model::kept::{KeptRun, Origin, RankKey, RunHead, RunRecord, Setup};
use crate::model::measure::Measure;
use crate::model::report::Report;
use crate::model::run::Run;
use crate::model::stored::Selection;
use crate::model::time::Monotonic;

/// A reporter can change what a second was lost to for half a minute.
const SETTLING_SECONDS: f64 = 35.0;
/// Beyond this many, a run forgets its oldest ranks.
const MOST_RANKS: usize = 256;

#[derive(Clone)]
pub struct Followed {
    /// Its sheet has only the seconds up to `settled`.
    pub kept: KeptRun,
    settled: Monotonic,
    /// The end of the last sample that its busy time has.
    counted: Monotonic,
    pub changed: Monotonic,
    /// From when on its absence counts.
    pub expected: Monotonic,
    pub is_announced: bool,
    /// It went on while no daemon was watching, and has not been seen since.
    pub is_inherited: bool,
    /// Since when the frames have grouped its ranks otherwise.
    pub disputed: Option<Monotonic>,
    /// The pids of its loader workers, of late.
    pub workers: BTreeSet<u32>,
    pub shares_workload: bool,
    /// Those of its GPUs that others use too.
    pub shared_gpus: BTreeSet<u32>,
    /// When each of its GPUs was last busy.
    pub worked: BTreeMap<u32, Monotonic>,
    /// When it last finished a step or a batch. `None` with no reporter.
    pub progressed: Option<Monotonic>,
    /// The pid of the rank whose steps are counted, their count and their time.
    lead: Option<(u32, u64, f64)>,
    setup_due: Monotonic,
    /// When each rank was first seen, if that was after the start.
    joined: BTreeMap<RankKey, Monotonic>,
}

pub fn rank_keys(run: &Run) -> impl Iterator<Item = RankKey> {
    run.workload.profile.members.iter().map(|member| (member.pid, member.lineage.started))
}

impl Followed {
    pub fn new(run: &Run, now: Monotonic, was_running: bool) -> Self {
        let head = RunHead {
            workload: run.workload.id.clone(),
            title: run.workload.title(),
            name: None,
            user: None,
            labels: run.workload.labels(),
            pid: run.id(),
            start: now,
            last: now,
            was_running,
            memory_limit: None,
            fault: None,
            end: None,
        };
        let record = RunRecord {
            origin: Origin(now, run.id()),
            head,
            ranks: rank_keys(run).collect(),
            world_size: None,
            gpus: BTreeSet::new(),
            peak_memory: None,
            peak_gpu_memory: None,
            steps: Blocks::default(),
            busy: Blocks::default(),
            step_seconds: None,
            batch_bytes: None,
            imbalance: None,
        };
        Self::of(KeptRun { record, setup: Setup::new(), sheet: Sheet::default() }, now - 1e-3, now)
    }

    /// `started` is when this daemon's seconds begin.
    pub fn inherit(kept: KeptRun, started: Monotonic, now: Monotonic) -> Self {
        Self { is_announced: true, is_inherited: true, ..Self::of(kept, started, now) }
    }

    fn of(kept: KeptRun, settled: Monotonic, now: Monotonic) -> Self {
        Self {
            kept,
            settled,
            counted: settled.max(now - 1e-3),
            changed: now,
            expected: now,
            is_announced: false,
            is_inherited: false,
            disputed: None,
            workers: BTreeSet::new(),
            shares_workload: false,
            shared_gpus: BTreeSet::new(),
            worked: BTreeMap::new(),
            progressed: None,
            lead: None,
            setup_due: now,
            joined: BTreeMap::new(),
        }
    }

    pub fn head(&self) -> &RunHead {
        &self.kept.record.head
    }

    pub fn has_pid(&self, pid: u32) -> bool {
        self.kept.record.pids().any(|own| own == pid)
    }

    pub fn add_rank(&mut self, key: RankKey, since: Monotonic) {
        let ranks = &mut self.kept.record.ranks;
        if ranks.len() >= MOST_RANKS {
            self.joined.remove(&ranks.remove(0));
        }
        self.joined.insert(key, since);
        ranks.push(key);
    }

    /// Of two that were one run all along, the longer story counts where both tell the same.
    pub fn absorb(&mut self, mut other: Self, log: &SecondLog, sheets: &Sheets<'_>) {
        let settled = self.settled.max(other.settled);
        [&mut *self, &mut other].into_iter().for_each(|run| run.settle(log, sheets, settled));
        self.settled = settled;
        let is_sequel = self.is_inherited;
        let KeptRun { record: theirs, mut sheet, .. } = other.kept;
        let own = &mut self.kept;
        if !is_sequel {
            // Both have the time itself, and their workload's stalls.
            (sheet.seconds, sheet.unwatched) = (0.0, 0.0);
            sheet.workloads.values_mut().for_each(|ranks| ranks.0.retain(|(pid, _)| *pid != 0));
        }
        own.sheet.merge(&sheet);
        own.record.gpus.extend(theirs.gpus);
        own.record.head.fault = own.record.head.fault.or(theirs.head.fault);
        self.is_announced |= other.is_announced;
        for key in theirs.ranks {
            if !self.kept.record.ranks.contains(&key) {
                self.add_rank(key, theirs.head.start);
            }
        }
    }

    /// These ranks were a run of their own all along.
    pub fn split_off(&mut self, keys: &[RankKey]) -> Self {
        let mut other = self.clone();
        self.keep_ranks(|key| !keys.contains(key));
        other.keep_ranks(|key| keys.contains(key));
        // The one with the first rank stays what it was in the store.
        if keys.iter().any(|key| key.0 == self.kept.record.origin.1) {
            std::mem::swap(self, &mut other);
        }
        let KeptRun { record, sheet, .. } = &mut other.kept;
        let since = |key| other.joined.get(key).copied().unwrap_or(record.head.start);
        let start = record.ranks.iter().map(since).fold(record.head.last, Monotonic::min);
        record.head.was_running &= start <= record.head.start;
        (record.head.start, record.origin) = (start, Origin(start, record.head.pid));
        sheet.seconds = sheet.seconds.min((other.settled - start).max(0.0));
        (other.is_announced, record.steps) = (false, Blocks::default());
        other
    }

    fn keep_ranks(&mut self, stays: impl Fn(&RankKey) -> bool) {
        let KeptRun { record, sheet, .. } = &mut self.kept;
        record.ranks.retain(stays);
        for ranks in sheet.workloads.values_mut() {
            ranks.0.retain(|(pid, _)| *pid == 0 || record.pids().any(|own| own == *pid));
        }
        record.head.pid = record.pids().min().unwrap_or(0);
        (record.gpus, record.busy, record.peak_gpu_memory) = Default::default();
        (record.head.name, record.head.fault, self.lead, self.disputed) = Default::default();
        self.setup_due = Monotonic::LONG_AGO;
    }

    pub fn note(&mut self, run: &Run, report: &Report, ranks: &Ranks, history: &History) {
        let now = report.snapshot.at.monotonic;
        (self.changed, self.expected, self.is_inherited) = (now, now, false);
        self.shares_workload = run.shares_workload;
        self.note_head(run, now);
        self.note_gpus(report);
        self.note_busy_time(&history.seconds, report);
        let reporting = Vec::from_iter(self.kept.record.pids().filter_map(|pid| ranks.get(pid)));
        self.note_steps(&reporting);
        let imbalance = history.runs.of(run).and_then(|paced| paced.imbalance.as_ref());
        let record = &mut self.kept.record;
        record.imbalance = imbalance.cloned().or(record.imbalance.take());
        if now >= self.setup_due || setup::lacks_loader(&self.kept.setup, run, report) {
            setup::update(&mut self.kept.setup, run, report);
            self.setup_due = now + ((now - record.head.start) / 4.0).clamp(1.0, 30.0);
        }
    }

    fn note_head(&mut self, run: &Run, now: Monotonic) {
        let (record, profile) = (&mut self.kept.record, &run.workload.profile);
        let pid = record.pids().min().unwrap_or(0);
        let head = &mut record.head;
        (head.last, head.end, head.pid) = (now, None, pid);
        (head.workload, head.title) = (run.workload.id.clone(), run.workload.title());
        head.memory_limit = profile.memory_limit;
        head.labels = run.workload.labels();
        let own =
            profile.members.iter().filter(|it| record.ranks.iter().any(|key| key.0 == it.pid));
        if let Some(launch) = own.clone().find_map(|member| member.launch.as_ref()) {
            head.name = head.name.take().or_else(|| launch.script.clone());
            // A directory service may give the name late.
            head.user = launch.user.clone().or(head.user.take());
        }
        record.world_size =
            own.clone().find_map(|member| member.peering.world_size).or(record.world_size);
        record.peak_memory = record.peak_memory.max(run.workload.usage.unreclaimable());
        // A worker that was killed is gone from the list before its rank is.
        self.workers.extend(own.flat_map(|member| &member.workers));
        while self.workers.len() > MOST_RANKS * 2 {
            self.workers.pop_first();
        }
    }

    fn note_gpus(&mut self, report: &Report) {
        for gpu in &report.snapshot.gpus.devices {
            let own = || gpu.compute_processes().filter(|process| self.has_pid(process.pid));
            let count = own().count();
            if count == 0 {
                continue;
            }
            let memory = own().filter_map(|it| it.memory).reduce(u64::saturating_add);
            if gpu.get(Measure::Utilization).is_some_and(|share| share >= 0.5) {
                self.worked.insert(gpu.index, report.snapshot.at.monotonic);
            }
            let record = &mut self.kept.record;
            record.gpus.insert(gpu.index);
            record.peak_gpu_memory = record.peak_gpu_memory.max(memory);
            match gpu.compute_processes().count() == count {
                true => self.shared_gpus.remove(&gpu.index),
                false => self.shared_gpus.insert(gpu.index),
            };
        }
    }

    fn note_busy_time(&mut self, log: &SecondLog, report: &Report) {
        let is_own = |pid: u32| pid != 0 && self.has_pid(pid);
        // The latest second may still grow.
        let full = log.ending(self.counted, report.snapshot.at.monotonic - 1e-3);
        let Some(last) = full.clone().next_back() else { return };
        let own = log.owners_where(&self.head().workload, is_own);
        let entries = full.flat_map(|second| &second.entries).filter(|it| own.contains(&it.owner));
        let (mut busy, mut held) = (0.0, 0.0);
        for (_, figure, amount) in entries.map(|entry| entry.amount()) {
            busy += if figure == Figure::Busy { amount } else { 0.0 };
            held += if figure.is_gpu_time() { amount } else { 0.0 };
        }
        self.counted = last.end;
        if held > 0.0 {
            self.kept.record.busy.add(busy, held);
        }
    }

    fn note_steps(&mut self, reporting: &[&Rank]) {
        self.progressed = reporting.iter().map(|rank| rank.progressed).reduce(Monotonic::max);
        let record = &mut self.kept.record;
        let loaders = reporting.iter().filter_map(|rank| rank.main_data_loader());
        record.batch_bytes = record.batch_bytes.max(loaders.filter_map(|it| it.batch_bytes).max());
        let stepping = reporting.iter().filter(|rank| step_count(&rank.latest.message) > 0);
        let is_lead = |rank: &&&Rank| self.lead.is_some_and(|lead| lead.0 == rank.latest.pid);
        let Some(lead) = stepping.clone().find(is_lead).or(stepping.clone().next()) else { return };
        let Some(steps) = lead.latest.message.steps.as_ref() else { return };
        record.step_seconds = lead.steps.usual().or(record.step_seconds);
        let before = self.lead.replace((lead.latest.pid, steps.count, steps.seconds));
        let is_usable = |(pid, count, seconds): &(u32, u64, f64)| {
            *pid == lead.latest.pid
                && (WARM_UP_STEPS..steps.count).contains(count)
                && steps.seconds > *seconds
        };
        if let Some((_, count, seconds)) = before.filter(is_usable) {
            record.steps.add((steps.count - count) as f64, steps.seconds - seconds);
        }
    }

    fn unsettled(&self, log: &SecondLog, sheets: &Sheets<'_>, by: Monotonic) -> Sheet {
        let RunRecord { head, .. } = &self.kept.record;
        let pids = Some(self.kept.record.pids().collect());
        let own = Selection { workload: Some(head.workload.clone()), pids };
        let mut sheet = sheets.sum(log.ending(self.settled, by.min(head.last + 0.99)), &own);
        // The GPUs that a workload leaves unused are no one run's where it has several.
        for ranks in sheet.workloads.values_mut().filter(|_| self.shares_workload) {
            let of_workload = ranks.0.iter_mut().filter(|(pid, _)| *pid == 0);
            of_workload.for_each(|(_, tally)| tally.amounts.retain(|it| !it.1.is_gpu_time()));
        }
        sheet
    }

    fn settle(&mut self, log: &SecondLog, sheets: &Sheets<'_>, until: Monotonic) {
        let sheet = self.unsettled(log, sheets, until);
        self.kept.sheet.merge(&sheet);
        self.kept.sheet.workloads.values_mut().for_each(|ranks| ranks.condense(MOST_RANKS));
        self.settled = self.settled.max(until.min(self.head().last + 0.99));
    }

    /// Whether its figures can still change.
    pub fn is_settling(&self, saved: Monotonic) -> bool {
        !self.is_inherited && saved - self.head().last < SETTLING_SECONDS
    }

    pub fn export(&mut self, log: &SecondLog, sheets: &Sheets<'_>, now: Monotonic) -> KeptRun {
        self.settle(log, sheets, now - SETTLING_SECONDS);
        let mut kept = self.kept.clone();
        kept.sheet.merge(&self.unsettled(log, sheets, now));
        kept.sheet.tallies().for_each(|tally| tally.lines.keep_places(STORED_PLACES));
        kept.record.steps.round();
        kept.record.busy.round();
        kept
    }
}
