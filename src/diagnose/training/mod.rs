//! Follows each reporting process: its workload, steps, loader wait and memory pools.

mod steps;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use self::steps::{SlowStep, StepWatch, WARM_UP_STEPS};
use super::recent::RecentRate;
use crate::model::gpu::Gpu;
use crate::model::snapshot::Snapshot;
use crate::model::training::{Message, Pool, RankReport, Received};
use crate::model::workload::WorkloadId;

const FRESH_SECONDS: f64 = 10.0;
/// A silent rank's counters stay this long, unless its process is still there.
const LINGER_SECONDS: f64 = 60.0;
const MOST_RANKS: usize = 512;
/// Pools are sampled this often, and ten minutes of samples are kept.
const POOL_SECONDS: f64 = 2.0;
const POOL_SAMPLES: usize = 300;
/// A process that marks no steps is taken to be past its start-up after this long.
const WARM_UP_SECONDS: f64 = 60.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct PoolSample {
    pub at: f64,
    pub steps: u64,
    pub allocated: u64,
    pub peak: u64,
    pub retries: u64,
    pub ooms: u64,
    pub frees: u64,
}

pub struct Rank {
    pub latest: Received,
    /// Its workload and its `rank` label, once the host thread has found the process.
    pub place: Option<(WorkloadId, String)>,
    pub steps: StepWatch,
    /// When a step or a batch last finished.
    pub progressed: f64,
    /// By the job's device index, from the end of the warm-up.
    pub pools: BTreeMap<u32, VecDeque<PoolSample>>,
    /// Slow steps that wait for the stalls of their last second to be measured.
    pub unjudged: Vec<SlowStep>,
    pub slow_steps: u64,
    first_heard: f64,
    /// The share of the time between its last two messages, and of the last minute.
    pub loader_wait_now: Option<f64>,
    loader_wait_share: Option<f64>,
    loader_wait: RecentRate,
}

fn step_count(message: &Message) -> u64 {
    message.steps.as_ref().map_or(0, |steps| steps.count)
}

fn batch_count(message: &Message) -> u64 {
    message.loaders.iter().map(|loader| loader.batches).sum()
}

impl Rank {
    fn new(first: &Received) -> Self {
        Self {
            latest: Received { message: Arc::default(), ..first.clone() },
            place: None,
            steps: StepWatch::default(),
            progressed: first.at,
            pools: BTreeMap::new(),
            unjudged: Vec::new(),
            slow_steps: 0,
            first_heard: first.at,
            loader_wait_now: None,
            loader_wait_share: None,
            loader_wait: RecentRate::default(),
        }
    }

    fn absorb(&mut self, received: Received) {
        let before = std::mem::replace(&mut self.latest, received.clone());
        let (now, message, old) = (received.at, &received.message, &before.message);
        let (steps, batches) = (step_count(message), batch_count(message));
        if (steps, batches) != (step_count(old), batch_count(old)) {
            self.progressed = now;
        }
        let recent = message.steps.as_ref().map_or(&[][..], |steps| &steps.recent);
        let new_steps = steps.saturating_sub(step_count(old));
        for (position, (seconds, ago)) in (1..).zip(recent) {
            // When only a sample of the steps was sent, their numbers are spread over the interval.
            let number = step_count(old)
                + (new_steps as f64 * f64::from(position) / recent.len() as f64) as u64;
            let slow = self.steps.observe(number, now - ago, *seconds);
            self.unjudged.extend(slow.filter(|_| self.unjudged.len() < 64));
        }
        self.steps.mark(now, steps, batches);

        // The wait for the very first batches is start-up.
        let waited = message.loader_wait_seconds.filter(|_| batches >= 2 || steps >= 2);
        let waited_before =
            old.loader_wait_seconds.filter(|_| batch_count(old) >= 2 || step_count(old) >= 2);
        self.loader_wait_now = waited
            .zip(waited_before)
            .filter(|_| now > before.at)
            .map(|(new, old)| ((new - old) / (now - before.at)).clamp(0.0, 1.0));
        self.loader_wait_share = self.loader_wait.update(now, waited).map(|share| share.min(1.0));

        self.pools.retain(|index, _| message.devices.iter().any(|pool| pool.index == *index));
        if steps > WARM_UP_STEPS || (steps == 0 && now - self.first_heard >= WARM_UP_SECONDS) {
            message.devices.iter().for_each(|pool| self.sample(pool, now, steps));
        }
    }

