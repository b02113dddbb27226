//! A node that moves on a second at a time, with counters as the kernel and the driver keep them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::simulator::parts::{SimulatedGpu, verdicts, workload};
use crate::simulator::tasks;
use steadyd::diagnose::Diagnoser;
use steadyd::model::answer::Answer;
use steadyd::model::cause::Cause;
use steadyd::model::finding::{Finding, Kind};
use steadyd::model::frame::{Frame, NodeFacts};
use steadyd::model::gpu::{GpuEvent, GpuProcess, Poll};
use steadyd::model::host::{Memory, Pressures, Shm, Vmstat};
use steadyd::model::look::{Look, RankLook, Role, Sleep};
use steadyd::model::measure::Measure::{self, *};
use steadyd::model::part::Parts;
use steadyd::model::question::Question;
use steadyd::model::reading::Gap;
use steadyd::model::report::Report;
use steadyd::model::rules::Rules;
use steadyd::model::stored::Extent;
use steadyd::model::tick::Tick;
use steadyd::model::time::{Moment, Wall};
use steadyd::model::timeline::Timeline;
use steadyd::model::workload::{Usage, Workload, WorkloadId, WorkloadProfile};

pub const GIB: u64 = 1 << 30;
pub const JOB: &str = "4412";
pub const WORKING: [(Measure, f64); 5] = [
    (Utilization, 0.98),
    (Power, 600.0),
    (TensorActivity, 0.5),
    (DramActivity, 0.4),
    (SmClock, 1.7e9),
];
pub const SPINNING: [(Measure, f64); 5] = [
    (Utilization, 1.0),
    (Power, 130.0),
    (TensorActivity, 0.0),
    (DramActivity, 0.01),
    (SmClock, 1.98e9),
];
const BUILT_WITH: [(Measure, f64); 8] = [
    (PowerLimit, 700.0),
    (MemoryUsed, 0.0),
    (ThrottleThermal, 0.0),
    (PcieWidth, 16.0),
    (PcieMaxWidth, 16.0),
    (PcieGeneration, 5.0),
    (PcieMaxGeneration, 5.0),
    (NvlinksUp, 18.0),
];

pub struct Node {
    pub gpus: Vec<SimulatedGpu>,
    /// What the host thread reads next.
    pub tick: Tick,
    /// What waits for the next frame.
    pub pending: Frame,
    /// By pid: what ranks' tasks do in this second. Any other rank just runs.
    pub doing: BTreeMap<u32, RankLook>,
    /// False as on a kernel with no `schedstat`.
    pub shows_tasks: bool,
    /// Every other poll of the GPUs comes just after its frame.
    pub polls_late: bool,
    /// Seconds between frames.
    pub interval: u64,
    pub frames: Vec<Frame>,
    pub report: Arc<Report>,
    /// Every kind of finding that was ever raised.
    pub raised: Vec<String>,
    pub logged_incidents: usize,
    diagnoser: Diagnoser,
}

impl Node {
    /// Its first second is the one after `tick`'s.
    pub fn new(gpus: Vec<SimulatedGpu>, tick: Tick) -> Self {
        let (pending, frames, report, raised, diagnoser) = Default::default();
        Self {
            gpus,
            tick,
            pending,
            doing: BTreeMap::new(),
            shows_tasks: true,
            polls_late: false,
            interval: 1,
            frames,
            report,
            raised,
            logged_incidents: 0,
            diagnoser,
        }
    }

    /// A job with a rank on each GPU that has done well for a minute.
    pub fn training(gpus: u32) -> Self {
        let mut node = Self::starting(gpus);
        node.run(60);
        node
    }

    /// The same job, when the daemon has not seen it yet.
    pub fn starting(gpus: u32) -> Self {
        let measures = [&BUILT_WITH[..], &WORKING].concat();
        let mut tick = Tick { sees_all_processes: true, ..Tick::default() };
        tick.host.pressure = Ok(no_pressure());
        tick.host.shm = Ok(Shm { size: 256 * GIB, used: 0 });
        tick.host.memory = Ok(Memory { total: Some(512 * GIB), ..Memory::default() });
        tick.host.vmstat = Ok(Vmstat {
            compaction_stalls: Some(0),
            reclaim_stalls: Some(0),
            swap_in_bytes: Some(0),
            ..Vmstat::default()
        });
        let mut node = Self::new((0..gpus).map(|_| SimulatedGpu::new(&measures)).collect(), tick);
        node.start_job(JOB, 100, 0..gpus);
        node
    }

