//! The page at `/`. Its files are embedded, and it loads nothing from outside.

use axum::Router;
use axum::body::Bytes;
use axum::routing::get;

use super::reply::reply;
use crate::model::cause::{BUSY_COLOUR, Cause};

const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: [(&str, &str, &[u8]); 26] = [
    ("/", "text/html; charset=utf-8", include_bytes!("page/index.html")),
    ("/page.css", CSS, include_bytes!("page/page.css")),
    ("/answer.js", SCRIPT, include_bytes!("page/answer.js")),
    ("/chart.js", SCRIPT, include_bytes!("page/chart.js")),
    ("/compare.js", SCRIPT, include_bytes!("page/compare.js")),
    ("/deaths.js", SCRIPT, include_bytes!("page/deaths.js")),
    ("/dom.js", SCRIPT, include_bytes!("page/dom.js")),
    ("/feed.js", SCRIPT, include_bytes!("page/feed.js")),
    ("/findings.js", SCRIPT, include_bytes!("page/findings.js")),
    ("/format.js", SCRIPT, include_bytes!("page/format.js")),
    ("/frame.js", SCRIPT, include_bytes!("page/frame.js")),
    ("/incidents.js", SCRIPT, include_bytes!("page/incidents.js")),
    ("/main.js", SCRIPT, include_bytes!("page/main.js")),
    ("/more.js", SCRIPT, include_bytes!("page/more.js")),
    ("/node.js", SCRIPT, include_bytes!("page/node.js")),
    ("/parts.js", SCRIPT, include_bytes!("page/parts.js")),
    ("/questions.js", SCRIPT, include_bytes!("page/questions.js")),
    ("/readout.js", SCRIPT, include_bytes!("page/readout.js")),
    ("/run.js", SCRIPT, include_bytes!("page/run.js")),
    ("/runs.js", SCRIPT, include_bytes!("page/runs.js")),
    ("/series.js", SCRIPT, include_bytes!("page/series.js")),
    ("/state.js", SCRIPT, include_bytes!("page/state.js")),
    ("/timeline.js", SCRIPT, include_bytes!("page/timeline.js")),
    ("/times.js", SCRIPT, include_bytes!("page/times.js")),
    ("/view.js", SCRIPT, include_bytes!("page/view.js")),
    ("/window.js", SCRIPT, include_bytes!("page/window.js")),
];

fn theme() -> Bytes {
    let causes = Cause::all().map(|cause| (cause.name(), cause.row().colour));
    let rule = |(name, colour)| format!("[data-cause=\"{name}\"] {{ --cause: {colour}; }}\n");
    let rules: String = causes.chain([("busy", BUSY_COLOUR)]).map(rule).collect();
    format!("{}\n{rules}", include_str!("page/theme.css")).into()
}

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files =
        FILES.map(|(path, content_type, bytes)| (path, content_type, Bytes::from_static(bytes)));
    files.into_iter().chain([("/theme.css", CSS, theme())]).fold(
        Router::new(),
        |router, (path, content_type, bytes)| {
            router.route(path, get(async move || reply(content_type, bytes, false)))
        },
    )
}
