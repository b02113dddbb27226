//! Follows one reporting process: its steps, loader wait and memory pools.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::loader_wait::LoaderWait;
use super::main_loader::Loaders;
use super::pace::Pace;
use super::steps::{SlowStep, StepWatch, WARM_UP_STEPS};
use super::worker_memory::WorkerMemory;
use crate::model::gpu::Gpu;
use crate::model::measure::Measure;
use crate::model::snapshot::Snapshot;
use crate::model::time::Monotonic;
use crate::model::training::{
    Loader, MOST_RECENT, MainLoader, Message, Pool, RankReport, Received,
};
use crate::model::workload::WorkloadId;

const FRESH_SECONDS: f64 = 10.0;
/// Pools are sampled this often, and ten minutes of samples are kept.
const POOL_SECONDS: f64 = 2.0;
const POOL_SAMPLES: usize = 300;
/// A process that marks no steps is taken to be past its start-up after this long.
const WARM_UP_SECONDS: f64 = 60.0;
/// Or once it has fetched more batches than this.
const MOST_BATCHES_AT_START: u64 = 2;
/// Or once more readings than this found its GPU in use. Copying the weights explains a few.
const MOST_BUSY_AT_START: u64 = 2;
/// The utilization from which a GPU is in use.
const IN_USE: f64 = 0.05;
/// A slow step may have begun this long before its rank was first heard.
const UNHEARD_SECONDS: f64 = 60.0;
/// A process that an OOM kills has stopped reporting after this long.
const DYING_SECONDS: f64 = 15.0;
/// A loader has stopped, and is not just slow, after this many seconds and this many usual steps.
const LOADER_SILENCE: (f64, f64) = (20.0, 10.0);

#[derive(Clone, Copy, Debug, Default)]
pub struct PoolSample {
    pub at: Monotonic,
    pub steps: u64,
    pub allocated: u64,
    pub reserved: u64,
    pub peak: u64,
    pub retries: u64,
    pub ooms: u64,
    pub frees: u64,
}

pub struct Rank {
    /// Tells it from a later process with the same pid.
    pub serial: u64,
    pub latest: Received,
    /// Its workload and its `rank` label, once the host thread has found the process.
    pub place: Option<(WorkloadId, String)>,
    /// The rank that it had claimed when it got that label.
    pub claim: Option<u32>,
    /// The `gpu` and `uuid` labels by the job's device index. They outlast NVML's list of pids.
    joined: BTreeMap<u32, (String, String)>,
    pub steps: StepWatch,
    pub pace: Pace,
    /// When a step or a batch last finished.
    pub progressed: Monotonic,
    /// By the job's device index, from the end of the warm-up.
    pub pools: BTreeMap<u32, VecDeque<PoolSample>>,
    /// Those that the latest frame brought.
    pub new_slow_steps: Vec<SlowStep>,
    /// The same, each with the time of the message before it.
    pub new_messages: Vec<(Monotonic, Received)>,
    /// Since its latest message. The reporter is stopped with it, and cannot know.
    pub has_been_stopped: bool,
    /// The middle of the last slow step. One rank's steps cannot overlap, whatever it says.
    slow_until: Monotonic,
    pub first_heard: Monotonic,
    /// When it was first heard to be past its first batches.
    pub under_way: Option<Monotonic>,
    /// The frames in which one of its GPUs was in use.
    busy_readings: u64,
    last_oom: Option<Monotonic>,
    pub loader_wait: LoaderWait,
    /// When it last did anything but wait for a batch.
    not_loading_at: Monotonic,
    loaders: Loaders,
    pub worker_memory: WorkerMemory,
}

fn oom_count(message: &Message) -> u64 {
    message.devices.iter().filter_map(|pool| pool.ooms).fold(0, u64::saturating_add)
}

pub fn step_count(message: &Message) -> u64 {
    message.steps.as_ref().map_or(0, |steps| steps.count)
}

pub fn batch_count(message: &Message) -> u64 {
    message.loaders.iter().map(|loader| loader.batches).sum()
}

