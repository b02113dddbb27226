//! The HTTP routes. All are GET, and none touches the kernel or the driver.

pub mod guard;
mod page;
mod privacy;
mod reply;
pub mod server;

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};

use self::privacy::{Trusted, hide_places};
use self::reply::{JSON, accepts_gzip, encode, reply, reply_json};
use crate::api::answers::Answers;
use crate::api::routes::{self, FrameQuery, FrameReply, Window};
use crate::lock::lock;
use crate::model::report::Report;
use crate::model::time::Monotonic;
use crate::render::{catalogue, json};

struct App {
    answers: Arc<dyn Answers>,
    /// The last scrape, plain and compressed, so that a burst of scrapes renders once.
    scraped: Mutex<[Option<(Monotonic, Bytes)>; 2]>,
}

type Shared = State<Arc<App>>;

pub fn router(answers: Arc<dyn Answers>) -> Router {
    page::routes()
        .route(routes::WHY, get(why))
        .route(routes::TIMELINE, get(timeline))
        .route("/metrics", get(metrics))
        .route(routes::REPORT, get(report))
        .route("/-/healthy", get(healthy))
        .route("/-/ready", get(ready))
        .fallback((StatusCode::NOT_FOUND, "Not found. Metrics are at /metrics.\n"))
        .with_state(Arc::new(App { answers, scraped: Mutex::default() }))
}

/// What the local socket serves besides.
pub fn local_routes(answers: Arc<dyn Answers>) -> Router {
    let frames = async move |Query(query): Query<FrameQuery>| match answers.frame(query.number) {
        FrameReply::Frame(body) => reply(JSON, body, false),
        FrameReply::NotYet => StatusCode::NO_CONTENT.into_response(),
        FrameReply::Gone => StatusCode::GONE.into_response(),
    };
    Router::new().route(routes::FRAMES, get(frames))
}

type Refusal = (StatusCode, String);

fn refuse(status: StatusCode, text: impl std::fmt::Display) -> Refusal {
    (status, format!("{text}\n"))
}

impl App {
    fn report(&self) -> Result<Arc<Report>, Refusal> {
        self.answers
            .report()
            .ok_or_else(|| refuse(StatusCode::SERVICE_UNAVAILABLE, "Sampling has stopped."))
    }

    fn look_back<T>(
        &self,
        window: &Window,
        ask: impl FnOnce(f64, Option<&str>) -> Result<T, String>,
    ) -> Result<T, Refusal> {
        let since = window.seconds().map_err(|error| refuse(StatusCode::BAD_REQUEST, error))?;
        self.report()?;
        ask(since, window.workload.as_deref()).map_err(|error| refuse(StatusCode::NOT_FOUND, error))
    }
}

async fn metrics(State(app): Shared, headers: HeaderMap) -> Result<Response, Refusal> {
    let report = app.report()?;
    let (gzip, stamp) = (accepts_gzip(&headers), report.snapshot.at.monotonic);
    let mut scraped = lock(&app.scraped);
    let body = match &mut scraped[usize::from(gzip)] {
        Some((cached, body)) if *cached == stamp => body.clone(),
        slot => {
            let text = catalogue::exposition(&report).map_err(|_| {
                refuse(StatusCode::INTERNAL_SERVER_ERROR, "Cannot encode the metrics.")
            })?;
            slot.insert((stamp, encode(text, gzip))).1.clone()
        }
    };
    Ok(reply(catalogue::CONTENT_TYPE, body, gzip))
}

type Caller = Option<Extension<Trusted>>;

fn reply_to(caller: Caller, value: &impl serde::Serialize, headers: &HeaderMap) -> Response {
    if caller.is_some() {
        return reply_json(value, headers);
    }
    let mut value = serde_json::to_value(value).unwrap_or_default();
    hide_places(&mut value);
    reply_json(&value, headers)
}

async fn report(
    State(app): Shared,
    caller: Caller,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    Ok(reply_to(caller, &json::report(&*app.report()?), &headers))
}

async fn why(
    State(app): Shared,
    caller: Caller,
    Query(window): Query<Window>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let answer = app.look_back(&window, |since, workload| app.answers.why(since, workload))?;
    Ok(reply_to(caller, &json::answer(&answer), &headers))
}

async fn timeline(
    State(app): Shared,
    Query(window): Query<Window>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let timeline =
        app.look_back(&window, |since, workload| app.answers.timeline(since, workload))?;
    Ok(reply_json(&timeline, &headers))
}

async fn healthy(State(app): Shared) -> Result<&'static str, Refusal> {
    app.report().map(|_| "Healthy.\n")
}

async fn ready(State(app): Shared) -> Result<&'static str, Refusal> {
    let waiting = refuse(StatusCode::SERVICE_UNAVAILABLE, "Waiting for the first samples.");
    app.report()?.snapshot.ready.then_some("Ready.\n").ok_or(waiting)
}
