//! The workloads that have been seen, so that one can be asked about after it has ended.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::diagnose::series::median;
use crate::model::snapshot::Snapshot;
use crate::model::time::Monotonic;
use crate::model::training::RankReport;
use crate::model::workload::{Title, Workload, WorkloadId};

const MOST_REMEMBERED: usize = 4096;
const MOST_RANKS: usize = 64;

pub struct Seen {
    pub title: Title,
    /// When it was last running.
    pub last: Monotonic,
    /// By index: when it was last listed on each GPU. A lost GPU lists nobody.
    pub gpus: BTreeMap<u32, Monotonic>,
    /// By pid: the number that a launcher or a reporter gave each of its latest ranks.
    pub rank_numbers: BTreeMap<u32, u32>,
}

#[derive(Default)]
pub struct WorkloadLog(pub BTreeMap<WorkloadId, Seen>);

impl WorkloadLog {
    pub fn note(&mut self, snapshot: &Snapshot, ranks: &[RankReport]) {
        let now = snapshot.at.monotonic;
        for workload in snapshot.live_workloads() {
            let (title, earlier) = (workload.title(), self.0.remove(&workload.id));
            let (gpus, rank_numbers) =
                earlier.map(|seen| (seen.gpus, seen.rank_numbers)).unwrap_or_default();
            let mut seen = Seen { title, last: now, gpus, rank_numbers };
            seen.note(snapshot, workload, ranks);
            self.0.insert(Arc::clone(&workload.id), seen);
        }
        if self.0.len() > MOST_REMEMBERED {
            let middle = median(self.0.values().map(|seen| seen.last.0)).map_or(now, Monotonic);
            self.0.retain(|_, seen| seen.last >= middle);
        }
    }
}

impl Seen {
    fn note(&mut self, snapshot: &Snapshot, workload: &Workload, ranks: &[RankReport]) {
        for gpu in &snapshot.gpus.devices {
            if gpu.compute_processes().any(|process| workload.has_member(process.pid)) {
                self.gpus.insert(gpu.index, self.last);
            }
        }
        if self.rank_numbers.len() >= MOST_RANKS {
            self.rank_numbers.retain(|pid, _| workload.has_member(*pid));
        }
        for member in &workload.profile.members {
            let reported = || ranks.iter().find(|rank| rank.pid == member.pid)?.message.rank;
            self.rank_numbers
                .extend(reported().or(member.peering.rank).map(|number| (member.pid, number)));
        }
    }
}
