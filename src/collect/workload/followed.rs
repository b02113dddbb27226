//! The processes that use a GPU or report, followed from tick to tick.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use super::lineage::lineage;
use super::memberships::Memberships;
use super::process::{self, Stat};
use super::search::place;
use crate::collect::file::Polled;
use crate::config::Config;
use crate::model::placement::Placement;
use crate::model::process::{Facts, Lineage, ProcessKey};
use crate::model::time::Monotonic;

/// Launchers move a process as it starts, and seldom later. Asking where one is can take the
/// kernel's one cgroup lock, which every new job and container needs.
const NEW_SECONDS: f64 = 10.0;
const LOCATE_SECONDS: f64 = 4.0;

/// The kernel keeps the first 15 bytes of `nvidia-cuda-mps-server`.
const MPS_SERVER: &str = "nvidia-cuda-mps";

pub struct Wanted<'a> {
    /// Processes that use a GPU or report.
    pub pids: &'a BTreeSet<u32>,
    /// False while some GPU's list is unknown, and so no proof that a process has left it.
    pub complete: bool,
    pub facts: &'a BTreeMap<ProcessKey, Facts>,
}

pub struct Process {
    pub key: ProcessKey,
    pub memberships: Memberships,
    pub placement: Placement,
    pub found: Monotonic,
    pub stopped: bool,
    pub lineage: Lineage,
    /// It runs other processes' kernels, and is no job itself.
    pub is_mps_server: bool,
    located: Monotonic,
    stat: Polled,
}

pub fn follow(
    processes: &mut BTreeMap<u32, Process>,
    config: &Config,
    wanted: &Wanted<'_>,
    buffer: &mut Vec<u8>,
    now: Monotonic,
) {
    let procfs = &config.paths.procfs;
    processes.retain(|pid, known| {
        (wanted.pids.contains(pid) || !wanted.complete) && known.is_still_there(config, buffer, now)
    });
    for pid in wanted.pids.iter().copied() {
        let Entry::Vacant(vacant) = processes.entry(pid) else { continue };
        let stat = process::stat(procfs, pid);
        let Some(memberships) = process::memberships(procfs, pid) else { continue };
        if !stat.as_ref().is_some_and(Stat::has_ended) {
            vacant.insert(Process {
                key: ProcessKey { pid, started: stat.as_ref().map_or(0, |stat| stat.started) },
                placement: place(config, &memberships),
                memberships,
                found: now,
                lineage: stat.as_ref().map(|stat| lineage(procfs, stat)).unwrap_or_default(),
                is_mps_server: stat.as_ref().is_some_and(|stat| stat.name.starts_with(MPS_SERVER)),
                stopped: stat.is_some_and(|stat| stat.state == 'T'),
                located: now,
                stat: Polled::new(process::path(procfs, pid, "stat")),
            });
        }
    }
}

impl Process {
    /// False too when another process has its pid.
    fn is_still_there(&mut self, config: &Config, buffer: &mut Vec<u8>, now: Monotonic) -> bool {
        let (procfs, pid) = (&config.paths.procfs, self.key.pid);
        let stat = self.stat.parse(buffer, process::parse_stat).ok();
        let is_settled = now - self.found > NEW_SECONDS && now - self.located < LOCATE_SECONDS;
        if stat.is_none() || !is_settled {
            if let Some(memberships) = process::memberships(procfs, pid) {
                if memberships != self.memberships {
                    (self.placement, self.memberships) = (place(config, &memberships), memberships);
                }
            } else if !process::exists(procfs, pid) {
                return false;
            } else if stat.is_none() {
                // With no descriptor left nothing can be read, though the process lives.
                return true;
            }
            self.located = now;
        }
        self.stopped = stat.as_ref().is_some_and(|stat| stat.state == 'T');
        stat.filter(|stat| !stat.has_ended()).map_or(0, |stat| stat.started) == self.key.started
    }
}
