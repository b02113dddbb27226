//! Where the GPU thread leaves what it has learned.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::lock::lock;
use crate::model::frame::Frame;
use crate::model::gpu::GpuEvent;
use crate::model::reading::Reading;
use crate::model::source::SourceId;
use crate::model::time::Monotonic;
use crate::sample::feed::Feed;
use crate::sample::slot::Slot;

/// A frame takes one or two. More wait only while no frames are made.
const QUEUE: usize = 64;

pub struct GpuFeed {
    pub state: Slot<Reading<()>>,
    events: Mutex<VecDeque<GpuEvent>>,
    has_worker: AtomicBool,
}

impl GpuFeed {
    pub fn new(started: Monotonic, patience: f64) -> Self {
        Self {
            state: Slot::new(started, patience),
            events: Mutex::default(),
            has_worker: AtomicBool::new(false),
        }
    }

    pub fn push(&self, event: GpuEvent) {
        let mut events = lock(&self.events);
        if events.len() == QUEUE {
            events.pop_front();
        }
        events.push_back(event);
    }

    pub fn has_worker(&self) -> bool {
        self.has_worker.load(Ordering::Relaxed)
    }

    pub fn set_has_worker(&self, exists: bool) {
        self.has_worker.store(exists, Ordering::Relaxed);
    }
}

impl Feed for GpuFeed {
    fn is_settled(&self, now: Monotonic) -> bool {
        self.state.is_settled(now)
    }

    fn fill(&self, frame: &mut Frame) {
        // The thread sets the state after the events, so a state never runs ahead of them.
        frame.sources.push(self.state.source(SourceId::Gpu, frame.at.monotonic));
        frame.gpu_events = lock(&self.events).drain(..).collect();
    }
}
