//! The HTTP routes. All are GET, and none touches the kernel or the driver.

pub mod guard;
mod page;
mod privacy;
mod recent;
mod reply;
pub mod server;

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::{FromRequestParts, Query, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use self::privacy::{Trusted, hide_places};
use self::recent::{Asked, RecentReplies};
use self::reply::{JSON, accepts_gzip, encode, json_text, reply};
use crate::api::answers::{Answers, Later};
use crate::api::routes::{self, FrameQuery, FrameReply, Pair, Window};
use crate::lock::lock;
use crate::model::question;
use crate::model::report::Report;
use crate::render::{catalogue, json};

struct App {
    answers: Arc<dyn Answers>,
    recent: Mutex<RecentReplies>,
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
        .with_state(Arc::new(App { answers, recent: Mutex::default() }))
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
type Answered = Result<Response, Refusal>;

fn refuse(status: StatusCode, text: impl std::fmt::Display) -> Refusal {
    (status, format!("{text}\n"))
}

impl App {
    fn report(&self) -> Result<Arc<Report>, Refusal> {
        self.answers
            .report()
            .ok_or_else(|| refuse(StatusCode::SERVICE_UNAVAILABLE, "Sampling has stopped."))
    }

    /// `text` is awaited only if nobody has asked the same since the last report.
    async fn reply(
        &self,
        asked: &Asked,
        content_type: &'static str,
        text: impl Future<Output = Result<String, Refusal>>,
    ) -> Answered {
        let report_at = self.report()?.snapshot.at.monotonic;
        if let Some(body) = lock(&self.recent).get(report_at, asked) {
            return Ok(reply(content_type, body, asked.gzip));
        }
        let body = encode(text.await?, asked.gzip);
        lock(&self.recent).keep(report_at, asked.clone(), body.clone());
        Ok(reply(content_type, body, asked.gzip))
    }

    async fn look_back<T>(
        &self,
        asked: &Asked,
        answer: Later<'_, T>,
        render: impl FnOnce(&T) -> String,
    ) -> Answered {
        let refused = |refusal| match refusal {
            question::Refusal::NotFound(text) => refuse(StatusCode::NOT_FOUND, text),
            question::Refusal::Unavailable(text) => refuse(StatusCode::SERVICE_UNAVAILABLE, text),
        };
        self.reply(asked, JSON, async { answer.await.map(|it| render(&it)).map_err(refused) }).await
    }
}

impl<S: Sync> FromRequestParts<S> for Asked {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self {
            target: request.uri.to_string(),
            gzip: accepts_gzip(&request.headers),
            sees_places: request.extensions.get::<Trusted>().is_some(),
        })
    }
}

/// For a reply that can name a place in a job's code.
fn text_for(asked: &Asked, value: &impl serde::Serialize) -> String {
    if asked.sees_places {
        return json_text(value);
    }
    let mut value = serde_json::to_value(value).unwrap_or_default();
    hide_places(&mut value);
    json_text(&value)
}

fn bad_request(text: &str) -> Refusal {
    refuse(StatusCode::BAD_REQUEST, text)
}

async fn metrics(State(app): Shared, asked: Asked) -> Answered {
    let broken = |_| refuse(StatusCode::INTERNAL_SERVER_ERROR, "Cannot encode the metrics.");
    let text = async { catalogue::exposition(&*app.report()?).map_err(broken) };
    app.reply(&asked, catalogue::CONTENT_TYPE, text).await
}

async fn report(State(app): Shared, asked: Asked) -> Answered {
    let node = app.answers.node_name();
    let text = async { Ok(text_for(&asked, &json::report(&*app.report()?, node))) };
    app.reply(&asked, JSON, text).await
}

async fn why(State(app): Shared, Query(window): Query<Window>, asked: Asked) -> Answered {
    let question = window.question().map_err(bad_request)?;
    app.look_back(&asked, app.answers.why(&question), |it| text_for(&asked, &json::answer(it)))
        .await
}

async fn parts(State(app): Shared, Query(window): Query<Window>, asked: Asked) -> Answered {
    let question = window.parts_question(app.report()?.snapshot.at.wall).map_err(bad_request)?;
    app.look_back(&asked, app.answers.parts(&question), |parts| text_for(&asked, parts)).await
}

async fn timeline(State(app): Shared, Query(window): Query<Window>, asked: Asked) -> Answered {
    let question = window.question().map_err(bad_request)?;
    app.look_back(&asked, app.answers.timeline(&question), json_text).await
}

async fn runs(State(app): Shared, Query(window): Query<Window>, asked: Asked) -> Answered {
    let question = window.run_question().map_err(bad_request)?;
    app.look_back(&asked, app.answers.runs(&question), json_text).await
}

async fn sums(State(app): Shared, Query(window): Query<Window>, asked: Asked) -> Answered {
    let (window, by) = window.sums_question().map_err(bad_request)?;
    app.look_back(&asked, app.answers.sums(&window, by), json_text).await
}

async fn compare(State(app): Shared, Query(Pair { a, b }): Query<Pair>, asked: Asked) -> Answered {
    app.look_back(&asked, app.answers.compare(&a, &b), |it| json_text(&json::comparison(it))).await
}

async fn healthy(State(app): Shared) -> Result<&'static str, Refusal> {
    app.report().map(|_| "Healthy.\n")
}

async fn ready(State(app): Shared) -> Result<&'static str, Refusal> {
    let waiting = refuse(StatusCode::SERVICE_UNAVAILABLE, "Waiting for the first samples.");
    app.report()?.snapshot.ready.then_some("Ready.\n").ok_or(waiting)
}
