//! What the library remembers between calls.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use crate::now;
use crate::scenario::{Place, Scenario, Watch};
use crate::status::Result;

/// Microseconds; a little more than the sample ring spans.
const HISTORY: u64 = 13_000_000;

pub struct State {
    pub watch: Watch,
    /// Oldest first; the last is in force.
    history: VecDeque<Arc<Scenario>>,
    pub inits: u32,
    pub event_sets: BTreeMap<usize, EventSet>,
    pub gpm_samples: BTreeMap<usize, Option<GpmSample>>,
    last_id: usize,
}

#[derive(Default)]
pub struct EventSet {
    /// The event types registered for each GPU.
    pub types: BTreeMap<u32, u64>,
    pub xids: VecDeque<(u32, Result<u64>)>,
}

impl EventSet {
    pub const XID: u64 = 0x8;
}

#[derive(Clone)]
pub struct GpmSample {
    pub gpu: u32,
    pub at: u64,
    pub scenario: Arc<Scenario>,
}

/// Never hold this across a wait: one GPU's hang would stop every thread.
pub fn state() -> MutexGuard<'static, State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(|| {
        Mutex::new(State {
            watch: Watch::from_env(),
            history: VecDeque::from([Arc::default()]),
            inits: 0,
            event_sets: BTreeMap::new(),
            gpm_samples: BTreeMap::new(),
            last_id: 0,
        })
    });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    pub fn scenario(&mut self) -> Arc<Scenario> {
        if let Some((lines, since)) = self.watch.poll() {
            let (next, xids) = self.latest().next(lines, since);
            for (place, xid) in xids {
                self.deliver(place, xid);
            }
            self.remember(next);
        }
        Arc::clone(self.latest())
    }

    /// The oldest known version stands for all the time before it.
    pub fn scenario_at(&self, time: u64) -> &Scenario {
        let known = self.history.iter().rfind(|version| version.since <= time);
        known.unwrap_or(&self.history[0])
    }

    /// Ids are never reused, so a use after free is an error and not a lucky hit.
    pub fn new_id(&mut self) -> usize {
        self.last_id += 1;
        self.last_id
    }

    fn latest(&self) -> &Arc<Scenario> {
        &self.history[self.history.len() - 1]
    }

    fn remember(&mut self, scenario: Scenario) {
        // The empty version that stands in before the first read was never in force.
        self.history.retain(|version| version.since != 0);
        self.history.push_back(Arc::new(scenario));
        while self.history.get(1).is_some_and(|next| next.since + HISTORY < now()) {
            self.history.pop_front();
        }
    }

    fn deliver(&mut self, place: Place, xid: Result<u64>) {
        for set in self.event_sets.values_mut() {
            for (&gpu, types) in &set.types {
                if types & EventSet::XID != 0 && place.covers(Place::Gpu(gpu)) {
                    set.xids.push_back((gpu, xid));
                }
            }
        }
    }
}
