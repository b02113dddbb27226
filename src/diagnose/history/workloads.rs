//! The workloads that have been seen, so that one can be asked about after it has ended.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::diagnose::series::median;
use crate::model::cause::Cause;
use crate::model::kept::SeenWorkload;
use crate::model::reading::Gap;
use crate::model::snapshot::Snapshot;
use crate::model::time::Monotonic;
use crate::model::training::RankReport;
use crate::model::workload::{Workload, WorkloadId};

const MOST_REMEMBERED: usize = 4096;
const MOST_RANKS: usize = 64;

#[derive(Default)]
pub struct WorkloadLog(pub BTreeMap<WorkloadId, SeenWorkload>);

impl WorkloadLog {
    pub fn note(&mut self, snapshot: &Snapshot, ranks: &[RankReport]) {
        let now = snapshot.at.monotonic;
        for workload in snapshot.live_workloads() {
            let (title, earlier) = (workload.title(), self.0.remove(&workload.id));
            let (gpus, rank_numbers, is_sampled) = earlier
                .map(|seen| (seen.gpus, seen.rank_numbers, seen.is_sampled))
                .unwrap_or_default();
            let (untimed, labels) = (untimed(snapshot, workload), workload.labels());
            let mut seen =
                SeenWorkload { title, last: now, gpus, rank_numbers, untimed, is_sampled, labels };
            note(&mut seen, snapshot, workload, ranks);
            self.0.insert(Arc::clone(&workload.id), seen);
        }
        if self.0.len() > MOST_REMEMBERED {
            let middle = median(self.0.values().map(|seen| seen.last.0)).map_or(now, Monotonic);
            self.0.retain(|_, seen| seen.last >= middle);
        }
    }
}

fn untimed(snapshot: &Snapshot, workload: &Workload) -> Vec<Cause> {
    let is_off = matches!(snapshot.tick.host.pressure, Err(Gap::Unsupported(_)));
    if workload.usage.pressure.is_some() && !is_off {
        return Vec::new();
    }
    let timed = Cause::timeable(false, snapshot.tick.trace.is_some());
    Cause::stalls().filter(|cause| !timed.contains(cause)).collect()
}

fn note(seen: &mut SeenWorkload, snapshot: &Snapshot, workload: &Workload, ranks: &[RankReport]) {
    for gpu in &snapshot.gpus.devices {
        if gpu.compute_processes().any(|process| workload.has_member(process.pid)) {
            seen.gpus.insert(gpu.index, seen.last);
        }
    }
    if seen.rank_numbers.len() >= MOST_RANKS {
        seen.rank_numbers.retain(|pid, _| workload.has_member(*pid));
    }
    for member in &workload.profile.members {
        let reported = ranks.iter().find(|rank| rank.pid == member.pid).map(|rank| &rank.message);
        seen.is_sampled |= reported.is_some_and(|message| message.is_sampled());
        let number = reported.and_then(|message| message.rank).or(member.peering.rank);
        seen.rank_numbers.extend(number.map(|number| (member.pid, number)));
    }
}
