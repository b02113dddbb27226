//! Where a source's thread leaves its latest reading.

use std::sync::Mutex;

use crate::collect::clock;
use crate::lock::lock;
use crate::model::reading::{Gap, Reading};
use crate::model::source::{Source, SourceId};
use crate::model::time::Monotonic;

pub struct Slot<T> {
    /// The age at which the reading is stale.
    patience: f64,
    latest: Mutex<(Monotonic, Option<T>)>,
}

impl<T: Clone> Slot<T> {
    pub fn new(started: Monotonic, patience: f64) -> Self {
        Self { patience, latest: Mutex::new((started, None)) }
    }

    pub fn put(&self, value: T) {
        *lock(&self.latest) = (clock::monotonic(), Some(value));
    }

    /// The reading if it is fresh, and its age.
    pub fn get(&self, now: Monotonic) -> (Option<T>, f64) {
        let latest = lock(&self.latest);
        let age = (now - latest.0).max(0.0);
        (latest.1.as_ref().filter(|_| age <= self.patience).cloned(), age)
    }

    /// Whether the source has answered or timed out yet.
    pub fn is_settled(&self, now: Monotonic) -> bool {
        let latest = lock(&self.latest);
        latest.1.is_some() || now - latest.0 > self.patience
    }
}

impl Slot<Reading<()>> {
    /// Changes the state without making the source look any younger.
    pub fn degrade(&self, gap: Gap) {
        lock(&self.latest).1 = Some(Err(gap));
    }

    /// A known fault stands until it is replaced. Only health goes stale.
    pub fn source(&self, id: SourceId, now: Monotonic) -> Source {
        let latest = lock(&self.latest);
        let age = (now - latest.0).max(0.0);
        let gap = match &latest.1 {
            Some(Err(gap)) => Some(gap),
            Some(Ok(())) if age <= self.patience => None,
            _ => Some(&Gap::Stale),
        };
        Source::new(id, gap, age)
    }
}
