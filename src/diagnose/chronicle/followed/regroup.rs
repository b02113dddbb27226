//! Joins and parts runs whose ranks were at first grouped wrongly.

use super::Followed;
use crate::diagnose::history::seconds::SecondLog;
use crate::diagnose::history::sheets::Sheets;
use crate::model::blocks::Blocks;
use crate::model::kept::{KeptRun, Origin, RankKey};
use crate::model::time::Monotonic;

impl Followed {
    /// The two were one run all along. Where both have a figure, as for their steps, this one's stays.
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
}