    fn sample(&mut self, pool: &Pool, at: f64, steps: u64) {
        let samples = self.pools.entry(pool.index).or_default();
        // The newest sample is always the latest message's.
        if samples.len() >= 2
            && samples[samples.len() - 1].at - samples[samples.len() - 2].at < POOL_SECONDS * 0.9
        {
            samples.pop_back();
        } else if samples.len() == POOL_SAMPLES {
            samples.pop_front();
        }
        let [allocated, peak, retries, ooms, frees] =
            [pool.allocated_bytes, pool.peak_allocated_bytes, pool.retries, pool.ooms, pool.frees]
                .map(Option::unwrap_or_default);
        samples.push_back(PoolSample { at, steps, allocated, peak, retries, ooms, frees });
    }

    pub fn is_fresh(&self, now: f64) -> bool {
        now - self.latest.at <= FRESH_SECONDS
    }

    fn report(&self, snapshot: &Snapshot) -> Option<RankReport> {
        let ((workload, rank), message, pid) =
            (self.place.clone()?, &self.latest.message, self.latest.pid);
        let alive = snapshot.workload(&workload).is_some_and(|workload| workload.has_member(pid));
        let mut gpus: Vec<(String, String)> = Vec::new();
        for pool in &message.devices {
            let joined = gpu_of(snapshot, pid, pool, message.devices.len())
                .map(|gpu| (gpu.index.to_string(), gpu.identity.uuid.clone()));
            // Two MIG instances, or a lie, can lead to one GPU, and series must stay distinct.
            gpus.push(
                joined
                    .filter(|labels| !gpus.contains(labels))
                    .unwrap_or_else(|| ("unknown".into(), format!("cuda:{}", pool.index))),
            );
        }
        Some(RankReport {
            workload,
            rank,
            pid,
            message: Arc::clone(message),
            fresh: alive && self.is_fresh(snapshot.at.monotonic),
            gpus,
            loader_wait_share: self.loader_wait_share,
            slowdown: self.steps.slowdown(),
            slow_steps: self.slow_steps,
            phase_seconds: self.steps.phase_seconds,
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

#[derive(Default)]
pub struct Ranks(pub BTreeMap<u32, Rank>);

impl Ranks {
    pub fn advance(&mut self, snapshot: &Snapshot, messages: Vec<Received>) {
        let now = snapshot.at.monotonic;
        for received in messages {
            // Counts that fell are those of a new process with the same pid.
            let restarted =
                |rank: &Rank| step_count(&received.message) < step_count(&rank.latest.message);
            if self.0.get(&received.pid).map_or(self.0.len() < MOST_RANKS, restarted) {
                self.0.insert(received.pid, Rank::new(&received));
            }
            if let Some(rank) = self.0.get_mut(&received.pid) {
                rank.absorb(received);
            }
        }
        let workload_of =
            |pid: u32| snapshot.tick.workloads.iter().find(|workload| workload.has_member(pid));
        self.0.retain(|pid, rank| {
            now - rank.latest.at <= LINGER_SECONDS || workload_of(*pid).is_some()
        });

        let moved = |(pid, rank): (&u32, &Rank)| {
            let id = &workload_of(*pid)?.id;
            rank.place
                .as_ref()
                .is_none_or(|(known, _)| known != id)
                .then(|| (*pid, Arc::clone(id), rank.latest.message.rank))
        };
        for (pid, workload, number) in self.0.iter().filter_map(moved).collect::<Vec<_>>() {
            let wanted = Some((Arc::clone(&workload), number.unwrap_or(0).to_string()));
            // A restarted rank takes over its series. Two live processes must not share one.
            self.0.retain(|other, rank| rank.place != wanted || workload_of(*other).is_some());
            let taken = self.0.values().any(|rank| rank.place == wanted);
            self.0.entry(pid).and_modify(|rank| {
                rank.place = if taken { Some((workload, format!("pid-{pid}"))) } else { wanted }
            });
        }
    }

    pub fn reports(&self, snapshot: &Snapshot) -> Vec<RankReport> {
        self.0.values().filter_map(|rank| rank.report(snapshot)).collect()
    }

    /// The share of the time that a workload waits for its loader: on one GPU, or at worst.
    pub fn loader_wait(&self, workload: &WorkloadId, gpu: Option<&Gpu>, now: f64) -> Option<f64> {
        let own = || {
            self.0.values().filter(|rank| {
                rank.is_fresh(now) && rank.place.as_ref().is_some_and(|(id, _)| id == workload)
            })
        };
        let on_gpu = |rank: &&Rank| {
            gpu.is_some_and(|gpu| {
                gpu.compute_processes().any(|process| process.pid == rank.latest.pid)
            })
        };
        let worst = |ranks: &mut dyn Iterator<Item = &Rank>| {
            ranks.filter_map(|rank| rank.loader_wait_now).reduce(f64::max)
        };
        worst(&mut own().filter(on_gpu)).or_else(|| worst(&mut own()))
    }
}