    /// The rank on GPU N has the pid `first_pid` + N.
    pub fn start_job(&mut self, id: &str, first_pid: u32, gpus: std::ops::Range<u32>) -> &mut Self {
        let pids: Vec<u32> = gpus.clone().map(|index| first_pid + index).collect();
        for (index, pid) in gpus.zip(&pids) {
            self.processes(index).push(GpuProcess { pid: *pid, memory: Some(GIB), compute: true });
        }
        let usage = Usage {
            pressure: Some(no_pressure()),
            anonymous: Some(30 * GIB),
            cache: Some(GIB),
            limit_events: Some(0),
            swapped_in_bytes: Some(0),
            thrashed_pages: Some(0),
            throttled_seconds: Some(0.0),
            kernel_seconds: Some(0.0),
            ..Usage::default()
        };
        self.tick.workloads.push(Workload { usage, ..workload(id, &pids) });
        self
    }

    /// The GPUs stand empty for a second, and what they taught of the job's level is gone.
    pub fn start_again(&mut self) -> &mut Self {
        let processes: Vec<_> =
            self.gpus.iter_mut().map(|gpu| std::mem::take(&mut gpu.processes)).collect();
        self.run(1).gpus.iter_mut().zip(processes).for_each(|(gpu, own)| gpu.processes = own);
        self
    }

    pub fn end_jobs(&mut self) -> &mut Self {
        self.tick.workloads.clear();
        self.gpus.iter_mut().for_each(|gpu| gpu.processes.clear());
        self.busy(0.0)
    }

    pub fn job(&mut self) -> &mut Workload {
        &mut self.tick.workloads[0]
    }

    pub fn profile(&mut self, change: impl FnOnce(&mut WorkloadProfile)) -> &mut Self {
        change(Arc::make_mut(&mut self.job().profile));
        self
    }

    pub fn with(&mut self, change: impl FnOnce(&mut Self)) -> &mut Self {
        change(self);
        self
    }

    pub fn processes(&mut self, gpu: u32) -> &mut Vec<GpuProcess> {
        &mut self.gpus[gpu as usize].processes
    }

    pub fn set(&mut self, gpu: usize, measures: &[(Measure, f64)]) -> &mut Self {
        let readings = measures.iter().map(|(measure, value)| (*measure, Ok(*value)));
        self.gpus[gpu].measures.extend(readings);
        self
    }

    pub fn set_all(&mut self, measures: &[(Measure, f64)]) -> &mut Self {
        (0..self.gpus.len()).for_each(|gpu| _ = self.set(gpu, measures));
        self
    }

    /// The driver stops giving these, on every GPU.
    pub fn withhold(&mut self, measures: &[Measure]) -> &mut Self {
        for gpu in &mut self.gpus {
            gpu.measures.extend(measures.iter().map(|measure| (*measure, Err(Gap::Stale))));
        }
        self
    }

    pub fn busy(&mut self, share: f64) -> &mut Self {
        self.set_all(&[(Utilization, share)])
    }

    pub fn run(&mut self, seconds: u32) -> &mut Self {
        self.each(seconds, |_| {})
    }

    /// Each rank of the first job loses `share` of each second to a cause.
    pub fn stall(&mut self, cause: Cause, share: f64, seconds: u32) -> &mut Self {
        self.each(seconds, |node| {
            node.count_stall(cause, share);
            node.ranks()
                .into_iter()
                .for_each(|pid| tasks::stall(node.tasks_of(pid), 0, cause, share));
        })
    }

    /// Some other task in the first job's cgroup does.
    pub fn bystander(&mut self, cause: Cause, share: f64, seconds: u32) -> &mut Self {
        self.each(seconds, |node| node.count_stall(cause, share))
    }

