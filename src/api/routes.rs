//! The JSON routes: their paths and their queries.

use axum::body::Bytes;
use serde::{Deserialize, Serialize};

use crate::model::finding::Finding;
use crate::model::frame::Frame;
use crate::model::question::{Question, RunQuestion};
use crate::model::rules::Rules;
use crate::model::stored::{LONGEST_SECONDS, MOST_RUNS};
use crate::model::time::Wall;
use crate::model::usage::By;

pub const REPORT: &str = "/api/v1/report";
pub const WHY: &str = "/api/v1/why";
pub const PARTS: &str = "/api/v1/parts";
pub const TIMELINE: &str = "/api/v1/timeline";
pub const RUNS: &str = "/api/v1/runs";
pub const SUMS: &str = "/api/v1/sums";
pub const COMPARE: &str = "/api/v1/compare";
/// Only on the local socket, and only for `steadyd record`.
pub const FRAMES: &str = "/api/v1/frames";

const DEFAULT_SECONDS: f64 = 900.0;
const DEFAULT_RUNS_SECONDS: f64 = 7.0 * 86_400.0;
const DEFAULT_RUNS: usize = 100;
const LONGEST_NAME: usize = 1024;

/// The query of `WHY`, `PARTS`, `TIMELINE`, `RUNS` and `SUMS`.
#[derive(Default, Serialize, Deserialize)]
pub struct Window {
    since: Option<String>,
    /// Unix time.
    until: Option<f64>,
    workload: Option<String>,
    /// Not for `RUNS`.
    run: Option<String>,
    /// Only for `RUNS`.
    before: Option<String>,
    limit: Option<usize>,
    /// Only for `PARTS`: in place of `until`, for an asker whose clock may differ. In seconds.
    ago: Option<f64>,
    /// Only for `SUMS`.
    by: Option<String>,
}

impl Window {
    pub fn of(question: &Question) -> Self {
        let Question { since, until, workload, run } = question.clone();
        let (since, until) = (Some(format!("{since:.3}s")), until.map(|until| until.0));
        Self { since, until, workload, run, ..Self::default() }
    }

    pub fn of_runs(question: &RunQuestion) -> Self {
        let before = question.before.map(|number| format!("r{number}"));
        Self { before, limit: Some(question.limit), ..Self::of(&question.window) }
    }

    pub fn of_parts(question: &Question, now: Wall) -> Self {
        let ago = question.until.map(|until| (now - until).max(0.0));
        Self { until: None, ago, ..Self::of(question) }
    }

    pub fn parts_question(&self, now: Wall) -> Result<Question, &'static str> {
        if self.ago.is_some_and(|ago| !(0.0..=LONGEST_SECONDS as f64).contains(&ago)) {
            return Err("ago must be a number of seconds, up to 3650 days");
        }
        let question = self.question()?;
        Ok(Question {
            until: self.ago.map(|ago| now - ago).or(question.until),
            run: None,
            ..question
        })
    }

    pub fn of_sums(window: &Question, by: By) -> Self {
        Self { by: Some(by.name().into()), ..Self::of(window) }
    }

    pub fn sums_question(&self) -> Result<(Question, By), &'static str> {
        let by = self.by.as_deref().and_then(By::from_name);
        let by = by.ok_or("by must be user, account or namespace")?;
        Ok((self.with_default(DEFAULT_RUNS_SECONDS)?, by))
    }

    pub fn question(&self) -> Result<Question, &'static str> {
        self.with_default(DEFAULT_SECONDS)
    }

    pub fn run_question(&self) -> Result<RunQuestion, &'static str> {
        let number = |id: &str| id.strip_prefix('r').and_then(|number| number.parse().ok());
        let before = self.before.as_deref().map(|id| number(id).ok_or("before must be a run's id"));
        let limit =
            Some(self.limit.unwrap_or(DEFAULT_RUNS)).filter(|it| (1..=MOST_RUNS).contains(it));
        Ok(RunQuestion {
            window: self.with_default(DEFAULT_RUNS_SECONDS)?,
            before: before.transpose()?,
            limit: limit.ok_or("limit must be from 1 to 2000")?,
        })
    }

    fn with_default(&self, seconds: f64) -> Result<Question, &'static str> {
        let parse =
            |text| humantime::parse_duration(text).ok().map(|duration| duration.as_secs_f64());
        let since = (self.since.as_deref().map_or(Some(seconds), parse))
            .filter(|seconds| (1.0..=LONGEST_SECONDS as f64).contains(seconds))
            .ok_or("since must be a duration from 1s to 3650d")?;
        if self.until.is_some_and(|until| !(0.0..1e11).contains(&until)) {
            return Err("until must be a Unix time in seconds");
        }
        if self.run.as_ref().is_some_and(|run| run.len() > LONGEST_NAME) {
            return Err("run must be at most 1024 bytes long");
        }
        let (workload, run) = (self.workload.clone(), self.run.clone());
        Ok(Question { since, until: self.until.map(Wall), workload, run })
    }
}

/// The query of `COMPARE`.
#[derive(Serialize, Deserialize)]
pub struct Pair {
    pub a: String,
    pub b: String,
}

/// The query of `FRAMES`. With no number, it asks for a frame to open a recording with.
#[derive(Serialize, Deserialize)]
pub struct FrameQuery {
    pub number: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Relayed {
    pub frame: Frame,
    pub rules: Rules,
    /// Only with the opening frame.
    pub findings: Vec<Finding>,
    /// The number to ask for next.
    pub next: u64,
}

pub enum FrameReply {
    /// A `Relayed`, as JSON.
    Frame(Bytes),
    NotYet,
    /// It was not asked for in time, or it was an earlier daemon's.
    Gone,
}
