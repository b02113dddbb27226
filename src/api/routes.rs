//! The JSON routes: their paths and their queries.

use axum::body::Bytes;
use serde::{Deserialize, Serialize};

use crate::model::answer::INCIDENT_SECONDS;
use crate::model::finding::Finding;
use crate::model::frame::Frame;
use crate::model::rules::Rules;

pub const REPORT: &str = "/api/v1/report";
pub const WHY: &str = "/api/v1/why";
pub const TIMELINE: &str = "/api/v1/timeline";
/// Only on the local socket, and only for `steadyd record`.
pub const FRAMES: &str = "/api/v1/frames";

const DEFAULT_SECONDS: f64 = 900.0;

/// The query of `WHY` and `TIMELINE`.
#[derive(Serialize, Deserialize)]
pub struct Window {
    since: Option<String>,
    pub workload: Option<String>,
}

impl Window {
    pub fn new(seconds: f64, workload: Option<&str>) -> Self {
        Self { since: Some(format!("{seconds}s")), workload: workload.map(str::to_owned) }
    }

    pub fn seconds(&self) -> Result<f64, &'static str> {
        let parse =
            |text| humantime::parse_duration(text).ok().map(|duration| duration.as_secs_f64());
        let seconds = self.since.as_deref().map_or(Some(DEFAULT_SECONDS), parse);
        seconds
            .filter(|seconds| (1.0..=INCIDENT_SECONDS).contains(seconds))
            .ok_or("since must be a duration from 1s to 24h")
    }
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
