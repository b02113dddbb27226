//! The daemon without its threads or clock: what was parsed goes on through diagnose and render.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use steadyd::collect::host::HostFiles;
use steadyd::collect::workload::{WorkloadReader, Wanted};
use steadyd::config::Config;
use steadyd::diagnose::Diagnoser;
use steadyd::diagnose::track::gpus::GpuTracker;
use steadyd::model::gpu::Poll;
use steadyd::model::source::Source;
use steadyd::model::report::Report;
use steadyd::model::snapshot::{Snapshot};
use steadyd::model::answer::Answer;
use steadyd::model::workload::Tick;
use steadyd::render::{catalogue, json, terminal};

use crate::{check, seeds, tree};

/// Long enough that a few samples get past the rules' warm-ups.
const STEP_SECONDS: f64 = 8.0;

pub static CONFIG: LazyLock<Config> =
    LazyLock::new(|| Config { paths: tree::PATHS.clone(), ..Config::default() });

/// The processes on the GPU: two that share a group on cgroup v2, and one on v1.
pub static PIDS: LazyLock<BTreeSet<u32>> = LazyLock::new(|| [7, 8, 9].into());

static HALF_BUSY_GPU: LazyLock<Poll> =
    LazyLock::new(|| serde_json::from_slice(&seeds::inputs("gpu")[0]).unwrap());

/// Forced before any edit of the tree.
static TICK: LazyLock<Tick> = LazyLock::new(|| {
    let wanted = Wanted { pids: &PIDS, complete: true, facts: &BTreeMap::new() };
    let workloads = WorkloadReader::new(&CONFIG).sample(&wanted, 0.0);
    assert_eq!(workloads.len(), 2);
    let host = HostFiles::new(&CONFIG.paths).read();
    Tick { host, workloads, sees_all_processes: true, ..Tick::default() }
});

pub struct Daemon {
    pub diagnoser: Diagnoser,
    pub report: Report,
    /// The next sample's.
    pub poll: Poll,
    pub now: f64,
    gpus: GpuTracker,
}

impl Daemon {
    pub fn new() -> Self {
        LazyLock::force(&TICK);
        Self {
            diagnoser: Diagnoser::default(),
            report: Report::default(),
            poll: HALF_BUSY_GPU.clone(),
            now: 1000.0,
            gpus: GpuTracker::new(2.0 * STEP_SECONDS, 8),
        }
    }

    /// One report on a node with a GPU and two workloads, and whatever `fill` puts in.
    pub fn sample(&mut self, fill: impl FnOnce(&mut Snapshot, &mut Tick)) {
        self.now += STEP_SECONDS;
        let at = Moment { monotonic: self.now, wall: 1.7e9 + self.now };
        self.gpus.absorb(self.poll.clone(), self.now);
        let gpus = self.gpus.view(self.now);
        let mut snapshot = Snapshot { at, gpus, has_fresh_tick: true, ..Snapshot::default() };
        let mut tick = Tick { at, ..TICK.clone() };
        fill(&mut snapshot, &mut tick);
        let read = tick.host.sources();
        snapshot.sources.extend(read.map(|(name, gap)| Source::new(name, gap, 0.0)));
        snapshot.tick = Arc::new(tick);
        snapshot.new_ticks = vec![Arc::clone(&snapshot.tick)];
        self.report = self.diagnoser.report(snapshot, true);
    }

    /// Renders the last report in every form, if there has been one.
    pub fn check(&self) {
        let report = &self.report;
        if !report.ready {
            return;
        }
        check::exposition(&catalogue::exposition(report).unwrap());
        check::json(&json::report(report));
        check::lines(&terminal::check::audit(report, true, check::PLAIN));

        let why = serde_json::to_value(self.diagnoser.why(report, 900.0, None).unwrap()).unwrap();
        check::json(&why);
        // As `steadyd why` reads it. JSON has no NaN or infinity, so one would fail here.
        let why: Answer = serde_json::from_value(why).unwrap();
        check::lines(&terminal::why::answer(&why, check::PLAIN));
    }
}
