//! One run, followed from frame to frame.

mod notes;
mod regroup;

use std::collections::{BTreeMap, BTreeSet};

use super::stretches::STORED_PLACES;
use crate::diagnose::history::seconds::SecondLog;
use crate::diagnose::history::sheets::Sheets;
use crate::model::blocks::Blocks;
use crate::model::figures::Sheet;
use crate::model::kept::{KeptRun, Origin, RankKey, RunHead, RunRecord, Setup};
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
    lead: Option<Lead>,
    setup_due: Monotonic,
    /// When each rank was first seen, if that was after the start.
    joined: BTreeMap<RankKey, Monotonic>,
}

/// The rank whose steps are counted, with its totals when it was last heard.
#[derive(Clone, Copy)]
struct Lead {
    pid: u32,
    steps: u64,
    seconds: f64,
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
