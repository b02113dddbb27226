//! A diagnoser and a real store, driven as the daemon drives them, on a simulated node's clock.

use std::sync::Arc;

use steadyd::daemon::recall::{self, Memory};
use steadyd::diagnose::{Answerer, Diagnoser};
use steadyd::model::answer::Answer;
use steadyd::model::frame::Frame;
use steadyd::model::process::Launch;
use steadyd::model::question::{Question, Refusal, RunQuestion};
use steadyd::model::rules::Rules;
use steadyd::model::runs::{Comparison, RunRow};
use steadyd::model::stored::{Clock, Extent, Query, Reply};
use steadyd::model::time::{Monotonic, Wall};
use steadyd::model::timeline::Timeline;
use steadyd::render::terminal::{self, Style};
use steadyd::store::history::{Directory, Reader, Retention, Status, Watcher, Writer};
use tempfile::TempDir;

use crate::simulator::node::Node;

pub const DAY: f64 = 86_400.0;

pub struct Rig {
    pub dir: TempDir,
    pub retention: Retention,
    /// The wall clock at monotonic 0.
    pub booted: Wall,
    pub clock: Clock,
    pub status: Status,
    /// What the daemon would log of runs and kills.
    pub log: Vec<String>,
    boots: u32,
    diagnoser: Diagnoser,
    store: Option<(Directory, Writer)>,
    saved: Monotonic,
}

impl Default for Rig {
    fn default() -> Self {
        Self {
            dir: TempDir::new().unwrap(),
            retention: Retention { max_bytes: 256 << 20, max_age: 90.0 * DAY },
            booted: Wall(1.7e9),
            clock: Clock { boot_id: "boot-0".into(), ..Clock::default() },
            status: Status::default(),
            log: Vec::new(),
            boots: 0,
            diagnoser: Diagnoser::default(),
            store: None,
            saved: Monotonic::LONG_AGO,
        }
    }
}

fn finish<T>(answer: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(answer)
}

impl Rig {
    /// Takes the frames that the node has made since the last time.
    pub fn watch(&mut self, node: &mut Node) -> &mut Self {
        self.play(std::mem::take(&mut node.frames))
    }

    pub fn play(&mut self, frames: Vec<Frame>) -> &mut Self {
        for mut frame in frames {
            frame.at.wall = self.booted + frame.at.monotonic.0 + self.clock.asleep;
            self.clock.at = frame.at;
            let report = self.diagnoser.step(&frame, &Rules::default());
            self.log.extend(report.oom_kills.iter().cloned());
            self.log.extend(report.started_runs.iter().map(|run| format!("start {}", run.pid)));
            self.log.extend(report.ended_runs.iter().map(|run| format!("end {}", run.pid)));
            if report.is_urgent || frame.at.monotonic - self.saved >= 10.0 {
                self.write();
            }
        }
        self
    }

    pub fn write(&mut self) -> &mut Self {
        let (_, writer) = self.store.get_or_insert_with(|| {
            let mut dir = Directory::take(self.dir.path()).unwrap();
            let (writer, opened) = Writer::open(&mut dir, self.retention, &self.clock).unwrap();
            self.diagnoser.resume(opened.open_runs);
            (dir, writer)
        });
        self.status = writer.write(&self.diagnoser.export(self.saved), &self.clock).unwrap();
        self.saved = self.clock.at.monotonic;
        self
    }

    /// The daemon is stopped in order. The next frame starts another.
    pub fn stop(&mut self) -> &mut Self {
        self.write();
        let (dir, writer) = self.store.as_mut().unwrap();
        assert!(writer.empty_the_log().unwrap());
        dir.mark_stopped(&self.clock.boot_id);
        self.vanish()
    }

    /// The daemon is killed, and its worker sees that.
    pub fn kill(&mut self) -> &mut Self {
        self.store.as_mut().unwrap().0.mark_killed(&self.clock.boot_id);
        self.vanish()
    }

