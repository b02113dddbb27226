//! All the reporting processes, and the workload and `rank` label of each.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::rank::{Rank, step_count};
use crate::model::snapshot::Snapshot;
use crate::model::training::Received;
use crate::model::workload::WorkloadId;

/// A silent rank's counters stay this long, unless its process is still there.
const LINGER_SECONDS: f64 = 60.0;
const MOST_RANKS: usize = 512;

#[derive(Default)]
pub struct Ranks {
    by_pid: BTreeMap<u32, Rank>,
    last_serial: u64,
}

impl Ranks {
    pub fn advance(&mut self, snapshot: &Snapshot, messages: &[Received]) {
        let now = snapshot.at.monotonic;
        for rank in self.by_pid.values_mut() {
            rank.new_slow_steps.clear();
            rank.new_messages.clear();
        }
        for received in messages {
            // Counts that fell are those of a new process with the same pid.
            let restarted =
                |rank: &Rank| step_count(&received.message) < step_count(&rank.latest.message);
            if self.by_pid.get(&received.pid).map_or(self.by_pid.len() < MOST_RANKS, restarted) {
                self.last_serial += 1;
                self.by_pid.insert(received.pid, Rank::new(self.last_serial, received));
            }
            if let Some(rank) = self.by_pid.get_mut(&received.pid) {
                rank.absorb(received);
            }
        }
        let workload_of =
            |pid: u32| snapshot.tick.workloads.iter().find(|workload| workload.has_member(pid));
        self.by_pid.retain(|pid, rank| match (workload_of(*pid), &rank.place) {
            // The pid may have a new owner. A process that has only moved soon reports again.
            (Some(workload), Some((known, _))) => workload.id == *known,
            (Some(_), None) => true,
            (None, _) => now - rank.latest.at <= LINGER_SECONDS,
        });

        for (pid, rank) in &mut self.by_pid {
            rank.has_been_stopped |= workload_of(*pid).is_some_and(|it| it.is_member_stopped(*pid));
            rank.join_gpus(snapshot);
        }

        // A process may report before it has joined its process group, and so learn its rank late.
        let unlabelled = |(pid, rank): (&u32, &Rank)| {
            let (id, claim) = (&workload_of(*pid)?.id, rank.claim.or(rank.latest.message.rank));
            (rank.place.is_none() || claim != rank.claim).then(|| (*pid, Arc::clone(id), claim))
        };
        for (pid, workload, claim) in self.by_pid.iter().filter_map(unlabelled).collect::<Vec<_>>()
        {
            self.label(pid, workload, claim, |other| workload_of(other).is_some());
        }
    }

    /// A restarted rank takes over its series. Two live processes must not share one.
    fn label(
        &mut self,
        pid: u32,
        workload: WorkloadId,
        claim: Option<u32>,
        is_alive: impl Fn(u32) -> bool,
    ) {
        let place = |label: String| Some((Arc::clone(&workload), label));
        let mut wanted = place(claim.unwrap_or(0).to_string());
        self.by_pid.retain(|other, rank| rank.place != wanted || is_alive(*other));
        match self.by_pid.iter_mut().find(|(other, rank)| **other != pid && rank.place == wanted) {
            // It was called 0 only for want of a rank.
            Some((other, holder)) if holder.claim.is_none() && claim.is_some() => {
                holder.place = place(format!("pid-{other}"));
            }
            Some(_) => wanted = place(format!("pid-{pid}")),
            None => {}
        }
        self.by_pid.entry(pid).and_modify(|rank| (rank.place, rank.claim) = (wanted, claim));
    }

    pub fn get(&self, pid: u32) -> Option<&Rank> {
        self.by_pid.get(&pid)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Rank> {
        self.by_pid.values()
    }
}

/// What a later stage remembers of each rank. It goes when the rank does.
#[derive(Default)]
pub struct PerRank<T>(BTreeMap<u64, T>);

impl<T: Default> PerRank<T> {
    pub fn update(&mut self, ranks: &Ranks, mut update: impl FnMut(&Rank, &mut T)) {
        let mut earlier = std::mem::take(&mut self.0);
        for rank in ranks.iter() {
            let mut own = earlier.remove(&rank.serial).unwrap_or_default();
            update(rank, &mut own);
            self.0.insert(rank.serial, own);
        }
    }

    pub fn get(&self, rank: &Rank) -> Option<&T> {
        self.0.get(&rank.serial)
    }

    pub fn get_mut(&mut self, rank: &Rank) -> Option<&mut T> {
        self.0.get_mut(&rank.serial)
    }
}
