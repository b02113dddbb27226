//! The page at `/`. Its files are embedded, and it loads nothing from outside.

use axum::Router;
use axum::body::Bytes;
use axum::routing::get;

const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: [(&str, &str, &[u8]); 13] = [
    ("/", "text/html; charset=utf-8", include_bytes!("page/index.html")),
    ("/page.css", CSS, include_bytes!("page/page.css")),
    ("/theme.css", CSS, include_bytes!("page/theme.css")),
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

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.into_iter().fold(Router::new(), |router, (path, content_type, bytes)| {
        router.route(
            path,
            get(async move || super::reply(content_type, Bytes::from_static(bytes), false)),
        )
    })
}
