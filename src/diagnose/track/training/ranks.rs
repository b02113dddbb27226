//! All the reporting processes, and the workload and `rank` label of each.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::rank::{Rank, step_count};
use crate::model::gpu::Gpu;
use crate::model::snapshot::Snapshot;
use crate::model::time::Monotonic;
use crate::model::training::{RankReport, Received};
use crate::model::workload::WorkloadId;

/// A silent rank's counters stay this long, unless its process is still there.
const LINGER_SECONDS: f64 = 60.0;
const MOST_RANKS: usize = 512;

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
        self.0.retain(|pid, rank| match (workload_of(*pid), &rank.place) {
            // The pid may have a new owner. A process that has only moved soon reports again.
            (Some(workload), Some((known, _))) => workload.id == *known,
            (Some(_), None) => true,
            (None, _) => now - rank.latest.at <= LINGER_SECONDS,
        });

        self.0.values_mut().for_each(|rank| rank.join_gpus(snapshot));

        // A process may report before it has joined its process group, and so learn its rank late.
        let unlabelled = |(pid, rank): (&u32, &Rank)| {
            let (id, claim) = (&workload_of(*pid)?.id, rank.claim.or(rank.latest.message.rank));
            (rank.place.is_none() || claim != rank.claim).then(|| (*pid, Arc::clone(id), claim))
        };
        for (pid, workload, claim) in self.0.iter().filter_map(unlabelled).collect::<Vec<_>>() {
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
        self.0.retain(|other, rank| rank.place != wanted || is_alive(*other));
        match self.0.iter_mut().find(|(other, rank)| **other != pid && rank.place == wanted) {
            // It was called 0 only for want of a rank.
            Some((other, holder)) if holder.claim.is_none() && claim.is_some() => {
                holder.place = place(format!("pid-{other}"));
            }
            Some(_) => wanted = place(format!("pid-{pid}")),
            None => {}
        }
        self.0.entry(pid).and_modify(|rank| (rank.place, rank.claim) = (wanted, claim));
    }

    pub fn book_loader_wait(&mut self, window: f64) {
        self.0.values_mut().for_each(|rank| rank.loader_wait.book(window));
    }

    pub fn reports(&self, snapshot: &Snapshot) -> Vec<RankReport> {
        self.0.values().filter_map(|rank| rank.report(snapshot)).collect()
    }

    /// The seconds that a workload waited for its loader in this window: on one GPU, or at worst.
    pub fn loader_wait(
        &self,
        workload: &WorkloadId,
        gpu: Option<&Gpu>,
        now: Monotonic,
    ) -> Option<f64> {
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
            ranks.filter_map(|rank| rank.loader_wait.booked).reduce(f64::max)
        };
        worst(&mut own().filter(on_gpu)).or_else(|| worst(&mut own()))
    }
}
