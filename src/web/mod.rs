//! The HTTP routes. All are GET, and none touches the kernel or the driver.

pub mod guard;
mod history;
mod lock;
mod page;
pub mod server;

use std::io::Write;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use self::lock::lock;
use crate::model::answer::{Answer, Timeline};
use crate::model::report::Report;
use crate::model::time::Monotonic;
use crate::render::{catalogue, json};

const JSON: &str = "application/json";

/// What the routes serve.
pub trait Answers: Send + Sync + 'static {
    /// `None` when reports have stopped coming: old values must not pass for current ones.
    fn report(&self) -> Option<Arc<Report>>;

    /// The last `since` seconds. An error says that the workload is not known.
    fn why(&self, since: f64, workload: Option<&str>) -> Result<Answer, String>;

    fn timeline(&self, since: f64, workload: Option<&str>) -> Result<Timeline, String>;
}

struct App {
    answers: Arc<dyn Answers>,
    /// The last scrape, plain and compressed, so that a burst of scrapes renders once.
    scraped: Mutex<[Option<(Monotonic, Bytes)>; 2]>,
}

type Shared = State<Arc<App>>;

pub fn router(answers: Arc<dyn Answers>) -> Router {
    page::routes()
        .route("/api/v1/why", get(history::why))
        .route("/api/v1/timeline", get(history::timeline))
        .route("/metrics", get(metrics))
        .route("/api/v1/report", get(report))
        .route("/-/healthy", get(healthy))
        .route("/-/ready", get(ready))
        .fallback((StatusCode::NOT_FOUND, "Not found. Metrics are at /metrics.\n"))
        .with_state(Arc::new(App { answers, scraped: Mutex::default() }))
}

type Refusal = (StatusCode, &'static str);

impl App {
    fn report(&self) -> Result<Arc<Report>, Refusal> {
        self.answers.report().ok_or((StatusCode::SERVICE_UNAVAILABLE, "Sampling has stopped.\n"))
    }
}

async fn metrics(State(app): Shared, headers: HeaderMap) -> Result<Response, Refusal> {
    let report = app.report()?;
    let (gzip, stamp) = (accepts_gzip(&headers), report.snapshot.at.monotonic);
    let mut scraped = lock(&app.scraped);
    let body = match &mut scraped[usize::from(gzip)] {
        Some((cached, body)) if *cached == stamp => body.clone(),
        slot => {
            let text = catalogue::exposition(&report)
                .map_err(|_| (StatusCode::INTERNAL_SERVER_ERROR, "Cannot encode the metrics.\n"))?;
            slot.insert((stamp, encode(text, gzip))).1.clone()
        }
    };
    Ok(reply(catalogue::CONTENT_TYPE, body, gzip))
}

async fn report(State(app): Shared, headers: HeaderMap) -> Result<Response, Refusal> {
    Ok(reply_json(&json::report(&*app.report()?), &headers))
}

async fn healthy(State(app): Shared) -> Result<&'static str, Refusal> {
    app.report().map(|_| "Healthy.\n")
}

async fn ready(State(app): Shared) -> Result<&'static str, Refusal> {
    let waiting = (StatusCode::SERVICE_UNAVAILABLE, "Waiting for the first samples.\n");
    app.report()?.ready.then_some("Ready.\n").ok_or(waiting)
}

fn accepts_gzip(headers: &HeaderMap) -> bool {
    let offers = headers.get_all(header::ACCEPT_ENCODING).into_iter();
    offers.filter_map(|value| value.to_str().ok()).flat_map(|value| value.split(',')).any(|offer| {
        let (coding, weight) = offer.split_once(';').unwrap_or((offer, ""));
        let refused = weight.trim().strip_prefix("q=").is_some_and(|q| q.parse() == Ok(0.0));
        coding.trim().eq_ignore_ascii_case("gzip") && !refused
    })
}

fn encode(text: String, gzip: bool) -> Bytes {
    if !gzip {
        return text.into();
    }
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    // Writing to a vector cannot fail.
    encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).unwrap_or_default().into()
}

fn reply_json(value: &impl serde::Serialize, headers: &HeaderMap) -> Response {
    let gzip = accepts_gzip(headers);
    reply(JSON, encode(serde_json::to_string(value).unwrap_or_default(), gzip), gzip)
}

fn reply(content_type: &'static str, body: Bytes, gzip: bool) -> Response {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::VARY, "Accept-Encoding"),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'self'; img-src data:"),
    ];
    let mut response = (headers, body).into_response();
    if gzip {
        response.headers_mut().insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    response
}
