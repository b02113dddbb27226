//! Looks after one kind of worker: starts it when it is needed, and makes sure that it has gone.

use std::io;
use std::process::Command;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::worker::{Fault, Worker};

pub struct Supervisor {
    command: Command,
    worker: Option<Worker>,
    /// Killed, but still stuck in the kernel or the driver.
    stuck: Vec<Worker>,
    /// While this many are stuck, no other is started.
    most_stuck: usize,
}

impl Supervisor {
    pub fn new(command: Command, most_stuck: usize) -> Self {
        Self { command, worker: None, stuck: Vec::new(), most_stuck }
    }

    pub fn is_running(&self) -> bool {
        self.worker.is_some()
    }

    /// Whether any worker still exists, and so may still hold what it opened.
    pub fn has_any(&self) -> bool {
        self.is_running() || !self.stuck.is_empty()
    }

    /// Forgets the stuck workers that have gone at last, and says whether too many are left.
    fn is_blocked(&mut self) -> bool {
        self.stuck.retain_mut(|worker| !worker.stop(Duration::ZERO));
        !self.is_running() && self.stuck.len() >= self.most_stuck
    }

    /// Starts a worker, unless one is running.
    pub fn start(&mut self) -> io::Result<&mut Worker> {
        if self.is_blocked() {
            return Err(io::Error::other("earlier ones are stuck in the kernel"));
        }
        let worker = self.worker.take().map_or_else(|| Worker::start(&mut self.command), Ok)?;
        Ok(self.worker.insert(worker))
    }

    /// `give_up` is asked a few times a second, with the worker's step and the seconds spent on it.
    /// After a fault, dismiss the worker.
    pub fn ask<A: DeserializeOwned>(
        &mut self,
        question: &impl Serialize,
        give_up: impl Fn(&str, f64) -> bool,
    ) -> Result<A, Fault> {
        self.start().map_err(|error| Fault::NotStarted(error.to_string()))?.ask(question, give_up)
    }

    /// The step that the worker last announced.
    pub fn step(&self) -> &str {
        self.worker.as_ref().map_or("", |worker| &worker.step)
    }

    /// Closes the worker's pipe, and kills it when patience runs out.
    pub fn dismiss(&mut self, patience: Duration) {
        self.stuck.extend(self.worker.take());
        self.stuck.retain_mut(|worker| !worker.stop(patience));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_is_kept_between_questions_and_replaced_after_a_hang() {
        let mut command = Command::new("sh");
        command.args(["-c", "while read -r hang; do $hang && exec sleep 600; echo $$; done"]);
        let mut supervisor = Supervisor::new(command, 1);
        let mut ask = |hang: bool| supervisor.ask::<u32>(&hang, |_, _| hang);
        let first = ask(false).unwrap();
        assert_eq!([ask(false), ask(true)], [Ok(first), Err(Fault::Hung)]);

        supervisor.dismiss(Duration::ZERO);
        let second = supervisor.ask::<u32>(&false, |_, _| false).unwrap();
        assert_ne!(first, second);
        assert!(!std::path::Path::new(&format!("/proc/{first}")).exists());
        supervisor.dismiss(Duration::from_secs(5));
        assert!(!supervisor.has_any());
    }
}