impl Rank {
    pub fn new(serial: u64, first: &Received) -> Self {
        Self {
            serial,
            latest: Received { pid: first.pid, at: first.at - 1.0, message: Arc::default() },
            place: None,
            claim: None,
            joined: BTreeMap::new(),
            steps: StepWatch::default(),
            pace: Pace::default(),
            slow_until: first.at - UNHEARD_SECONDS,
            progressed: first.at,
            pools: BTreeMap::new(),
            new_slow_steps: Vec::new(),
            new_messages: Vec::new(),
            has_been_stopped: false,
            first_heard: first.at,
            under_way: None,
            busy_readings: 0,
            last_oom: None,
            loader_wait: LoaderWait::default(),
            not_loading_at: first.at,
            loaders: Loaders::default(),
            worker_memory: WorkerMemory::default(),
        }
    }

    pub fn absorb(&mut self, received: &Received) {
        let before = std::mem::replace(&mut self.latest, received.clone());
        let (now, message, old) = (received.at, &received.message, &before.message);
        let (steps, batches) = (step_count(message), batch_count(message));
        if (steps, batches) != (step_count(old), batch_count(old)) {
            self.progressed = now;
        }
        // The first message after a stop puts all of it down to whatever the trainer was in.
        let has_run = !std::mem::take(&mut self.has_been_stopped);
        self.new_messages.extend(has_run.then(|| (before.at, received.clone())));
        let waited = [message, old].map(|each| each.waited_for_batches().unwrap_or(0.0));
        if !has_run || self.progressed == now || waited[0] - waited[1] < (now - before.at) * 0.8 {
            self.not_loading_at = now;
        }
        self.loaders.absorb(message);
        self.worker_memory.absorb(now, message.worker_bytes());
        if oom_count(message) > oom_count(old) {
            self.last_oom = Some(now);
        }
        let recent = message.steps.as_ref().map_or(&[][..], |steps| &steps.recent);
        // A full list may be a sample of the new steps. A shorter one is the very last of them.
        let stride = match recent.len() {
            MOST_RECENT => steps.saturating_sub(step_count(old)) as f64 / MOST_RECENT as f64,
            _ => 1.0,
        };
        for (later, (seconds, ago)) in (0..recent.len()).rev().zip(recent) {
            let number = steps.saturating_sub((later as f64 * stride) as u64);
            self.pace.observe(number, *seconds);
            let slow = self.steps.observe(number, now - *ago, *seconds);
            if let Some(slow) = slow.filter(|slow| slow.start() >= self.slow_until) {
                self.slow_until = slow.end - slow.seconds / 2.0;
                self.new_slow_steps.push(slow);
            }
        }
        self.pace.mark(now, steps, batches);

        // The wait for the very first batches is start-up.
        self.under_way = self.under_way.or((batches >= 2 || steps >= 2).then_some(now));
        let total = self.under_way.and(message.waited_for_batches());
        self.loader_wait.absorb(now, total.filter(|_| has_run));

        self.pools.retain(|index, _| message.devices.iter().any(|pool| pool.index == *index));
        if steps > WARM_UP_STEPS || (steps == 0 && now - self.first_heard >= WARM_UP_SECONDS) {
            message.devices.iter().for_each(|pool| self.sample(pool, now, steps));
        }
    }

    fn sample(&mut self, pool: &Pool, at: Monotonic, steps: u64) {
        let samples = self.pools.entry(pool.index).or_default();
        // The newest sample is always the latest message's.
        if samples.len() >= 2
            && samples[samples.len() - 1].at - samples[samples.len() - 2].at < POOL_SECONDS * 0.9
        {
            samples.pop_back();
        } else if samples.len() == POOL_SAMPLES {
            samples.pop_front();
        }
        let sizes = [pool.allocated_bytes, pool.reserved_bytes, pool.peak_allocated_bytes];
        let [allocated, reserved, peak] = sizes.map(Option::unwrap_or_default);
        let [retries, ooms, frees] =
            [pool.retries, pool.ooms, pool.frees].map(Option::unwrap_or_default);
        samples.push_back(PoolSample {
            at,
            steps,
            allocated,
            reserved,
            peak,
            retries,
            ooms,
            frees,
        });
    }

    /// Whether it had yet to finish a step, fetch a few batches or use its GPU when it sent this.
    pub fn is_starting(&self, received: &Received) -> bool {
        let has_stepped = step_count(&received.message) > 0;
        let has_fetched = batch_count(&received.message) > MOST_BATCHES_AT_START;
        let has_used_its_gpu = self.busy_readings > MOST_BUSY_AT_START;
        let is_young = received.at - self.first_heard < WARM_UP_SECONDS;
        is_young && !has_stepped && !has_fetched && !has_used_its_gpu
    }

