//! The processes that use a GPU or report, followed from tick to tick.

use std::collections::{BTreeMap, BTreeSet};

use super::placement::Placement;
use super::search::place;
use super::{Memberships, Wanted, process};
use crate::config::Config;
use crate::model::workload::ProcessKey;

/// Launchers move a process as it starts, and seldom later. Asking where one is can take the
/// kernel's one cgroup lock, which every new job and container needs.
const NEW_SECONDS: f64 = 10.0;
const LOCATE_SECONDS: f64 = 4.0;

pub struct Process {
    pub key: ProcessKey,
    pub memberships: Memberships,
    pub placement: Placement,
    pub found: f64,
    pub stopped: bool,
    located: f64,
}

pub fn follow(
    processes: &mut BTreeMap<u32, Process>,
    config: &Config,
    wanted: &Wanted<'_>,
    now: f64,
) {
    let procfs = &config.paths.procfs;
    let mut earlier = std::mem::take(processes);
    let kept = earlier.keys().copied().filter(|_| !wanted.complete);
    let pids: BTreeSet<_> = wanted.pids.iter().copied().chain(kept).collect();
    let look_at = |pid: u32| {
        let stat = process::stat(procfs, pid);
        if stat.as_ref().is_some_and(|stat| stat.state == 'Z' && stat.threads <= 1) {
            return None;
        }
        let key = ProcessKey { pid, started: stat.as_ref().map_or(0, |stat| stat.started) };
        let stopped = stat.as_ref().is_some_and(|stat| stat.state == 'T');
        let mut other = earlier.remove(&pid);
        let mut before = other.take_if(|before| before.key == key);
        let is_settled = |known: &mut Process| {
            stat.is_some()
                && now - known.found > NEW_SECONDS
                && now - known.located < LOCATE_SECONDS
        };
        if let Some(settled) = before.take_if(is_settled) {
            return Some((pid, Process { stopped, ..settled }));
        }
        let Some(memberships) = process::memberships(procfs, pid) else {
            // With no descriptor left the file cannot be read, though the process lives.
            return before
                .or(other)
                .filter(|_| process::exists(procfs, pid))
                .map(|known| (pid, known));
        };
        if before.is_none() && !wanted.pids.contains(&pid) {
            return None;
        }
        let found = before.as_ref().map_or(now, |before| before.found);
        let unmoved = before.filter(|before| before.memberships == memberships);
        let placement =
            unmoved.map_or_else(|| place(config, &memberships), |before| before.placement);
        Some((pid, Process { key, memberships, placement, found, stopped, located: now }))
    };
    *processes = pids.into_iter().filter_map(look_at).collect();
}
