//! Samples what the tasks of some ranks wait for. Runs only in the workload worker: `stat` and
//! `syscall` wait for a task that is starting a program, and other users' need capabilities.

mod channel;
mod family;
mod limits;
mod mapped;
mod mounts;
mod progress;
mod rank;
mod storage;
mod task;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::Arc;

use self::family::Family;
pub use self::progress::Progress;
use self::rank::WatchedRank;
use self::storage::StorageWork;
use super::clock::{self, sleep_until};
use crate::config::Paths;
use crate::model::look::{Look, LookQuery, MAX_LOOKED_RANKS, Role};
use crate::model::time::Monotonic;

/// The whole budget, however many tasks there are. Few tasks get more rounds.
const SAMPLES_PER_SECOND: f64 = 250.0;
const ROUNDS_PER_SECOND: (f64, f64) = (10.0, 30.0);
const PROBES_PER_ROUND: usize = 2;
/// After a longer time between two windows, the samples would not stand for it.
const GAP_SECONDS: f64 = 0.25;

pub struct Watcher {
    paths: Paths,
    progress: Arc<Progress>,
    ranks: BTreeMap<u32, WatchedRank>,
    families: BTreeMap<PathBuf, Family>,
    storage: StorageWork,
    closed_at: Monotonic,
    rounds: usize,
    /// How many of the tasks are not dormant.
    watched: usize,
    jitter: RandomState,
    buffer: Vec<u8>,
}

impl Watcher {
    pub fn new(paths: Paths, progress: Arc<Progress>) -> Self {
        let (ranks, families, storage, jitter, buffer) = Default::default();
        let closed_at = Monotonic::LONG_AGO;
        Self {
            paths,
            progress,
            ranks,
            families,
            storage,
            closed_at,
            rounds: 0,
            watched: 0,
            jitter,
            buffer,
        }
    }

    /// Returns at the time that the query names.
    pub fn look(&mut self, query: &LookQuery) -> Look {
        self.open(query);
        loop {
            let period = self.sample();
            // Steps are periodic, and a steady beat would lock on to one of their phases.
            let chance = self.jitter.hash_one(self.rounds) as f64 / u64::MAX as f64;
            let next = clock::monotonic() + period * (0.5 + chance);
            sleep_until(next.min(query.until));
            if next >= query.until {
                break;
            }
        }
        self.closed_at = clock::monotonic();
        let Self { paths, storage, progress, buffer, closed_at, .. } = self;
        let close =
            |rank: &mut WatchedRank| rank.close(paths, storage, progress, buffer, *closed_at);
        Look { ranks: self.ranks.values_mut().filter_map(close).collect() }
    }

    fn open(&mut self, query: &LookQuery) {
        let Self { paths, progress, ranks, families, buffer, watched, .. } = self;
        let now = clock::monotonic();
        ranks.retain(|pid, _| query.pids.contains(pid));
        for &pid in query.pids.iter().take(MAX_LOOKED_RANKS) {
            let rank = ranks.entry(pid).or_insert_with(|| WatchedRank::new(paths, pid));
            progress.read(pid, || rank.survey(paths, now));
        }
        let groups: BTreeSet<PathBuf> =
            ranks.values().filter_map(|rank| rank.group.clone()).collect();
        families.retain(|group, _| groups.contains(group));
        for group in groups {
            let family = families.entry(group.clone()).or_default();
            family.survey(&paths.procfs, &group, &query.all_ranks, progress, now);
        }
        let after_gap = now - self.closed_at > GAP_SECONDS;
        *watched = 0;
        for (pid, rank) in ranks {
            let family = rank.group.as_ref().and_then(|group| families.get(group));
            rank.adopt(paths, family.and_then(|family| family.of(*pid)));
            for task in rank.tasks.values_mut() {
                progress.read(task.pid, || task.open(after_gap, buffer, clock::monotonic()));
                *watched += usize::from(task.is_watched());
            }
        }
    }

    /// Samples every main thread, and the others in turn. Gives the time until the next round.
    fn sample(&mut self) -> f64 {
        let watched = self.watched;
        let dormant = self.ranks.values().map(|rank| rank.tasks.len()).sum::<usize>() - watched;
        let (mains, helpers) = (self.ranks.len(), watched.saturating_sub(self.ranks.len()));
        let rate =
            (SAMPLES_PER_SECOND / watched as f64).clamp(ROUNDS_PER_SECOND.0, ROUNDS_PER_SECOND.1);
        let room = (SAMPLES_PER_SECOND / rate).ceil() as usize;
        let room = room.saturating_sub(mains).max(room / 2);
        let strides = [helpers.div_ceil(room).max(1), dormant.div_ceil(PROBES_PER_ROUND).max(1)];

        self.rounds = self.rounds.wrapping_add(1);
        let (now, mut places) = (clock::monotonic(), [self.rounds; 2]);
        let Self { progress, buffer, watched, .. } = self;
        for WatchedRank { tasks, mounts, .. } in self.ranks.values_mut() {
            for task in tasks.values_mut() {
                let (is_main, queue) = (task.role == Role::Main, usize::from(!task.is_watched()));
                places[queue] = places[queue].wrapping_add(usize::from(!is_main));
                if is_main || places[queue].is_multiple_of(strides[queue]) {
                    let was_watched = task.is_watched();
                    progress.read(task.pid, || match was_watched {
                        true => task.sample(mounts, buffer, now),
                        false => task.probe(buffer, now),
                    });
                    *watched += usize::from(task.is_watched() && !was_watched);
                }
            }
        }
        1.0 / rate
    }
}
