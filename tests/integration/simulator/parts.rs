//! The parts that a simulated node is made of.

use std::collections::BTreeMap;
use std::sync::Arc;

use steadyd::model::finding::Finding;
use steadyd::model::gpu::{Busy, GpuPoll, GpuProcess, Identity};
use steadyd::model::measure::Measure;
use steadyd::model::reading::Reading;
use steadyd::model::workload::{Member, Usage, Workload, WorkloadKind, WorkloadProfile};
use steadyd::model::xid::PciAddress;

pub fn pci(index: u32) -> PciAddress {
    PciAddress { domain: 0, bus: index as u8 + 16, device: 0 }
}

#[derive(Clone)]
pub struct SimulatedGpu {
    pub measures: BTreeMap<Measure, Reading<f64>>,
    pub processes: Vec<GpuProcess>,
    /// Since the last poll.
    pub dips: u32,
    pub is_lost: bool,
    /// Since the last poll, where it differs from the utilization at the poll itself.
    pub mean_utilization: Option<f64>,
}

impl SimulatedGpu {
    pub fn new(measures: &[(Measure, f64)]) -> Self {
        let measures = measures.iter().map(|(measure, value)| (*measure, Ok(*value))).collect();
        Self { measures, processes: Vec::new(), dips: 0, is_lost: false, mean_utilization: None }
    }

    pub fn get(&self, measure: Measure) -> Option<f64> {
        self.measures.get(&measure)?.clone().ok()
    }

    /// What the GPU worker would send.
    pub fn poll(&mut self, index: u32) -> GpuPoll {
        let identity =
            Identity { uuid: format!("GPU-{index}"), pci: Some(pci(index)), ..Identity::default() };
        let (compute, graphics) =
            self.processes.iter().cloned().partition(|process| process.compute);
        let dips = std::mem::take(&mut self.dips);
        GpuPoll {
            index,
            identity: Some(identity),
            down: self.is_lost.then(|| "GPU is lost".into()),
            measures: self.measures.clone().into_iter().collect(),
            busy: self
                .get(Measure::Utilization)
                .map(|now| Busy { mean: self.mean_utilization.unwrap_or(now), dips }),
            compute: Some(Ok(compute)),
            graphics: Some(Ok(graphics)),
            ..GpuPoll::default()
        }
    }
}

/// Findings as "severity id", joined by commas. Each must have its evidence and a fix.
pub fn verdicts(findings: &[Finding]) -> String {
    assert!(findings.iter().all(|f| !f.evidence.is_empty() && !f.fix.is_empty()), "{findings:#?}");
    findings.iter().map(|f| format!("{} {}", f.severity, f.id)).collect::<Vec<_>>().join(", ")
}

pub fn workload(id: &str, pids: &[u32]) -> Workload {
    let members = pids.iter().map(|pid| Member { pid: *pid, ..Member::default() }).collect();
    Workload {
        id: id.into(),
        kind: WorkloadKind::Slurm,
        profile: Arc::new(WorkloadProfile { members, ..WorkloadProfile::default() }),
        usage: Usage::default(),
        has_pressure: true,
        stopped: None,
        also_stopped: Vec::new(),
        ended: false,
    }
}
