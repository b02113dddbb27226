//! Which of a rank's other tasks it is waiting for.
//!
//! A loader that keeps up fills its queue, and its workers then rest. So workers that never rest
//! are the bottleneck, and only their waits can be the rank's.

use std::collections::BTreeMap;

use super::task::TaskTime;
use crate::model::look::{Role, Sleep};

/// Tasks that are this busy have no time in hand.
pub const SATURATED: f64 = 0.85;
/// One that is less busy than this belongs to a loader that is not in use.
const ACTIVE: f64 = 0.05;
/// A task that rests a quarter of the time is missed resting this often once in a thousand times.
const CONVINCING_SAMPLES: f64 = 24.0;
const REMEMBERED_SAMPLES: f64 = 48.0;

/// A share, averaged over the latest samples.
#[derive(Clone, Copy, Default)]
struct Average {
    share: f64,
    samples: f64,
    /// In a row, in windows that showed no rest.
    restless_samples: f64,
}

impl Average {
    fn add(&mut self, share: f64, samples: f64) {
        let samples = samples.max(1.0);
        self.samples = (self.samples + samples).min(REMEMBERED_SAMPLES.max(samples));
        self.share += (share - self.share) * samples / self.samples;
        self.restless_samples = if share >= 0.95 { self.restless_samples + samples } else { 0.0 };
    }

    fn is_restless(&self) -> bool {
        self.restless_samples >= CONVINCING_SAMPLES
    }
}

#[derive(Default)]
struct Record {
    busy: Average,
    stalled: Average,
}

#[derive(Default)]
pub struct Helpers {
    tasks: BTreeMap<u32, Record>,
    pools: BTreeMap<Role, Average>,
}

/// A loader's worker that sleeps on a timer is fetching a sample. Any other task is resting.
pub fn busy(task: &TaskTime) -> f64 {
    let timed = if task.role == Role::Loader { task.asleep_in(&[Sleep::Timer]) } else { 0.0 };
    task.runnable + task.blocked() + timed
}

impl Helpers {
    /// `awake` is the share of the window in which the machine was not paused.
    pub fn note(&mut self, tasks: &[TaskTime], awake: f64) {
        let mut earlier = std::mem::take(&mut self.tasks);
        let busy = |task: &TaskTime| (busy(task) / awake.max(ACTIVE)).min(1.0);
        for task in tasks {
            let mut record = earlier.remove(&task.id).unwrap_or_default();
            let stalled = task.waits.stalls.total() + task.waits.suspects.total();
            record.busy.add(busy(task), task.samples.into());
            record.stalled.add(stalled, task.samples.into());
            self.tasks.insert(task.id, record);
        }
        for role in [Role::Loader, Role::Forked, Role::Thread, Role::Program] {
            let active = self.active(tasks, role);
            let total: f64 = active.iter().map(|task| busy(task)).sum();
            let samples = active.iter().map(|task| f64::from(task.samples)).sum();
            match active.len() {
                0 => _ = self.pools.remove(&role),
                count => self.pools.entry(role).or_default().add(total / count as f64, samples),
            }
        }
    }

    /// Tasks with no known part count only if they stall: a thread that only spins is no loader.
    pub fn active<'a>(&self, tasks: &'a [TaskTime], role: Role) -> Vec<&'a TaskTime> {
        let is_active = |record: &Record| match role {
            Role::Loader => record.busy.share >= ACTIVE,
            _ => record.stalled.share >= ACTIVE,
        };
        let own = tasks.iter().filter(|task| task.role == role);
        own.filter(|task| self.tasks.get(&task.id).is_some_and(is_active)).collect()
    }

    /// All the active ones, if they are saturated together. Batches are handed over in order, so
    /// one stuck worker also stops a loader, while the others rest.
    pub fn bottleneck<'a>(&self, tasks: &'a [TaskTime], role: Role) -> Vec<&'a TaskTime> {
        let mut active = self.active(tasks, role);
        let is_saturated = |pool: &Average| {
            pool.is_restless()
                || (pool.share >= SATURATED && pool.samples >= CONVINCING_SAMPLES / 2.0)
        };
        if !self.pools.get(&role).is_some_and(is_saturated) {
            active.retain(|task| self.tasks.get(&task.id).is_some_and(|it| it.busy.is_restless()));
        }
        active
    }
}
