//! Accepts connections, with the timeouts and the cap that axum's own server lacks.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinHandle;

/// A connection that has not sent a whole request by then is closed.
const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// Longer than a scrape interval, so that Prometheus can keep its connection.
const IDLE: Duration = Duration::from_secs(75);
const REQUEST_LIMIT: usize = 16 * 1024;

struct Connection {
    task: JoinHandle<()>,
    /// When it opened or last sent a request, in microseconds since the server started.
    active: Arc<AtomicU64>,
}

/// Serves for ever. At `cap` connections, a new one closes the one that has been idle longest.
pub async fn serve<S>(accept: impl AsyncFn() -> std::io::Result<S>, router: Router, cap: usize)
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let started = Instant::now();
    let mut open: Vec<Connection> = Vec::new();
    loop {
        let accepted = accept().await;
        open.retain(|connection| !connection.task.is_finished());
        if open.len() >= cap || accepted.is_err() {
            let idlest = (0..open.len()).min_by_key(|at| open[*at].active.load(Ordering::Relaxed));
            idlest.inspect(|at| open.swap_remove(*at).task.abort());
        }
        match accepted {
            Ok(stream) => {
                let active = Arc::new(AtomicU64::new(started.elapsed().as_micros() as u64));
                let task =
                    tokio::spawn(converse(stream, router.clone(), started, Arc::clone(&active)));
                open.push(Connection { task, active });
                // Lets it read its request, and the closed one give back its descriptor.
                tokio::task::yield_now().await;
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    }
}

async fn converse<S>(stream: S, router: Router, started: Instant, active: Arc<AtomicU64>)
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let router = TowerToHyperService::new(router);
    let service = service_fn(|request| {
        active.store(started.elapsed().as_micros() as u64, Ordering::Relaxed);
        router.call(request)
    });
    let mut seen = active.load(Ordering::Relaxed);
    let mut connection = std::pin::pin!(
        hyper::server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(None)
            .max_buf_size(REQUEST_LIMIT)
            .half_close(true)
            .serve_connection(TokioIo::new(stream), service)
    );
    // One deadline covers a client that sends nothing, sends slowly, or does not read.
    let mut deadline = Instant::now() + FIRST_REQUEST;
    while tokio::time::timeout_at(deadline.into(), &mut connection).await.is_err() {
        let last = active.load(Ordering::Relaxed);
        if std::mem::replace(&mut seen, last) == last {
            return;
        }
        deadline = started + Duration::from_micros(last) + IDLE;
    }
}
