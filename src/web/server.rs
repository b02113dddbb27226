//! Accepts connections, with the timeouts and the cap that axum's own server lacks.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::{Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio::task::JoinHandle;

use super::guard::Guard;

/// A connection that has not sent a whole request by then is closed.
const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// Longer than a scrape interval, so that Prometheus can keep its connection.
const IDLE: Duration = Duration::from_secs(75);
const REQUEST_LIMIT: usize = 16 * 1024;

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

pub enum Listener {
    Network(TcpListener, Arc<Guard>),
    /// Serves local commands, with no TLS and no password.
    Local(UnixListener),
}

/// Who is calling, and what guards the port that they called.
type Caller = Option<(IpAddr, Arc<Guard>)>;

impl Listener {
    async fn accept(&self) -> std::io::Result<(Box<dyn Stream>, Caller)> {
        Ok(match self {
            Self::Network(listener, guard) => {
                let (stream, peer) = listener.accept().await?;
                (Box::new(stream), Some((peer.ip(), Arc::clone(guard))))
            }
            Self::Local(listener) => (Box::new(listener.accept().await?.0), None),
        })
    }
}

struct Connection {
    task: JoinHandle<()>,
    /// When it opened or last sent a request, in microseconds since the server started.
    active: Arc<AtomicU64>,
}

/// Serves for ever. At `cap` connections, a new one closes the one that has been idle longest.
pub async fn serve(listener: Listener, router: Router, cap: usize) {
    let started = Instant::now();
    let mut open: Vec<Connection> = Vec::new();
    loop {
        let accepted = listener.accept().await;
        open.retain(|connection| !connection.task.is_finished());
        if open.len() >= cap || accepted.is_err() {
            let idlest = (0..open.len()).min_by_key(|at| open[*at].active.load(Ordering::Relaxed));
            idlest.inspect(|at| open.swap_remove(*at).task.abort());
        }
        match accepted {
            Ok((stream, caller)) => {
                let active = Arc::new(AtomicU64::new(started.elapsed().as_micros() as u64));
                let task = tokio::spawn(attend(
                    stream,
                    caller,
                    router.clone(),
                    started,
                    Arc::clone(&active),
                ));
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

/// One deadline covers a client that sends nothing, sends slowly, or does not read.
async fn attend(
    stream: Box<dyn Stream>,
    caller: Caller,
    router: Router,
    started: Instant,
    active: Arc<AtomicU64>,
) {
    let mut seen = active.load(Ordering::Relaxed);
    let touch = || active.store(started.elapsed().as_micros() as u64, Ordering::Relaxed);
    let mut connection = std::pin::pin!(converse(stream, &caller, router, touch));
    let mut deadline = Instant::now() + FIRST_REQUEST;
    while tokio::time::timeout_at(deadline.into(), &mut connection).await.is_err() {
        let last = active.load(Ordering::Relaxed);
        if std::mem::replace(&mut seen, last) == last {
            return;
        }
        deadline = started + Duration::from_micros(last) + IDLE;
    }
}

async fn converse(
    mut stream: Box<dyn Stream>,
    caller: &Caller,
    router: Router,
    on_request: impl Fn(),
) {
    if let Some(tls) = caller.as_ref().and_then(|(_, guard)| guard.rules().tls.clone()) {
        match Box::pin(tls.accept(stream)).await {
            Ok(secured) => stream = Box::new(secured),
            Err(error) => return tracing::debug!("a TLS handshake failed: {error}"),
        }
    }
    let service = service_fn(|request| {
        on_request();
        respond(request, caller.clone(), router.clone())
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.header_read_timeout(None).max_buf_size(REQUEST_LIMIT).half_close(true);
    let _ = http.serve_connection(TokioIo::new(stream), service).await;
}

async fn respond(
    request: Request<Incoming>,
    caller: Caller,
    router: Router,
) -> Result<Response, Infallible> {
    let router = TowerToHyperService::new(router);
    let Some((peer, guard)) = caller else { return router.call(request).await };
    let rules = guard.rules();
    let mut response = match rules.admit(peer, request.headers()).await {
        true => router.call(request).await?,
        false => (
            StatusCode::UNAUTHORIZED,
            [(header::WWW_AUTHENTICATE, "Basic realm=\"steadyd\"")],
            "Unauthorized.\n",
        )
            .into_response(),
    };
    response.headers_mut().extend(rules.headers.clone());
    Ok(response)
}
