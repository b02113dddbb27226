//! A workload's wait for a CPU, for where its cgroup has no pressure files.

use std::collections::BTreeMap;
use std::path::Path;

use super::process;

/// Each costs a read every tick.
const PID_LIMIT: usize = 64;

#[derive(Default)]
pub struct CpuWaits {
    /// Its processes at the last survey, those that use a GPU first.
    pids: Vec<u32>,
    last: BTreeMap<u32, f64>,
    total: f64,
}

impl CpuWaits {
    pub fn watch(&mut self, pids: impl Iterator<Item = u32>) {
        self.pids = pids.take(PID_LIMIT).collect();
    }

    /// A running total. Waits overlap, so each window adds only its worst-served process's.
    pub fn read(&mut self, procfs: &Path) -> Option<f64> {
        let delay = |pid: &u32| Some((*pid, process::run_delay(procfs, *pid)?));
        let before =
            std::mem::replace(&mut self.last, self.pids.iter().filter_map(delay).collect());
        let rises = self.last.iter().filter_map(|(pid, delay)| Some(delay - before.get(pid)?));
        self.total += rises.fold(0.0, f64::max);
        (!self.last.is_empty()).then_some(self.total)
    }
}
