//! What belongs in an answer about one workload.

use std::collections::BTreeMap;

use crate::diagnose::history::workloads::WorkloadLog;
use crate::model::finding::Finding;
use crate::model::kept::{EventKind, KeptEvent};
use crate::model::snapshot::Snapshot;
use crate::model::stored::AFTERMATH_SECONDS;
use crate::model::subject::Subject;
use crate::model::time::Monotonic;
use crate::model::workload::WorkloadId;

/// `None` inside stands for the whole node.
pub struct Scope<'a>(Option<(&'a WorkloadId, BTreeMap<u32, Monotonic>)>);

impl<'a> Scope<'a> {
    pub fn new(
        workloads: &WorkloadLog,
        snapshot: &Snapshot,
        only: Option<&'a WorkloadId>,
        from: Monotonic,
    ) -> Self {
        Self(only.map(|id| {
            let had = workloads.0.get(id).into_iter().flat_map(|seen| &seen.gpus);
            // A GPU whose processes cannot be listed still counts as its last job's.
            let until = |(index, last): (&u32, &Monotonic)| {
                let gpu = snapshot.gpus.devices.iter().find(|gpu| gpu.index == *index);
                let is_unlisted = gpu.is_some_and(|gpu| gpu.processes.is_err());
                (*index, if is_unlisted { Monotonic::NEVER } else { *last + AFTERMATH_SECONDS })
            };
            (id, had.map(until).filter(|(_, until)| *until >= from).collect())
        }))
    }

    pub fn is_one_workload(&self) -> bool {
        self.0.is_some()
    }

    pub fn has_workload(&self, workload: &WorkloadId) -> bool {
        self.0.as_ref().is_none_or(|(id, _)| *id == workload)
    }

    /// `gpu` is `None` for one that the driver does not list.
    pub fn had_gpu(&self, gpu: Option<u32>, at: Monotonic) -> bool {
        let had = |gpus: &BTreeMap<u32, Monotonic>| {
            gpu.and_then(|gpu| gpus.get(&gpu)).is_some_and(|until| at <= *until)
        };
        self.0.as_ref().is_none_or(|(_, gpus)| had(gpus))
    }

    /// An event with neither a GPU nor a workload is the node's, and concerns all.
    pub fn has_event(&self, event: &KeptEvent) -> bool {
        match (&event.finding, &event.workload) {
            (Some(finding), _) if event.gpu.is_none() => self.concerns(finding),
            (_, Some(other)) => self.has_workload(other),
            _ if event.gpu.is_some() || event.kind == EventKind::Xid => {
                self.had_gpu(event.gpu, event.at)
            }
            _ => event.kind != EventKind::OomKill || self.0.is_none(),
        }
    }

    /// Whether a finding is about this workload, one of its GPUs or the node.
    pub fn concerns(&self, finding: &Finding) -> bool {
        match &finding.subject {
            Subject::Gpu(index) => self.had_gpu(Some(*index), Monotonic::LONG_AGO),
            Subject::GpuAt(_) => self.had_gpu(None, Monotonic::LONG_AGO),
            Subject::Workload(other) => self.has_workload(other),
            _ => true,
        }
    }
}
