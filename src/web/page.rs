//! The page at `/`. Its files are embedded, and it loads nothing from outside.

use axum::Router;
use axum::body::Bytes;
use axum::routing::get;

use super::reply::reply;
use crate::model::cause::{BUSY_COLOUR, Cause};

const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: [(&str, &str, &[u8]); 12] = [
    ("/", "text/html; charset=utf-8", include_bytes!("page/index.html")),
    ("/page.css", CSS, include_bytes!("page/page.css")),
    ("/answer.js", SCRIPT, include_bytes!("page/answer.js")),
    ("/chart.js", SCRIPT, include_bytes!("page/chart.js")),
    ("/dom.js", SCRIPT, include_bytes!("page/dom.js")),
    ("/findings.js", SCRIPT, include_bytes!("page/findings.js")),
    ("/format.js", SCRIPT, include_bytes!("page/format.js")),
    ("/main.js", SCRIPT, include_bytes!("page/main.js")),
    ("/node.js", SCRIPT, include_bytes!("page/node.js")),
    ("/parts.js", SCRIPT, include_bytes!("page/parts.js")),
    ("/timeline.js", SCRIPT, include_bytes!("page/timeline.js")),
    ("/view.js", SCRIPT, include_bytes!("page/view.js")),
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
