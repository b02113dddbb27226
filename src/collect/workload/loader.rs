//! Counts each rank's loader workers and how hard they work, with no help from the job.

use std::collections::BTreeMap;
use std::path::Path;

use super::followed::Process;
use super::process::{self, LOADER_WORKER, Stat};
use crate::model::cpus::CpuSet;
use crate::model::process::ProcessKey;
use crate::model::time::Monotonic;
use crate::model::workload::LoaderCensus;

/// A worker that is busy for less of the time belongs to a loader that is not in use.
const ACTIVE_SHARE: f64 = 0.05;
/// Workers that are less busy than this have CPUs enough, wherever they may run.
const CROWDED_SHARE: f64 = 0.5;
/// Under forkserver a worker is its rank's grandchild.
const MOST_GENERATIONS: usize = 3;

/// By the pid of the rank. In a configured cgroup, which has none, all are under 0.
#[derive(Default)]
pub struct Loaders(BTreeMap<u32, LoaderWatch>);

#[derive(Default)]
struct LoaderWatch {
    /// Each worker's seconds running or runnable, at the last census.
    busy_seconds: BTreeMap<ProcessKey, f64>,
    active: Vec<ProcessKey>,
    taken: Monotonic,
    census: LoaderCensus,
}

impl Loaders {
    /// A worker that descends from no member is a bystander.
    pub fn count(&mut self, procfs: &Path, members: &[&Process], pids: &[u32], now: Monotonic) {
        let mut workers: BTreeMap<u32, Vec<(u32, Stat)>> = match members {
            [] => [(0, Vec::new())].into(),
            _ => members.iter().map(|member| (member.key.pid, Vec::new())).collect(),
        };
        let is_worker = |pid: &u32| !process::is_named_otherwise(procfs, *pid, LOADER_WORKER);
        for pid in pids.iter().copied().filter(is_worker) {
            let Some(stat) = process::stat(procfs, pid).filter(|stat| stat.name == LOADER_WORKER)
            else {
                continue;
            };
            let mut owner = if members.is_empty() { 0 } else { stat.parent };
            for _ in 1..MOST_GENERATIONS {
                if !workers.contains_key(&owner) {
                    owner = process::stat(procfs, owner).map_or(owner, |stat| stat.parent);
                }
            }
            workers.entry(owner).and_modify(|own| own.push((pid, stat)));
        }
        self.0.retain(|owner, _| workers.contains_key(owner));
        for (owner, own) in workers {
            self.0.entry(owner).or_default().count(procfs, &own, now);
        }
    }

    /// A rank's workers, and how they fare.
    pub fn of(&self, pid: u32) -> (Vec<u32>, LoaderCensus) {
        let known = self.0.get(&pid).map(|watch| {
            (watch.busy_seconds.keys().map(|key| key.pid).collect(), watch.census.clone())
        });
        known.unwrap_or_default()
    }

    pub fn of_all(&self) -> LoaderCensus {
        LoaderCensus::of_all(self.0.values().map(|watch| &watch.census))
    }
}

impl LoaderWatch {
    fn count(&mut self, procfs: &Path, workers: &[(u32, Stat)], now: Monotonic) {
        let ticks_per_second = rustix::param::clock_ticks_per_second() as f64;
        let so_far = |(pid, stat): &(u32, Stat)| {
            let queued = process::run_delay(procfs, *pid).unwrap_or(0.0);
            let key = ProcessKey { pid: *pid, started: stat.started };
            (key, stat.cpu_ticks as f64 / ticks_per_second + queued)
        };
        let busy_seconds: BTreeMap<_, _> = workers.iter().map(so_far).collect();
        let window = now - std::mem::replace(&mut self.taken, now);
        let share = |(key, seconds): (&ProcessKey, &f64)| {
            Some((*key, (seconds - self.busy_seconds.get(key)?) / window))
        };
        let active: Vec<_> = busy_seconds
            .iter()
            .filter_map(share)
            .filter(|(_, share)| *share >= ACTIVE_SHARE)
            .collect();
        let measured = busy_seconds.iter().filter_map(share).count();
        let replaced = !self.active.is_empty()
            && !self.active.iter().any(|key| busy_seconds.contains_key(key));
        let restarts = self.census.restarts + u64::from(replaced && !active.is_empty());
        if !active.is_empty() {
            self.active = active.iter().map(|(key, _)| *key).collect();
        }
        let are_new = busy_seconds.keys().any(|key| !self.busy_seconds.contains_key(key));
        self.busy_seconds = busy_seconds;
        let busy = (!active.is_empty()).then(|| {
            active.iter().map(|(_, share)| share.min(1.0)).sum::<f64>() / active.len() as f64
        });
        let crowded = workers.iter().filter(|_| are_new || busy >= Some(CROWDED_SHARE));
        self.census = LoaderCensus {
            workers: workers.len() as u32,
            active: active.len() as u32,
            asleep: (measured - active.len()) as u32,
            busy,
            most_threads: workers.iter().map(|(_, stat)| stat.threads).max().unwrap_or(0),
            restarts,
            cpus: crowded
                .filter_map(|(pid, _)| process::allowed_cpus(procfs, *pid))
                .reduce(CpuSet::union),
        };
    }
}
