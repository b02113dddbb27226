//! Slurm job 7 in simulated time, with a GPU for each rank. It is healthy until a test changes it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use steadyd::diagnose::Diagnoser;
use steadyd::model::answer::Answer;
use steadyd::model::cause::Cause;
use steadyd::model::finding::Finding;
use steadyd::model::gpu::{Driver, Gpu, GpuProcess, Identity};
use steadyd::model::host::Pressures;
use steadyd::model::measure::Measure;
use steadyd::model::report::Report;
use steadyd::model::snapshot::Snapshot;
use steadyd::model::training::{Message, Pool, Received};
use steadyd::model::workload::{
    Member, Tick, Trace, TracedStall, Usage, Workload, WorkloadKind, WorkloadProfile,
};
use steadyd::render::catalogue::exposition;

use super::trainer::{Step, Trainer, step};
use crate::support::Metrics;
use steadyd::model::time::{Moment, Monotonic, Wall};

pub const GIB: u64 = 1 << 30;
const FIRST_PID: u32 = 100;

/// Where one rank stands.
#[derive(Clone, Copy)]
pub struct At {
    pub rank: u32,
    pub second: u64,
    pub steps: u64,
}

type Edit = Box<dyn Fn(At, &mut Message)>;

pub struct Job {
    pub ranks: u32,
    pub has_gpus: bool,
    /// Seconds between samples.
    pub interval: u64,
    pub profile: WorkloadProfile,
    /// By rank and step number.
    pub plan: Box<dyn Fn(u32, u64) -> Step>,
    pub edit: Edit,
    pub is_alive: fn(At) -> bool,
    pub is_heard: fn(At) -> bool,
    /// Utilization and watts.
    pub load: fn(At) -> (f64, f64),
    /// What the job's tasks lose in each second: `Compaction`, `DiskIo` or `CpuContention`.
    pub stall: fn(u64) -> Option<(Cause, f64)>,
}

impl Default for Job {
    fn default() -> Self {
        Self {
            ranks: 1,
            has_gpus: true,
            interval: 1,
            profile: WorkloadProfile { allowed_cpus: Some(16), ..WorkloadProfile::default() },
            plan: Box::new(|_, _| step(0.25)),
            edit: Box::new(|_, _| ()),
            is_alive: |_| true,
            is_heard: |_| true,
            load: |_| (1.0, 650.0),
            stall: |_| None,
        }
    }
}

/// Nearly all of the GPU is reserved, as it is under any caching allocator.
fn healthy_pool(rank: u32) -> Pool {
    Pool {
        uuid: Some(format!("GPU-{rank}")),
        total_bytes: Some(80 * GIB),
        allocated_bytes: Some(40 * GIB),
        reserved_bytes: Some(78 * GIB),
        peak_allocated_bytes: Some(70 * GIB),
        inactive_split_bytes: Some(GIB),
        retries: Some(0),
        ooms: Some(0),
        frees: Some(0),
        ..Pool::default()
    }
}

impl Job {
    pub fn stepping(self, plan: impl Fn(u32, u64) -> Step + 'static) -> Self {
        Self { plan: Box::new(plan), ..self }
    }

    pub fn saying(self, edit: impl Fn(At, &mut Message) + 'static) -> Self {
        Self { edit: Box::new(edit), ..self }
    }

    pub fn run(&self, seconds: u64) -> Outcome {
        let (mut diagnoser, mut report) = (Diagnoser::default(), Report::default());
        let mut ranks: Vec<_> =
            (0..self.ranks).map(|rank| (Trainer::default(), gpu(rank))).collect();
        let (mut pressure, mut stalls) = (Pressures::default(), Vec::new());
        let (mut messages, mut findings) = (Vec::new(), BTreeMap::new());
        let mut raised = Vec::new();
        for second in 0..=seconds {
            let mut members = Vec::new();
            for (rank, (trainer, gpu)) in (0..).zip(&mut ranks) {
                let mut message = trainer.report(second as f64, |number| (self.plan)(rank, number));
                let (at, pid) = (At { rank, second, steps: trainer.steps }, FIRST_PID + rank);
                self.drive(gpu, at);
                if (self.is_alive)(at) {
                    members.push(Member { pid, cpus: None });
                    message.rank = Some(rank);
                    message.devices.extend(self.has_gpus.then(|| healthy_pool(rank)));
                    (self.edit)(at, &mut message);
                    let received =
                        Received { pid, at: Monotonic(second as f64), message: Arc::new(message) };
                    messages.extend((self.is_heard)(at).then_some(received));
                }
            }
            self.lose_time(second, &mut pressure, &mut stalls);
            if second % self.interval == 0 {
                let tick = self.tick(second, members, pressure, std::mem::take(&mut stalls));
                let mut snapshot = Snapshot {
                    at: tick.at,
                    new_ticks: vec![Arc::clone(&tick)],
                    tick,
                    has_fresh_tick: true,
                    ..Snapshot::default()
                };
                snapshot.inbox.messages = std::mem::take(&mut messages);
                if self.has_gpus {
                    snapshot.gpus.driver = Some(Driver::default());
                    snapshot.gpus.devices = ranks.iter().map(|(_, gpu)| gpu.clone()).collect();
                }
                report = diagnoser.report(snapshot, true);
                for finding in &report.findings {
                    if !raised.contains(&finding.id) {
                        raised.push(finding.id.clone());
                    }
                }
                for finding in
                    report.findings.iter().filter(|finding| finding.subject.is_workload("7"))
                {
                    assert!(!finding.evidence.is_empty() && !finding.fix.is_empty(), "{finding:?}");
                    findings.insert(finding.id.clone(), finding.clone());
                }
            }
        }
        let why = diagnoser.why(&report, 86_400.0, None).unwrap();
        super::golden::note(&why, &raised);
        Outcome { why, report, findings }
    }

