//! Slurm job 7 on the simulated node, with a GPU for each rank. It is healthy until a test changes it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use steadyd::model::answer::Answer;
use steadyd::model::cause::Cause;
use steadyd::model::finding::Finding;
use steadyd::model::gpu::GpuProcess;
use steadyd::model::host::Pressures;
use steadyd::model::measure::Measure;
use steadyd::model::report::Report;
use steadyd::model::tick::{Tick, Trace, TracedStall};
use steadyd::model::training::{Message, Pool, Received};
use steadyd::model::workload::{Member, Usage, Workload, WorkloadProfile};
use steadyd::render::catalogue::exposition;

use super::node::{GIB, Node};
use super::parts::{SimulatedGpu, workload};
use super::tasks;
use super::trainer::{Step, Trainer, step};
use crate::support::Metrics;
use steadyd::model::frame::Frame;
use steadyd::model::time::{Moment, Monotonic};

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
        let mut node = self.node();
        let mut trainers: Vec<_> = (0..self.ranks).map(|_| Trainer::default()).collect();
        let mut findings = BTreeMap::new();
        for second in 0..=seconds {
            let ranks = (0..).zip(&mut trainers);
            let members: Vec<_> = ranks
                .filter_map(|(rank, trainer)| self.train(&mut node, rank, trainer, second))
                .collect();
            node.job().ended = members.is_empty();
            node.profile(|profile| profile.members = members);
            self.lose_time(&mut node, second);
            node.advance();
            for finding in node.report.findings.iter().filter(|each| each.subject.is_workload("7"))
            {
                assert!(!finding.evidence.is_empty() && !finding.fix.is_empty(), "{finding:?}");
                findings.insert(finding.id.clone(), finding.clone());
            }
        }
        let frames = std::mem::take(&mut node.frames);
        Outcome { why: node.why(86_400.0), report: Arc::clone(&node.report), frames, findings }
    }

    /// With eBPF, and with none of the host's own figures.
    fn node(&self) -> Node {
        let job = Workload {
            profile: Arc::new(self.profile.clone()),
            usage: Usage { pressure: Some(Pressures::default()), ..Usage::default() },
            ..workload("7", &[])
        };
        let tick = Tick {
            at: Moment { monotonic: Monotonic(-1.0), ..Moment::default() },
            workloads: vec![job],
            trace: Some(Trace::default()),
            sees_all_processes: true,
            ..Tick::default()
        };
        let gpus = (0..self.ranks).filter(|_| self.has_gpus).map(|_| SimulatedGpu::new(&[]));
        let mut node = Node::new(gpus.collect(), tick);
        node.interval = self.interval;
        node
    }

    /// One second of one rank. `None` when it is not alive.
    fn train(
        &self,
        node: &mut Node,
        rank: u32,
        trainer: &mut Trainer,
        second: u64,
    ) -> Option<Member> {
        let mut message = trainer.report(second as f64, |number| (self.plan)(rank, number));
        let (at, pid) = (At { rank, second, steps: trainer.steps }, FIRST_PID + rank);
        let is_alive = (self.is_alive)(at);
        if self.has_gpus {
            let (utilization, watts) = (self.load)(at);
            node.set(
                rank as usize,
                &[(Measure::Utilization, utilization), (Measure::Power, watts)],
            );
            let process = GpuProcess { pid, memory: Some(79 * GIB), compute: true };
            *node.processes(rank) = is_alive.then_some(process).into_iter().collect();
            message.devices.push(healthy_pool(rank));
        }
        if is_alive && (self.is_heard)(at) {
            message.rank = Some(rank);
            (self.edit)(at, &mut message);
            let at = Monotonic(second as f64);
            node.pending.messages.push(Received { pid, at, message: Arc::new(message) });
        }
        is_alive.then_some(Member { pid, ..Member::default() })
    }

    fn lose_time(&self, node: &mut Node, second: u64) {
        let (cause, seconds) = (self.stall)(second).unwrap_or((Cause::DiskIo, 0.0));
        for pid in FIRST_PID..FIRST_PID + self.ranks {
            if let Some(busy) = self.profile.loader.busy {
                node.wait_for_workers(pid, 0.5, busy);
            }
            if seconds > 0.0 && cause != Cause::Compaction {
                tasks::stall(node.tasks_of(pid), 0, cause, seconds);
            }
        }
        let pressure = node.job().usage.pressure.get_or_insert_default();
        match cause {
            Cause::DiskIo => *pressure.io.some.get_or_insert(0.0) += seconds,
            Cause::CpuContention => *pressure.cpu.some.get_or_insert(0.0) += seconds,
            _ => node.tick.trace.get_or_insert_default().stalls.push(TracedStall {
                cause,
                start: Monotonic(second as f64 - seconds),
                seconds,
                pid: FIRST_PID,
                thread: FIRST_PID,
                process: "pt_data_worker".into(),
                cgroup_id: 0,
                workloads: vec!["7".into()],
            }),
        }
    }
}

pub struct Outcome {
    pub report: Arc<Report>,
    pub frames: Vec<Frame>,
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