    /// The first job's ranks wait for workers that are busy for `share` of the time.
    pub fn load(&mut self, share: f64, seconds: u32) -> &mut Self {
        self.each(seconds, |node| {
            node.ranks().into_iter().for_each(|pid| node.wait_for_workers(pid, 0.5, share));
        })
    }

    pub fn wait_for_workers(&mut self, pid: u32, waiting: f64, busy: f64) {
        let worker = |at| tasks::task(pid * 100 + at, Role::Loader, &[(Sleep::Queue, 1.0 - busy)]);
        let mut look = tasks::rank(pid, &[(Sleep::Queue, waiting)]);
        look.tasks.extend((0..2).map(worker));
        self.doing.insert(pid, look);
    }

    fn ranks(&mut self) -> Vec<u32> {
        self.job().profile.members.iter().map(|member| member.pid).collect()
    }

    pub fn tasks_of(&mut self, pid: u32) -> &mut RankLook {
        self.doing.entry(pid).or_insert_with(|| tasks::rank(pid, &[]))
    }

    /// Heat slows a GPU for `share` of each second.
    pub fn throttle(&mut self, gpu: usize, share: f64, seconds: u32) -> &mut Self {
        self.each(seconds, |node| {
            let before = node.gpus[gpu].get(ThrottleThermal).unwrap_or(0.0);
            node.set(gpu, &[(ThrottleThermal, before + share)]);
        })
    }

    /// The GPUs work for some seconds and then stand still, over and over.
    pub fn cycle(
        &mut self,
        times: u32,
        work: u32,
        rest: impl Fn(&mut Self) -> &mut Self,
    ) -> &mut Self {
        for _ in 0..times {
            self.busy(0.98).run(work).busy(0.0);
            self.gpus.iter_mut().for_each(|gpu| gpu.dips += 1);
            rest(self);
        }
        self
    }

    pub fn each(&mut self, seconds: u32, mut happen: impl FnMut(&mut Self)) -> &mut Self {
        for _ in 0..seconds {
            happen(self);
            self.advance();
        }
        self
    }

    /// In the first job's cgroup, and the node's counters.
    pub fn count_stall(&mut self, cause: Cause, seconds: f64) {
        let Tick { host, workloads, pauses, .. } = &mut self.tick;
        let (vmstat, usage) = (host.vmstat.as_mut().expect("vmstat"), &mut workloads[0].usage);
        let mut uncounted = no_pressure();
        let pressure = usage.pressure.as_mut().unwrap_or(&mut uncounted);
        let count = |counter: &mut Option<u64>| *counter = counter.map(|before| before + 100);
        let waited = match cause {
            Cause::MachinePause => return pauses.push(seconds),
            Cause::CpuLimit | Cause::CpuContention => &mut pressure.cpu,
            Cause::DiskIo | Cause::NetworkStorage => &mut pressure.io,
            _ => &mut pressure.memory,
        };
        waited.some = waited.some.map(|before| before + seconds);
        match cause {
            Cause::Compaction => count(&mut vmstat.compaction_stalls),
            Cause::Reclaim => count(&mut vmstat.reclaim_stalls),
            Cause::Swap => {
                count(&mut usage.swapped_in_bytes);
                vmstat.swap_in_bytes = vmstat.swap_in_bytes.map(|before| before + 100 * 4096);
            }
            Cause::MemoryLimit => count(&mut usage.limit_events),
            Cause::CpuLimit => {
                usage.throttled_seconds = usage.throttled_seconds.map(|before| before + seconds);
            }
            _ => {}
        }
        if matches!(cause, Cause::Compaction | Cause::Reclaim | Cause::MemoryLimit) {
            usage.kernel_seconds = usage.kernel_seconds.map(|before| before + seconds);
        }
    }

