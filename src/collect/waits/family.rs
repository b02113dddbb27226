//! Which processes descend from which rank. A child starts in its parent's cgroup.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::progress::Progress;
use crate::collect::file::read;
use crate::collect::workload::process::{self, LOADER_WORKER};
use crate::model::look::Role;
use crate::model::time::Monotonic;

const MOST_LISTED: usize = 16_384;
/// Each is read once, and a crowded group is worked through over several windows.
const MOST_NEW: usize = 256;
/// A wrapper, a forkserver and a worker, with one to spare.
const MOST_GENERATIONS: usize = 4;
/// A spawned worker takes its name only once it has imported its modules.
const UNNAMED_SECONDS: f64 = 60.0;

struct Relative {
    parent: u32,
    role: Role,
    found: Monotonic,
}

/// The processes of one cgroup.
#[derive(Default)]
pub struct Family {
    members: BTreeMap<u32, Relative>,
    /// By rank: its descendants, and what each is to it.
    descendants: BTreeMap<u32, Vec<(u32, Role)>>,
}

impl Family {
    pub fn survey(
        &mut self,
        procfs: &Path,
        group: &Path,
        ranks: &[u32],
        progress: &Progress,
        now: Monotonic,
    ) {
        let text = read(&group.join("cgroup.procs")).unwrap_or_default();
        let listed: BTreeSet<u32> = text.lines().take(MOST_LISTED).flat_map(str::parse).collect();
        self.members.retain(|pid, _| listed.contains(pid));

        let may_be_renamed = |(pid, role): &&(u32, Role)| {
            *role != Role::Loader
                && self.members.get(pid).is_some_and(|it| now - it.found < UNNAMED_SECONDS)
        };
        let young = self.descendants.values().flatten().filter(may_be_renamed).map(|(pid, _)| pid);
        // The newest first, as they are the likeliest to be workers.
        let new = listed.iter().rev().filter(|pid| !self.members.contains_key(pid));
        for pid in Vec::from_iter(new.chain(young).take(MOST_NEW).copied()) {
            let Some(stat) = progress.read(pid, || process::stat(procfs, pid)).flatten() else {
                continue;
            };
            let role = match stat.is_fork {
                _ if stat.name == LOADER_WORKER => Role::Loader,
                true => Role::Forked,
                false => Role::Program,
            };
            self.members
                .entry(pid)
                .or_insert(Relative { parent: stat.parent, role, found: now })
                .role = role;
        }

        // A worker that has touched CUDA is listed on the GPU, and is still a worker.
        let is_rank = |pid: &u32| {
            ranks.contains(pid) && self.members.get(pid).is_none_or(|it| it.role != Role::Loader)
        };
        let mut descendants = BTreeMap::<u32, Vec<_>>::new();
        for (pid, relative) in self.members.iter().filter(|(pid, _)| !is_rank(pid)) {
            let parent = |pid: &u32| Some(self.members.get(pid)?.parent);
            let ancestors = std::iter::successors(Some(relative.parent), parent);
            if let Some(rank) = ancestors.take(MOST_GENERATIONS).find(is_rank) {
                descendants.entry(rank).or_default().push((*pid, relative.role));
            }
        }
        self.descendants = descendants;
    }

    /// `None` for a rank that was not listed, so that nothing is known of its children.
    pub fn of(&self, rank: u32) -> Option<&[(u32, Role)]> {
        let known = self.descendants.get(&rank).map_or(&[][..], Vec::as_slice);
        self.members.contains_key(&rank).then_some(known)
    }
}
