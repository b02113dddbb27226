//! The daemon without its threads or clock: what was parsed goes on through diagnose and render.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use steadyd::collect::host::HostFiles;
use steadyd::collect::workload::{Wanted, WorkloadReader};
use steadyd::config::Config;
use steadyd::diagnose::Diagnoser;
use steadyd::model::answer::Answer;
use steadyd::model::gpu::{GpuEvent, Poll};
use steadyd::model::report::Report;
use steadyd::model::source::Source;
use steadyd::model::tick::Tick;
use steadyd::render::{catalogue, json, terminal};

use crate::{check, seeds, tree};
use steadyd::model::frame::Frame;
use steadyd::model::rules::Rules;
use steadyd::model::time::{Moment, Monotonic, Wall};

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
    let workloads = WorkloadReader::new(&CONFIG).sample(&wanted, Monotonic(0.0));
    assert_eq!(workloads.len(), 2);
    let host = HostFiles::new(&CONFIG.paths).read();
    Tick { host, workloads, sees_all_processes: true, ..Tick::default() }
});

pub struct Daemon {
    pub diagnoser: Diagnoser,
    pub rules: Rules,
    pub report: Arc<Report>,
    /// The next sample's.
    pub poll: Poll,
    pub now: Monotonic,
    pub frames: Vec<Frame>,
}

impl Daemon {
    pub fn new() -> Self {
        LazyLock::force(&TICK);
        Self {
            diagnoser: Diagnoser::default(),
            rules: Rules { gpu_patience: 2.0 * STEP_SECONDS, ..Rules::default() },
            report: Arc::default(),
            poll: HALF_BUSY_GPU.clone(),
            now: Monotonic(1000.0),
            frames: Vec::new(),
        }
    }

    /// One report on a node with a GPU and two workloads, and whatever `fill` puts in.
    pub fn sample(&mut self, fill: impl FnOnce(&mut Frame, &mut Tick)) {
        self.now = self.now + STEP_SECONDS;
        let at = Moment { monotonic: self.now, wall: Wall(1.7e9 + self.now.0) };
        let gpu_events = vec![GpuEvent::Polled { at: self.now, poll: self.poll.clone() }];
        let mut frame =
            Frame { at, ready: true, gpu_events, has_fresh_tick: true, ..Frame::default() };
        let mut tick = Tick { at, ..TICK.clone() };
        fill(&mut frame, &mut tick);
        frame.sources.extend(Source::of_host(&tick.host, 0.0));
        frame.ticks.push(Arc::new(tick));
        self.report = self.diagnoser.step(&frame, &self.rules);
        self.frames.push(frame);
    }

    /// Renders the last report in every form, if there has been one.
    pub fn check(&self) {
        let report = &self.report;
        if !report.snapshot.ready {
            return;
        }
        check::exposition(&catalogue::exposition(report).unwrap());
        check::json(&json::report(report, None));
        check::lines(&terminal::check::audit(report, true, check::PLAIN));

        let why = serde_json::to_value(self.diagnoser.why(900.0, None).unwrap()).unwrap();
        check::json(&why);
        // As `steadyd why` reads it. JSON has no NaN or infinity, so one would fail here.
        let why: Answer = serde_json::from_value(why).unwrap();
        check::lines(&terminal::why::answer(&why, check::PLAIN));
    }
}