    /// As at a power cut.
    pub fn vanish(&mut self) -> &mut Self {
        (self.store, self.saved) = (None, Monotonic::LONG_AGO);
        self.diagnoser = Diagnoser::at(self.clock.at);
        self
    }

    /// The next boot begins this long after the last frame. Its frames must be a new node's.
    pub fn boot_after(&mut self, seconds: f64) -> &mut Self {
        self.boots += 1;
        self.booted = self.clock.at.wall + seconds;
        self.clock = Clock { boot_id: format!("boot-{}", self.boots), ..Clock::default() };
        self.clock.at.wall = self.booted;
        self.vanish()
    }

    pub fn ask(&self, question: &Question) -> Result<Answer, Refusal> {
        finish(recall::why(self, question))
    }

    pub fn why(&self, since: f64) -> Answer {
        self.ask(&Question { since, ..Question::default() }).unwrap()
    }

    /// Between two times of the present boot.
    pub fn between(&self, from: f64, to: f64) -> Question {
        Question { since: to - from, until: Some(self.booted + to), ..Question::default() }
    }

    pub fn run(&self, name: &str) -> Result<Answer, Refusal> {
        self.ask(&Question { run: Some(name.into()), ..Question::default() })
    }

    pub fn timeline(&self, question: &Question) -> Timeline {
        finish(recall::timeline(self, question)).unwrap()
    }

    /// Oldest first.
    pub fn runs(&self) -> Vec<RunRow> {
        let window = Question { since: 3650.0 * DAY, ..Question::default() };
        let question = RunQuestion { window, before: None, limit: 2000 };
        finish(recall::runs(self, &question)).unwrap().runs.into_iter().rev().collect()
    }

    pub fn compare(&self, a: &str, b: &str) -> Comparison {
        finish(recall::comparison(self, a, b)).unwrap()
    }
}

impl Memory for Rig {
    fn with_answerer<T>(&self, ask: impl FnOnce(&Answerer<'_>) -> T) -> T {
        ask(&self.diagnoser.answerer())
    }

    fn extent(&self) -> Extent {
        match self.read(&Query::Extent) {
            Ok(Reply::Extent(extent)) => extent,
            _ => Extent::default(),
        }
    }

    fn fetch(&self, query: Query) -> impl Future<Output = Result<Reply, Refusal>> {
        std::future::ready(self.read(&query))
    }
}

impl Rig {
    /// Through JSON, as between the daemon and its worker.
    fn read(&self, query: &Query) -> Result<Reply, Refusal> {
        let watcher = if self.store.is_some() { Watcher::Present } else { Watcher::Absent };
        let query = serde_json::from_value(serde_json::to_value(query).unwrap()).unwrap();
        let reply =
            Reader::open(self.dir.path(), &self.clock, watcher).and_then(|it| it.answer(&query));
        let reply = reply.map_err(|error| Refusal::Unavailable(error.to_string()))?;
        Ok(serde_json::from_value(serde_json::to_value(reply).unwrap()).unwrap())
    }
}

/// A node whose GPUs have stood empty for some seconds.
pub fn empty_node(gpus: u32) -> Node {
    let mut node = Node::starting(gpus);
    node.end_jobs().run(10);
    node
}

/// Starts a job whose ranks run a script.
pub fn launch<'a>(
    node: &'a mut Node,
    (id, script): (&str, &str),
    first_pid: u32,
    gpus: std::ops::Range<u32>,
) -> &'a mut Node {
    node.start_job(id, first_pid, gpus).busy(0.98);
    let (script, user) = (Some(script.into()), Some("ada".into()));
    let launch = Arc::new(Launch { script, user, variables: Some([].into()) });
    let profile = Arc::make_mut(&mut node.tick.workloads.last_mut().unwrap().profile);
    profile.members.iter_mut().for_each(|member| member.launch = Some(Arc::clone(&launch)));
    node
}

pub fn text(why: &Answer) -> String {
    terminal::why::answer(why, Style { colour: false, width: 1000 })
}
