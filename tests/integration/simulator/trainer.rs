//! One simulated rank, which keeps the totals that the Python reporter does.

use steadyd::model::training::{Loader, Message, STEP_BUCKETS, Steps};

#[derive(Clone, Copy)]
pub struct Step {
    pub seconds: f64,
    /// The first part of it, spent waiting for the loader.
    pub wait: f64,
    pub batches: u64,
}

pub fn step(seconds: f64) -> Step {
    Step { seconds, wait: 0.0, batches: 1 }
}

#[derive(Default)]
pub struct Trainer {
    pub steps: u64,
    buckets: [u64; 12],
    step_start: f64,
    waited: f64,
    batches: u64,
}

impl Trainer {
    /// Runs on until `now`. `plan` gives each step by its number, from 1.
    pub fn report(&mut self, now: f64, plan: impl Fn(u64) -> Step) -> Message {
        let mut recent = Vec::new();
        let current = loop {
            let next = plan(self.steps + 1);
            if self.step_start + next.seconds > now {
                break next;
            }
            self.steps += 1;
            self.step_start += next.seconds;
            self.waited += next.wait;
            self.batches += next.batches;
            self.buckets[STEP_BUCKETS.partition_point(|bound| *bound < next.seconds)] += 1;
            recent.push((next.seconds, now - self.step_start));
        };
        let elapsed = now - self.step_start;
        let waited = self.waited + current.wait.min(elapsed);
        let loader = Loader {
            workers: Some(4),
            pin_memory: Some(true),
            prefetch_factor: Some(2),
            batches: self.batches + (current.batches as f64 * elapsed / current.seconds) as u64,
            wait_seconds: waited,
            worker_starts: 1,
            ..Loader::default()
        };
        let (count, seconds) = (self.steps, self.step_start);
        Message {
            framework: Some("torch".into()),
            version: Some("2.6.0".into()),
            steps: Some(Steps { count, seconds, buckets: self.buckets.into(), recent }),
            loader_wait_seconds: Some(waited),
            loaders: vec![loader],
            ..Message::default()
        }
    }
}