    /// One second passes.
    pub fn advance(&mut self) {
        let monotonic = self.tick.at.monotonic + 1.0;
        self.tick.at = Moment { monotonic, wall: Wall(1.7e9 + monotonic.0) };
        if !self.gpus.is_empty() {
            let gpus = (0..).zip(&mut self.gpus).map(|(index, gpu)| gpu.poll(index)).collect();
            let poll = Poll { gpus, ..Poll::default() };
            self.pending.gpu_events.push(GpuEvent::Polled { at: monotonic, poll });
        }
        // As in the daemon, only the ranks that the last report asked for are looked at.
        let (mut doing, wanted) = (std::mem::take(&mut self.doing), &self.report.closer_look);
        let look = |pid: &u32| doing.remove(pid).unwrap_or_else(|| tasks::rank(*pid, &[]));
        if self.shows_tasks && !wanted.is_empty() {
            self.pending.looks.push(Look { ranks: wanted.iter().map(look).collect() });
        }
        let is_late = self.polls_late && (monotonic.0 as u64).is_multiple_of(2);
        let late = self.pending.gpu_events.pop_if(|_| is_late);
        if (monotonic.0 as u64).is_multiple_of(self.interval) {
            self.send_frame();
        }
        self.pending.gpu_events.extend(late);
    }

    fn send_frame(&mut self) {
        let frame = Frame {
            at: self.tick.at,
            ready: true,
            ticks: vec![Arc::new(self.tick.clone())],
            has_fresh_tick: true,
            node: NodeFacts { sees_every_gpu: true, ..NodeFacts::default() },
            ..std::mem::take(&mut self.pending)
        };
        self.tick.pauses.clear();
        self.tick.trace.iter_mut().for_each(|trace| trace.stalls.clear());
        self.report = self.diagnoser.step(&frame, &Rules::default());
        self.frames.push(frame);

        for time in self.report.gpu_time.values() {
            assert!((time.busy + time.idle.total() - time.observed).abs() < 1e-6, "{time:?}");
        }
        self.logged_incidents += self.report.closed_incidents.len();
        for finding in &self.report.findings {
            if !self.raised.contains(&finding.id) {
                self.raised.push(finding.id.clone());
            }
        }
    }

    pub fn verdicts(&self) -> String {
        verdicts(&self.report.findings)
    }

    #[track_caller]
    pub fn finding(&self, kind: Kind) -> &Finding {
        let found = self.report.findings.iter().find(|finding| finding.id == kind.name());
        found.unwrap_or_else(|| panic!("no {kind} among {:?}", self.verdicts()))
    }

    pub fn ask(&self, since: f64, workload: Option<&str>) -> Result<Answer, String> {
        self.diagnoser.why(since, workload)
    }

    /// What it would tell `why --nodes`, as that would receive it.
    pub fn parts(&self, question: &Question) -> Parts {
        let answerer = self.diagnoser.answerer();
        let part = |id: &WorkloadId| {
            let question = Question { workload: Some(id.to_string()), ..question.clone() };
            answerer.part(&question, &answerer.ask(&question, Extent::default()).unwrap())
        };
        let parts =
            answerer.parts(answerer.workloads_of_run(question).iter().filter_map(part).collect());
        assert!(parts.is_plausible());
        serde_json::from_slice(&serde_json::to_vec(&parts).unwrap()).unwrap()
    }

    pub fn timeline(&self, since: f64) -> Timeline {
        let period =
            self.diagnoser.answerer().period(&Question { since, ..Question::default() }, None);
        self.diagnoser.answerer().timeline(&period, None)
    }

    pub fn why(&self, since: f64) -> Answer {
        self.ask(since, None).expect("an answer")
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        super::golden::note(&self.why(86_400.0), &self.raised);
    }
}

fn no_pressure() -> Pressures {
    let mut all = Pressures::default();
    (all.cpu.some, all.memory.some, all.io.some) = (Some(0.0), Some(0.0), Some(0.0));
    all
}

/// Idle seconds by cause, in the answer's order.
pub fn idle(why: &Answer) -> String {
    let notable = why.idle.iter().filter(|share| share.seconds >= 0.5);
    notable
        .map(|share| format!("{} {:.0}", share.cause, share.seconds))
        .collect::<Vec<_>>()
        .join(", ")
}
