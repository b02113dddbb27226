//! The routes that look back in time.

use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;

use super::{Shared, reply_json};
use crate::model::answer::INCIDENT_SECONDS;

const DEFAULT_SECONDS: f64 = 900.0;

type Refusal = (StatusCode, String);

#[derive(serde::Deserialize)]
pub struct Window {
    since: Option<String>,
    workload: Option<String>,
}

impl Window {
    fn seconds(&self) -> Result<f64, Refusal> {
        let parse = |text: &str| {
            humantime::parse_duration(text).ok().map(|duration| duration.as_secs_f64())
        };
        let seconds = self.since.as_deref().map_or(Some(DEFAULT_SECONDS), parse);
        seconds.filter(|seconds| (1.0..=INCIDENT_SECONDS).contains(seconds)).ok_or_else(|| {
            (StatusCode::BAD_REQUEST, "since must be a duration from 1s to 24h\n".into())
        })
    }
}

fn reply(
    app: &super::App,
    answer: Result<impl serde::Serialize, String>,
    headers: &HeaderMap,
) -> Result<Response, Refusal> {
    app.report().map_err(|(status, text)| (status, text.to_owned()))?;
    Ok(reply_json(
        &answer.map_err(|unknown| (StatusCode::NOT_FOUND, format!("{unknown}\n")))?,
        headers,
    ))
}

pub async fn why(
    State(app): Shared,
    Query(window): Query<Window>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    reply(&app, app.answers.why(window.seconds()?, window.workload.as_deref()), &headers)
}

pub async fn timeline(
    State(app): Shared,
    Query(window): Query<Window>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    reply(&app, app.answers.timeline(window.seconds()?, window.workload.as_deref()), &headers)
}
