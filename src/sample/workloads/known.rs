//! What the worker has told of one process, and when to ask again.

use crate::collect::clock;
use crate::model::process::{Facts, ProcessQuery};
use crate::model::reading::{Gap, Reading};
use crate::model::time::Monotonic;

/// How often a workload's `/dev/shm` is read.
pub const PERIOD_SECONDS: f64 = 5.0;
/// Finding its disks means going through all its descriptors.
const DISKS_SECONDS: f64 = 30.0;
/// A process that is found early may not have loaded its framework yet.
const SECOND_READING_SECONDS: f64 = 30.0;

#[derive(Default)]
pub struct Known {
    pub facts: Facts,
    /// When the thorough readings were taken.
    readings: Vec<Monotonic>,
    asked: Option<Monotonic>,
    disks_found: Option<Monotonic>,
    /// It hung the worker, and is not asked about again.
    hung: bool,
}

impl Known {
    pub fn refresh(
        &mut self,
        query: ProcessQuery,
        ask: impl FnOnce(ProcessQuery) -> Reading<Facts>,
    ) -> Reading<()> {
        let now = clock::monotonic();
        let is_answered = |at| query.only_peering || now - at < PERIOD_SECONDS * 0.9;
        if self.hung || self.asked.is_some_and(is_answered) {
            return Ok(());
        }
        let thorough = match self.readings[..] {
            [] => !query.only_peering,
            [first] => {
                now - first >= SECOND_READING_SECONDS && self.facts.details.framework.is_none()
            }
            _ => false,
        };
        let (pid, only_peering) = (query.process.pid, query.only_peering);
        (self.asked, self.facts.shm) = (Some(now), None);
        // A job opens its logs only after its GPUs, so an empty answer is soon asked for again.
        let is_young = self.readings.first().is_none_or(|first| now - *first < DISKS_SECONDS);
        let with_disks = thorough
            || (is_young && self.facts.disks.is_empty())
            || self.disks_found.is_none_or(|at| now - at >= DISKS_SECONDS);
        self.disks_found = with_disks.then_some(now).or(self.disks_found);
        match ask(ProcessQuery { thorough, with_disks, ..query }) {
            Ok(facts) if thorough || only_peering => {
                self.readings.extend(thorough.then_some(now));
                self.facts = facts;
            }
            Ok(facts) if with_disks => {
                (self.facts.shm, self.facts.disks) = (facts.shm, facts.disks)
            }
            Ok(facts) => self.facts.shm = facts.shm,
            Err(Gap::Stale) => {
                tracing::warn!("reading the files of pid {pid} hung; it will not be read again");
                (self.hung, self.facts.disks) = (true, Vec::new());
            }
            Err(gap) => return Err(gap),
        }
        Ok(())
    }
}
