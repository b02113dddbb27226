//! What the worker has told of one process, and when to ask again.

use crate::collect::clock;
use crate::model::reading::{Gap, Reading};
use crate::model::time::Monotonic;
use crate::model::workload::{Facts, ProcessQuery};

/// How often a workload's `/dev/shm` is read.
pub const PERIOD_SECONDS: f64 = 5.0;
/// A process that is found early may not have loaded its framework yet.
const SECOND_READING_SECONDS: f64 = 30.0;

#[derive(Default)]
pub struct Known {
    pub facts: Facts,
    /// When the thorough readings were taken.
    readings: Vec<Monotonic>,
    asked: Option<Monotonic>,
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
        match ask(ProcessQuery { thorough, ..query }) {
            Ok(facts) if thorough || only_peering => {
                self.readings.extend(thorough.then_some(now));
                self.facts = facts;
            }
            Ok(facts) => self.facts.shm = facts.shm,
            Err(Gap::Stale) => {
                tracing::warn!("reading the files of pid {pid} hung; it will not be read again");
                self.hung = true;
            }
            Err(gap) => return Err(gap),
        }
        Ok(())
    }
}
