//! The thread that decides when to write, and passes batches and queries to the worker.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::link::{Job, Link, State};
use super::worker::{Request, Response, SUBCOMMAND};
use crate::collect::{clock, node};
use crate::config::Config;
use crate::daemon::pipeline::Pipeline;
use crate::diagnose::Unsaved;
use crate::lock::lock;
use crate::model::question::Refusal;
use crate::model::reading::Gap;
use crate::model::stored::{Batch, Clock, Query, Reply};
use crate::model::time::Monotonic;
use crate::sample::supervisor::Supervisor;
use crate::sample::worker;
use crate::store::history::Retention;

/// A power cut loses what came since the last write, which must be under 15 s with a frame's lag.
const WRITE_SECONDS: f64 = 12.0;
const QUIET_WRITE_SECONDS: f64 = 300.0;
/// A storm of critical events is written no more often than this.
const URGENT_SECONDS: f64 = 0.5;
/// A question about runs may cause a write this often, so that open pages cannot multiply writes.
const ON_DEMAND_SECONDS: f64 = 60.0;

pub struct Scribe {
    supervisor: Supervisor,
    jobs: Receiver<Job>,
    state: Arc<Mutex<State>>,
    retention: Retention,
    /// Its times are set for each request.
    clock: Clock,
    is_open: bool,
    /// The time of the latest frame that the store has all of.
    saved: Monotonic,
    written: Monotonic,
    written_on_demand: Monotonic,
}

/// Starts the worker, which needs the daemon's privileges to make its directory.
pub fn prepare(config: &Config) -> Option<(Link, Scribe)> {
    let history = config.history.enabled.then_some(config.history)?;
    let mut command = worker::command(SUBCOMMAND);
    command.arg("--").arg(config.paths.own_history_dir());
    let mut supervisor = Supervisor::new(command, 1);
    // If this fails, so does the first request, which says why.
    let _ = supervisor.start();
    let (link, jobs, state) = Link::new();
    let scribe = Scribe {
        supervisor,
        jobs,
        state,
        retention: Retention {
            max_bytes: history.max_size,
            max_age: history.max_age.as_secs_f64(),
        },
        clock: node::clock(&config.paths),
        is_open: false,
        saved: Monotonic::LONG_AGO,
        written: Monotonic::LONG_AGO,
        written_on_demand: Monotonic::LONG_AGO,
    };
    Some((link, scribe))
}

impl Scribe {
    pub fn run(mut self, pipeline: &Pipeline) {
        let mut due = clock::monotonic();
        loop {
            let (is_urgent, stop) = {
                let mut state = lock(&self.state);
                (state.is_urgent, state.stop.take())
            };
            if stop.is_some() {
                return self.finish(pipeline);
            }
            let next = if is_urgent { due.min(self.written + URGENT_SECONDS) } else { due };
            let now = clock::monotonic();
            if now >= next {
                lock(&self.state).is_urgent = false;
                let is_quiet = pipeline.diagnoser(|it| it.unsaved(self.saved)) == Unsaved::Quiet;
                if !(self.is_open && is_quiet && now - self.written < QUIET_WRITE_SECONDS) {
                    self.write(pipeline);
                }
                due = (now + WRITE_SECONDS).max(clock::monotonic() + 1.0);
                continue;
            }
            match self.jobs.recv_timeout(Duration::from_secs_f64(next - now)) {
                Ok(Job::Ask(query, asker)) if !asker.is_closed() => {
                    let _ = asker.send(self.ask(query, pipeline));
                }
                Err(RecvTimeoutError::Disconnected) => return,
                _ => {}
            }
        }
    }

    fn write(&mut self, pipeline: &Pipeline) {
        self.written = clock::monotonic();
        if !self.is_open {
            self.open(pipeline);
        }
        if self.is_open {
            let (batch, upto) = pipeline.export(self.saved);
            if let Response::Written(status) = self.request(Request::Write(Box::new(batch))) {
                self.saved = upto;
                let mut state = lock(&self.state);
                (state.gap, state.status) = (None, Some(status));
            }
        }
    }

    fn open(&mut self, pipeline: &Pipeline) {
        let mut response = self.request(Request::Open(self.retention));
        if matches!(response, Response::SetAside(_)) {
            response = self.request(Request::Open(self.retention));
        }
        let Response::Opened(opened) = response else { return };
        opened.news.iter().for_each(|sentence| tracing::warn!("{sentence}"));
        // A new file gets all that is still in memory.
        self.saved = if opened.is_new { Monotonic::LONG_AGO } else { self.saved };
        self.is_open = true;
        lock(&self.state).status = Some(opened.status);
        pipeline.diagnoser(|diagnoser| diagnoser.resume(opened.open_runs));
    }

    fn ask(&mut self, query: Query, pipeline: &Pipeline) -> Result<Reply, Refusal> {
        if self.is_open && matches!(query, Query::Run(_) | Query::Runs(_) | Query::Sums(..)) {
            self.catch_up(pipeline);
        }
        let why = match self.request(Request::Ask(query)) {
            Response::Reply(reply) => return Ok(reply),
            Response::SetAside(words) => words,
            Response::Unread(gap) => gap.reason().into(),
            _ => lock(&self.state).gap.as_ref().map_or("", Gap::reason).into(),
        };
        Err(Refusal::unavailable(&why))
    }

    /// Only the store knows the runs' ids, so it has to have the runs first.
    fn catch_up(&mut self, pipeline: &Pipeline) {
        let now = clock::monotonic();
        match pipeline.diagnoser(|it| it.unsaved(self.saved)) {
            Unsaved::Runs => self.write(pipeline),
            Unsaved::Routine if now - self.written_on_demand >= ON_DEMAND_SECONDS => {
                self.written_on_demand = now;
                self.write(pipeline);
            }
            _ => {}
        }
    }

    fn finish(mut self, pipeline: &Pipeline) {
        let batch = if self.is_open { pipeline.export(self.saved).0 } else { Batch::default() };
        self.request(Request::Finish(Box::new(batch)));
        self.supervisor.dismiss(Duration::from_secs(5));
    }

    /// Waits for as long as it takes: a second worker would only hang on the same disk.
    fn request(&mut self, request: Request) -> Response {
        let at = clock::now();
        lock(&self.state).asked = Some(at.monotonic);
        let clock = Clock { at, asleep: clock::asleep(), ..self.clock.clone() };
        let response =
            self.supervisor.ask(&(clock, request), |_, _| false).unwrap_or_else(|fault| {
                self.supervisor.dismiss(Duration::ZERO);
                Response::Closed(fault.gap("history worker", ""))
            });
        let mut state = lock(&self.state);
        (state.asked, state.answered) = (None, clock::monotonic());
        match &response {
            Response::Closed(gap) | Response::Unwritten(gap) => state.gap = Some(gap.clone()),
            Response::SetAside(words) => state.damage = Some((state.answered, words.clone())),
            _ => {}
        }
        self.is_open &= !matches!(response, Response::Closed(_) | Response::SetAside(_));
        response
    }
}