    /// Whether it went on after its last OOM. One that dies of it also reports it.
    pub fn outlived_oom(&self) -> bool {
        self.last_oom.is_some_and(|at| self.progressed > at || self.latest.at - at >= DYING_SECONDS)
    }

    pub fn join_gpus(&mut self, snapshot: &Snapshot) {
        let (devices, mut before) =
            (&self.latest.message.devices, std::mem::take(&mut self.joined));
        for pool in devices {
            let labels = gpu_of(snapshot, self.latest.pid, pool, devices.len())
                .map(|gpu| (gpu.index.to_string(), gpu.identity.uuid.clone()))
                .or(before.remove(&pool.index))
                // Two MIG instances, or a lie, can lead to one GPU, and series must stay distinct.
                .filter(|labels| !self.joined.values().any(|taken| taken == labels));
            self.joined.extend(labels.map(|labels| (pool.index, labels)));
        }
        let gpus = snapshot.gpus.devices.iter().filter(|gpu| gpu.has_process(self.latest.pid));
        let is_in_use = |gpu: &Gpu| gpu.get(Measure::Utilization) >= Some(IN_USE);
        self.busy_readings += u64::from(gpus.clone().any(is_in_use));
        gpus.for_each(|gpu| self.pace.note_gpu(gpu));
    }

    /// For how long it has done nothing but wait for one batch.
    pub fn loading_for(&self) -> f64 {
        self.latest.at - self.not_loading_at
    }

    pub fn main_data_loader(&self) -> Option<&Loader> {
        match self.loaders.main()? {
            MainLoader::DataLoader(loader) => Some(loader),
            MainLoader::Other(_) => None,
        }
    }

    pub fn is_fresh(&self, now: Monotonic) -> bool {
        now - self.latest.at <= FRESH_SECONDS
    }

    /// Its slow steps and phases are left at 0, for history to fill in.
    pub fn report(&self, snapshot: &Snapshot) -> Option<RankReport> {
        let ((workload, rank), message, pid) =
            (self.place.clone()?, &self.latest.message, self.latest.pid);
        let alive = snapshot.workload(&workload).is_some_and(|workload| workload.has_member(pid));
        let labels = |pool: &Pool| {
            let unknown = || ("unknown".into(), format!("cuda:{}", pool.index));
            self.joined.get(&pool.index).cloned().unwrap_or_else(unknown)
        };
        Some(RankReport {
            workload,
            rank,
            pid,
            message: Arc::clone(message),
            fresh: alive && self.is_fresh(snapshot.at.monotonic),
            gpus: message.devices.iter().map(labels).collect(),
            loader_wait_share: self.loader_wait.share,
            main_loader: self.loaders.main().cloned(),
            loader_silent_for: Some(self.loading_for()).filter(|seconds| {
                let is_long = |usual: f64| *seconds >= usual * LOADER_SILENCE.1;
                *seconds >= LOADER_SILENCE.0 && self.steps.usual().is_some_and(is_long)
            }),
            slowdown: self.pace.slowdown(),
            slow_steps: 0,
            phase_seconds: 0.0,
        })
    }
}

/// By UUID. A framework that gives none is matched by pid, where that leaves no doubt.
fn gpu_of<'a>(snapshot: &'a Snapshot, pid: u32, pool: &Pool, pools: usize) -> Option<&'a Gpu> {
    let bare = |uuid: &str| {
        uuid.trim_start_matches("GPU-").trim_start_matches("MIG-").to_ascii_lowercase()
    };
    let devices = snapshot.gpus.devices.iter();
    if let Some(uuid) = pool.uuid.as_deref().map(bare) {
        return devices.clone().find(|gpu| {
            bare(&gpu.identity.uuid) == uuid || gpu.mig.iter().any(|mig| bare(&mig.uuid) == uuid)
        });
    }
    let mut used = devices.filter(|gpu| gpu.compute_processes().any(|process| process.pid == pid));
    used.next().filter(|_| pools == 1 && used.next().is_none())
}
