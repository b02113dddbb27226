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
use crate::api::answers::{Answers, Later};
use crate::api::routes::{self, FrameQuery, FrameReply, Pair, Window};
use crate::lock::lock;
use crate::model::question;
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
        .route(routes::PARTS, get(parts))
        .route(routes::TIMELINE, get(timeline))
        .route(routes::RUNS, get(runs))
        .route(routes::SUMS, get(sums))
        .route(routes::COMPARE, get(compare))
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

    async fn look_back<T>(&self, answer: Later<'_, T>) -> Result<T, Refusal> {
        self.report()?;
        answer.await.map_err(|refusal| match refusal {
            question::Refusal::NotFound(text) => refuse(StatusCode::NOT_FOUND, text),
            question::Refusal::Unavailable(text) => refuse(StatusCode::SERVICE_UNAVAILABLE, text),
        })
    }
}

fn bad_request(text: &str) -> Refusal {
    refuse(StatusCode::BAD_REQUEST, text)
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
    Ok(reply_to(caller, &json::report(&*app.report()?, app.answers.node_name()), &headers))
}

async fn why(
    State(app): Shared,
    caller: Caller,
    Query(window): Query<Window>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let question = window.question().map_err(bad_request)?;
    let answer = app.look_back(app.answers.why(&question)).await?;
    Ok(reply_to(caller, &json::answer(&answer), &headers))
}

async fn parts(
    State(app): Shared,
    caller: Caller,
    Query(window): Query<Window>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let question = window.parts_question(app.report()?.snapshot.at.wall).map_err(bad_request)?;
    Ok(reply_to(caller, &app.look_back(app.answers.parts(&question)).await?, &headers))
}

async fn timeline(
    State(app): Shared,
    Query(window): Query<Window>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let question = window.question().map_err(bad_request)?;
    Ok(reply_json(&app.look_back(app.answers.timeline(&question)).await?, &headers))
}

async fn runs(
    State(app): Shared,
    Query(window): Query<Window>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let question = window.run_question().map_err(bad_request)?;
    Ok(reply_json(&app.look_back(app.answers.runs(&question)).await?, &headers))
}

async fn sums(
    State(app): Shared,
    Query(window): Query<Window>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let (window, by) = window.sums_question().map_err(bad_request)?;
    Ok(reply_json(&app.look_back(app.answers.sums(&window, by)).await?, &headers))
}

async fn compare(
    State(app): Shared,
    Query(Pair { a, b }): Query<Pair>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let comparison = app.look_back(app.answers.compare(&a, &b)).await?;
    Ok(reply_json(&json::comparison(&comparison), &headers))
}

async fn healthy(State(app): Shared) -> Result<&'static str, Refusal> {
    app.report().map(|_| "Healthy.\n")
}

async fn ready(State(app): Shared) -> Result<&'static str, Refusal> {
    let waiting = refuse(StatusCode::SERVICE_UNAVAILABLE, "Waiting for the first samples.");
    app.report()?.snapshot.ready.then_some("Ready.\n").ok_or(waiting)
}