    fn drive(&self, gpu: &mut Gpu, at: At) {
        let (utilization, watts) = (self.load)(at);
        gpu.measures.extend([(Measure::Utilization, Ok(utilization)), (Measure::Power, Ok(watts))]);
        if at.second > 0 {
            gpu.observed_seconds += 1.0;
            gpu.busy_seconds += utilization;
        }
        let process =
            GpuProcess { pid: FIRST_PID + at.rank, memory: Some(79 * GIB), compute: true };
        gpu.processes = Ok((self.is_alive)(at).then_some(process).into_iter().collect());
    }

    fn lose_time(&self, second: u64, pressure: &mut Pressures, traced: &mut Vec<TracedStall>) {
        let (cause, seconds) = (self.stall)(second).unwrap_or((Cause::DiskIo, 0.0));
        match cause {
            Cause::DiskIo => *pressure.io.some.get_or_insert(0.0) += seconds,
            Cause::CpuContention => *pressure.cpu.some.get_or_insert(0.0) += seconds,
            _ => traced.push(TracedStall {
                cause,
                start: Monotonic(second as f64 - seconds),
                seconds,
                pid: FIRST_PID,
                process: "pt_data_worker".into(),
                cgroup_id: 0,
                workloads: vec!["7".into()],
            }),
        }
    }

    fn tick(
        &self,
        second: u64,
        members: Vec<Member>,
        pressure: Pressures,
        stalls: Vec<TracedStall>,
    ) -> Arc<Tick> {
        let workload = Workload {
            id: "7".into(),
            kind: WorkloadKind::Slurm,
            ended: members.is_empty(),
            profile: Arc::new(WorkloadProfile { members, ..self.profile.clone() }),
            usage: Usage { pressure: Some(pressure), ..Usage::default() },
            has_pressure: true,
            stopped: None,
        };
        Arc::new(Tick {
            at: Moment { monotonic: Monotonic(second as f64), wall: Wall(second as f64) },
            workloads: vec![workload],
            trace: Some(Trace { stalls, lost: 0 }),
            sees_all_processes: true,
            ..Tick::default()
        })
    }
}

fn gpu(index: u32) -> Gpu {
    Gpu::new(index, Identity { uuid: format!("GPU-{index}"), ..Identity::default() })
}

pub struct Outcome {
    pub report: Report,
    pub why: Answer,
    /// Each that was raised about the job at any time, as it last stood.
    pub findings: BTreeMap<String, Finding>,
}

impl Outcome {
    /// Those findings as "severity id", joined by commas.
    pub fn verdicts(&self) -> String {
        let verdict = |finding: &Finding| format!("{} {}", finding.severity, finding.id);
        self.findings.values().map(verdict).collect::<Vec<_>>().join(", ")
    }

    /// The slow steps that stand as incidents, as "cause seconds", joined by commas.
    pub fn slow_steps(&self) -> String {
        let slow = self.why.incidents.iter().filter(|incident| incident.slow_step);
        slow.map(|one| format!("{} {:.0}", one.cause, one.seconds)).collect::<Vec<_>>().join(", ")
    }

    pub fn metrics(&self) -> Metrics {
        let metrics = Metrics::parse(&exposition(&self.report).unwrap());
        assert_distinct(&metrics);
        metrics
    }
}

/// One repeated series makes Prometheus drop samples.
#[track_caller]
pub fn assert_distinct(metrics: &Metrics) {
    let mut seen = BTreeSet::new();
    metrics
        .0
        .iter()
        .for_each(|series| assert!(seen.insert(series.to_string()), "{series} repeats"));
}

/// From 0 to 1, and the same on every run.
pub fn noise(seed: u64) -> f64 {
    let mix = |x: u64| (x ^ (x >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mix(mix(mix(seed + 1))) >> 11) as f64 / (1_u64 << 53) as f64
}

/// Checks every row before it fails, and names each that is wrong.
#[track_caller]
pub fn assert_rows<'a>(rows: impl IntoIterator<Item = (&'a str, String, &'a str)>) {
    let wrong: Vec<_> = rows
        .into_iter()
        .filter(|(_, found, expected)| found != expected)
        .map(|(case, found, expected)| format!("{case}: {found:?}, not {expected:?}"))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
