//! Counts PyTorch's loader workers and how hard they work, with no help from the job.

use std::collections::BTreeMap;
use std::path::Path;

use super::process;
use crate::model::time::Monotonic;
use crate::model::workload::{LoaderCensus, ProcessKey};

const WORKER_NAME: &str = "pt_data_worker";
/// A worker that is busy for less of the time belongs to a loader that is not in use.
const ACTIVE_SHARE: f64 = 0.05;

#[derive(Default)]
pub struct LoaderWatch {
    /// Each worker's seconds running or runnable, at the last census.
    busy_seconds: BTreeMap<ProcessKey, f64>,
    active: Vec<ProcessKey>,
    taken: Monotonic,
    restarts: u64,
}

impl LoaderWatch {
    pub fn census(&mut self, procfs: &Path, pids: &[u32], now: Monotonic) -> LoaderCensus {
        let ticks_per_second = rustix::param::clock_ticks_per_second() as f64;
        let (mut busy_seconds, mut most_threads) = (BTreeMap::new(), 0);
        for pid in pids.iter().copied() {
            let Some(stat) = process::stat(procfs, pid).filter(|stat| stat.name == WORKER_NAME)
            else {
                continue;
            };
            let seconds = stat.cpu_ticks as f64 / ticks_per_second
                + process::run_delay(procfs, pid).unwrap_or(0.0);
            busy_seconds.insert(ProcessKey { pid, started: stat.started }, seconds);
            most_threads = most_threads.max(stat.threads);
        }
        let window = now - std::mem::replace(&mut self.taken, now);
        let share = |(key, seconds): (&ProcessKey, &f64)| {
            Some((*key, (seconds - self.busy_seconds.get(key)?) / window))
        };
        let active: Vec<_> = busy_seconds
            .iter()
            .filter_map(share)
            .filter(|(_, share)| *share >= ACTIVE_SHARE)
            .collect();
        let replaced = !self.active.is_empty()
            && !self.active.iter().any(|key| busy_seconds.contains_key(key));
        if !active.is_empty() {
            self.restarts += u64::from(replaced);
            self.active = active.iter().map(|(key, _)| *key).collect();
        }
        self.busy_seconds = busy_seconds;
        LoaderCensus {
            workers: self.busy_seconds.len() as u32,
            active: active.len() as u32,
            busy: (!active.is_empty()).then(|| {
                active.iter().map(|(_, share)| share.min(1.0)).sum::<f64>() / active.len() as f64
            }),
            most_threads,
            restarts: self.restarts,
        }
    }
}
