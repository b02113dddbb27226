//! A run: the ranks that one launcher started, or one lone rank.

use super::workload::Workload;

#[derive(Clone, Debug)]
pub struct Run {
    /// Its workload, narrowed to its own ranks, their CPUs and their loaders. The counters are
    /// still the whole workload's.
    pub workload: Workload,
    /// Whether other runs have ranks in that workload too.
    pub shares_workload: bool,
}

impl Run {
    /// The lowest pid among its ranks. It is 0 for a configured cgroup, which has none.
    pub fn id(&self) -> u32 {
        self.pids().min().unwrap_or(0)
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> + Clone {
        self.workload.profile.members.iter().map(|member| member.pid)
    }

    pub fn has(&self, pid: u32) -> bool {
        self.workload.has_member(pid)
    }

    /// Whether this is one of its ranks, and a launcher told it its number.
    pub fn has_numbered(&self, pid: u32) -> bool {
        self.workload
            .profile
            .members
            .iter()
            .any(|member| member.pid == pid && member.peering.rank.is_some())
    }

    /// Its name in a sentence.
    pub fn title(&self) -> String {
        title(&self.workload.title().to_string(), self.shares_workload.then(|| self.id()))
    }
}

/// `pid` tells a run from the others of its workload.
pub fn title(workload: &str, pid: Option<u32>) -> String {
    pid.map_or(workload.into(), |pid| format!("the run of pid {pid} in {workload}"))
}
