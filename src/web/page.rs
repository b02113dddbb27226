//! The page at `/`. Its files are embedded, and it loads nothing from outside.

use axum::Router;
use axum::body::Bytes;
use axum::routing::get;

const FILES: [(&str, &str, &[u8]); 1] =
    [("/", "text/html; charset=utf-8", include_bytes!("page/index.html"))];

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.into_iter().fold(Router::new(), |router, (path, content_type, bytes)| {
        router.route(
            path,
            get(async move || super::reply(content_type, Bytes::from_static(bytes), false)),
        )
    })
}
