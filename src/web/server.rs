//! Accepts connections, with the timeouts and the cap that axum's own server lacks.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::{Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio::task::JoinHandle;

use super::guard::Guard;
use super::privacy::Trusted;

/// A connection that has not sent a whole request by then is closed.
const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// Longer than a scrape interval, so that Prometheus can keep its connection.
const IDLE: Duration = Duration::from_secs(75);
const REQUEST_LIMIT: usize = 16 * 1024;
/// Left alone, the kernel keeps 4 MB for each client that does not read, and charges our cgroup.
const SEND_BUFFER: usize = 64 * 1024;
/// A connection that was active this recently is not closed for want of descriptors.
const BUSY: Duration = Duration::from_secs(1);
const USUAL_CONNECTIONS: usize = 8;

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
                let _ = SockRef::from(&stream).set_send_buffer_size(SEND_BUFFER);
                (Box::new(stream), Some((peer.ip(), Arc::clone(guard))))
            }
            Self::Local(listener) => (Box::new(listener.accept().await?.0), None),
        })
    }
}

struct Connection {
    task: JoinHandle<()>,
    activity: Arc<Activity>,
}

struct Activity {
    opened: Instant,
    has_asked: AtomicBool,
    /// From the opening to the last request.
    microseconds: AtomicU64,
}

impl Activity {
    fn new() -> Self {
        Self { opened: Instant::now(), has_asked: false.into(), microseconds: 0.into() }
    }

    fn note_request(&self) {
        self.has_asked.store(true, Ordering::Relaxed);
        self.microseconds.store(self.opened.elapsed().as_micros() as u64, Ordering::Relaxed);
    }

    fn has_asked(&self) -> bool {
        self.has_asked.load(Ordering::Relaxed)
    }

    fn last(&self) -> Instant {
        self.opened + Duration::from_micros(self.microseconds.load(Ordering::Relaxed))
    }

    fn deadline(&self) -> Instant {
        self.last() + if self.has_asked() { IDLE } else { FIRST_REQUEST }
    }
}

/// The one that has been idle longest. While most have never sent a request it is one of those, so
/// that neither they nor the kept connections of scrapers can crowd the others out.
fn least_useful(open: &[Connection]) -> Option<usize> {
    let crowded = open.iter().filter(|each| !each.activity.has_asked()).count() > open.len() / 2;
    (0..open.len()).min_by_key(|at| {
        let activity = &open[*at].activity;
        (crowded && activity.has_asked(), activity.last())
    })
}

/// Serves for ever. At `cap` connections, a new one closes the least useful.
pub async fn serve(listener: Listener, router: Router, cap: usize) {
    let mut open: Vec<Connection> = Vec::new();
    loop {
        // A finished task keeps its memory until its handle goes, and no more clients may come.
        let accepted = match open.len() > USUAL_CONNECTIONS {
            true => tokio::time::timeout(Duration::from_secs(1), listener.accept()).await.ok(),
            false => Some(listener.accept().await),
        };
        open.retain(|connection| !connection.task.is_finished());
        let Some(accepted) = accepted else { continue };
        if open.len() >= cap || accepted.is_err() {
            // With the last descriptor taken, accepting fails even if nobody is waiting.
            let may_go =
                |at: &usize| accepted.is_ok() || open[*at].activity.last().elapsed() > BUSY;
            least_useful(&open).filter(may_go).inspect(|at| open.swap_remove(*at).task.abort());
        }
        match accepted {
            Ok((stream, caller)) => {
                let activity = Arc::new(Activity::new());
                let task =
                    tokio::spawn(attend(stream, caller, router.clone(), Arc::clone(&activity)));
                open.push(Connection { task, activity });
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
async fn attend(stream: Box<dyn Stream>, caller: Caller, router: Router, activity: Arc<Activity>) {
    let mut connection =
        std::pin::pin!(converse(stream, &caller, router, || activity.note_request()));
    while Instant::now() < activity.deadline()
        && tokio::time::timeout_at(activity.deadline().into(), &mut connection).await.is_err()
    {}
}

async fn converse(
    mut stream: Box<dyn Stream>,
    caller: &Caller,
    router: Router,
    on_request: impl Fn(),
) {
    let mut has_certificate = false;
    if let Some(tls) = caller.as_ref().and_then(|(_, guard)| guard.rules().tls.clone()) {
        match Box::pin(tls.accept(stream)).await {
            Ok(secured) => {
                has_certificate = secured.get_ref().1.peer_certificates().is_some();
                stream = Box::new(secured);
            }
            Err(error) => return tracing::debug!("a TLS handshake failed: {error}"),
        }
    }
    let service = service_fn(|request| {
        on_request();
        respond(request, caller.clone(), has_certificate, router.clone())
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.header_read_timeout(None).max_buf_size(REQUEST_LIMIT).half_close(true);
    let _ = http.serve_connection(TokioIo::new(stream), service).await;
}

async fn respond(
    mut request: Request<Incoming>,
    caller: Caller,
    has_certificate: bool,
    router: Router,
) -> Result<Response, Infallible> {
    // Or a client that sends requests without waiting would get many answers to each one of others.
    tokio::task::yield_now().await;
    let router = TowerToHyperService::new(router);
    let Some((peer, guard)) = caller else {
        request.extensions_mut().insert(Trusted);
        return router.call(request).await;
    };
    let rules = guard.rules();
    if guard.trusts(&rules, peer, has_certificate) {
        request.extensions_mut().insert(Trusted);
    }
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
