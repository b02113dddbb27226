//! The workloads that have been seen, so that one can be asked about after it has ended.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::diagnose::series::median;
use crate::model::snapshot::Snapshot;
use crate::model::time::Monotonic;
use crate::model::workload::{Title, WorkloadId};

const MOST_REMEMBERED: usize = 4096;

pub struct Seen {
    pub title: Title,
    /// When it was last running.
    pub last: Monotonic,
}

#[derive(Default)]
pub struct WorkloadLog(pub BTreeMap<WorkloadId, Seen>);

impl WorkloadLog {
    pub fn note(&mut self, snapshot: &Snapshot) {
        let now = snapshot.at.monotonic;
        for workload in snapshot.live_workloads() {
            self.0.insert(Arc::clone(&workload.id), Seen { title: workload.title(), last: now });
        }
        if self.0.len() > MOST_REMEMBERED {
            let middle = median(self.0.values().map(|seen| seen.last.0)).map_or(now, Monotonic);
            self.0.retain(|_, seen| seen.last >= middle);
        }
    }
}
