//! Asks the local daemon over its socket. What comes back decides only what is printed, and the exit status.
//! Each call gives `None` when no daemon is running.

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use socket2::{Domain, SockAddr, Socket, Type};

use super::routes::{self, FrameQuery, FrameReply, Pair, Window};
use super::socket::{API_SOCKET, via_short_path};
use crate::config::Paths;
use crate::model::answer::Answer;
use crate::model::failure::Failure;
use crate::model::finding::Finding;
use crate::model::fitness::Fitness;
use crate::model::question::{Question, Refusal, RunQuestion};
use crate::model::reading::Problem;
use crate::model::runs::{Comparison, RunList};
use crate::model::source::Source;
use crate::model::text::clean_to;
use crate::model::time::Wall;
use crate::model::usage::{By, Sums};

const ANSWER_LIMIT: usize = 32 << 20;
const PATIENCE: Duration = Duration::from_secs(5);

/// The part of the daemon's report that commands use.
#[derive(Deserialize)]
pub struct DaemonReport {
    pub time: Wall,
    pub sources: Vec<Source>,
    pub findings: Vec<Finding>,
    pub gpus: Vec<IgnoredAny>,
    /// The first release has none.
    pub fitness: Option<Fitness>,
}

pub fn report(paths: &Paths, patience: Duration) -> Result<Option<DaemonReport>, Failure> {
    let mut report: Option<DaemonReport> = get(paths, routes::REPORT, patience)?;
    // A daemon of the first release gives a problem only in words.
    for source in report.iter_mut().flat_map(|report| &mut report.sources) {
        let is_meant = |problem: &Problem| source.reason.as_deref() == Some(problem.reason());
        source.problem = source.problem.or(Problem::ALL.iter().copied().find(is_meant));
    }
    Ok(report)
}

pub fn why(paths: &Paths, question: &Question) -> Result<Option<Answer>, Failure> {
    let target = format!("{}?{}", routes::WHY, serde_urlencoded::to_string(Window::of(question))?);
    match get::<Answer>(paths, &target, PATIENCE)? {
        // It ignores what it does not know, and so has answered about the present.
        Some(why)
            if why.look_back.end.0 == 0.0
                && (question.until.is_some() || question.run.is_some()) =>
        {
            Err(too_old())
        }
        why => Ok(why),
    }
}

pub fn runs(paths: &Paths, question: &RunQuestion) -> Result<Option<RunList>, Failure> {
    let query = serde_urlencoded::to_string(Window::of_runs(question))?;
    get(paths, &format!("{}?{query}", routes::RUNS), PATIENCE)
}

pub fn sums(paths: &Paths, window: &Question, by: By) -> Result<Option<Sums>, Failure> {
    let query = serde_urlencoded::to_string(Window::of_sums(window, by))?;
    get(paths, &format!("{}?{query}", routes::SUMS), PATIENCE)
}

pub fn compare(paths: &Paths, a: &str, b: &str) -> Result<Option<Comparison>, Failure> {
    let query = serde_urlencoded::to_string(Pair { a: a.into(), b: b.into() })?;
    get(paths, &format!("{}?{query}", routes::COMPARE), PATIENCE)
}

fn too_old() -> Failure {
    Failure::new("the daemon that is running is of a release that keeps no history")
        .help("restart it: sudo systemctl daemon-reload && sudo systemctl restart steadyd")
}

/// A daemon of a release that cannot record counts as none.
pub fn frame(paths: &Paths, number: Option<u64>) -> Result<Option<FrameReply>, Failure> {
    let target =
        format!("{}?{}", routes::FRAMES, serde_urlencoded::to_string(FrameQuery { number })?);
    let Some(reply) = ask(paths, &target, Duration::from_secs(30))? else { return Ok(None) };
    Ok(match reply.status {
        StatusCode::NOT_FOUND => None,
        StatusCode::NO_CONTENT => Some(FrameReply::NotYet),
        StatusCode::GONE => Some(FrameReply::Gone),
        _ => Some(FrameReply::Frame(reply.success()?.clone())),
    })
}

fn get<T: DeserializeOwned>(
    paths: &Paths,
    target: &str,
    patience: Duration,
) -> Result<Option<T>, Failure> {
    let parse = |reply: Reply| {
        serde_json::from_slice(reply.success()?).map_err(|error| cannot_ask(&reply.dir, error))
    };
    ask(paths, target, patience)?.map(parse).transpose()
}

struct Reply {
    /// Where the daemon was found.
    dir: PathBuf,
    status: StatusCode,
    body: Bytes,
}

impl Reply {
    fn success(&self) -> Result<&Bytes, Failure> {
        let text = || {
            let body = String::from_utf8_lossy(&self.body);
            Vec::from_iter(body.trim().lines().take(20).map(|line| clean_to(line, 600))).join("\n")
        };
        match self.status {
            status if status.is_success() => Ok(&self.body),
            StatusCode::NOT_FOUND if self.body.starts_with(b"Not found.") => Err(too_old()),
            _ if self.body.starts_with(Refusal::UNAVAILABLE.as_bytes()) => {
                Err(Failure::new(text()))
            }
            status if status.is_client_error() => Err(Failure::new(text())),
            _ => Err(cannot_ask(&self.dir, text())),
        }
    }
}

fn ask(paths: &Paths, target: &str, patience: Duration) -> Result<Option<Reply>, Failure> {
    let connected =
        paths.runtime_dirs().into_iter().find_map(|dir| Some((connect(&dir).ok()?, dir)));
    let Some((stream, dir)) = connected else { return Ok(None) };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    match runtime.block_on(async { tokio::time::timeout(patience, exchange(stream, target)).await })
    {
        Ok(Ok((status, body))) => Ok(Some(Reply { dir, status, body })),
        Ok(Err(failure)) => Err(cannot_ask(&dir, failure.message)),
        Err(_) => Err(cannot_ask(&dir, "it did not answer in time")),
    }
}

fn cannot_ask(dir: &Path, why: impl ToString) -> Failure {
    let (socket, why) = (dir.join(API_SOCKET), clean_to(&why.to_string(), 300));
    Failure::new(format!("cannot ask the daemon at {}: {why}", socket.display()))
}

fn connect(dir: &Path) -> std::io::Result<UnixStream> {
    via_short_path(dir, API_SOCKET, |path| {
        // A blocking connect would wait for ever on a stopped daemon's full queue.
        let socket = Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
        socket.connect(&SockAddr::unix(path)?).map(|()| socket.into())
    })
}

async fn exchange(stream: UnixStream, target: &str) -> Result<(StatusCode, Bytes), Failure> {
    let stream = TokioIo::new(tokio::net::UnixStream::from_std(stream)?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    tokio::spawn(connection);
    let request = Request::get(target).header(header::HOST, "localhost").body(Body::empty())?;
    let (head, body) = sender.send_request(request).await?.into_parts();
    Ok((head.status, axum::body::to_bytes(Body::new(body), ANSWER_LIMIT).await?))
}
