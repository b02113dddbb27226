//! What arrives on a socket, a pipe or the eBPF ring. Each line of the input is one message.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use axum::Router;
use axum::body::Body;
use axum::http::{Request, header};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use steadyd::daemon::recall::{self, Memory};
use steadyd::diagnose::Answerer;
use steadyd::model::answer::Answer;
use steadyd::model::gpu::Poll;
use steadyd::model::part::Parts;
use steadyd::model::process::Facts;
use steadyd::model::question::{Question, Refusal, RunQuestion};
use steadyd::model::reading::Reading;
use steadyd::model::report::Report;
use steadyd::model::runs::{Comparison, RunList};
use steadyd::model::stored::{Extent, Query, Reply};
use steadyd::model::tick::Trace;
use steadyd::model::timeline::Timeline;
use steadyd::model::training::Received;
use steadyd::model::usage::{By, Sums};
use steadyd::sample::worker::{Fault, Worker};
use steadyd::web::guard::passwords;
use steadyd::{collect, sample, web};
use tokio::runtime::{Builder, Runtime};

use crate::daemon::Daemon;
use crate::{SCRATCH, check};
use steadyd::api::answers::{Answers, Later};
use steadyd::api::routes::FrameReply;

fn lines(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    input.split(|byte| *byte == b'\n').take(32)
}

/// A line that starts with a space is another rank's, in the same sample as the line before.
pub fn reporter(input: &[u8]) {
    let mut daemon = Daemon::new();
    for lines in Vec::from_iter(lines(input)).chunk_by(|_, next| next.starts_with(b" ")) {
        let parse = |(pid, line): (u32, &&[u8])| Some((pid, collect::reporter::parse(line).ok()?));
        let messages = Vec::from_iter([7, 9].into_iter().zip(lines).filter_map(parse));
        if messages.is_empty() {
            continue;
        }
        daemon.sample(|frame, _| {
            let at = frame.at.monotonic;
            let receive = |(pid, message)| Received { pid, at, message: Arc::new(message) };
            frame.messages = messages.into_iter().map(receive).collect();
        });
    }
    daemon.check();
}

pub fn ebpf(input: &[u8]) {
    let stalls: Vec<_> = input.chunks(56).take(8).filter_map(collect::ebpf::decode).collect();
    let mut daemon = Daemon::new();
    for mut stalls in [Vec::new(), stalls] {
        daemon.sample(|_, tick| {
            stalls.iter_mut().for_each(|stall| stall.workloads.push(tick.workloads[0].id.clone()));
            tick.trace = Some(Trace { stalls, lost: 0 });
        });
    }
    daemon.check();
}

/// The worker is our own code, so only the driver's part of a poll is arbitrary.
fn as_the_worker_sends(mut poll: Poll) -> Poll {
    poll.calls.clear();
    for (index, gpu) in (0..).zip(&mut poll.gpus) {
        gpu.index = index;
        gpu.busy = gpu.busy.filter(|busy| (0.0..=1.0).contains(&busy.mean));
        for (measure, reading) in &mut gpu.measures {
            *reading = reading.clone().and_then(|value| measure.check(value));
        }
        for list in [&mut gpu.compute, &mut gpu.graphics].into_iter().flatten().flatten() {
            let mut pids = BTreeSet::new();
            list.retain(|process| pids.insert(process.pid));
        }
    }
    poll
}

pub fn gpu(input: &[u8]) {
    let mut daemon = Daemon::new();
    // The worker has cleaned the driver's text.
    let is_clean = |line: &&[u8]| line.iter().all(|byte| matches!(byte, b' '..=b'[' | b']'..=b'~'));
    for poll in lines(input).filter(is_clean).flat_map(serde_json::from_slice) {
        daemon.poll = as_the_worker_sends(poll);
        (0..2).for_each(|_| daemon.sample(|_, _| {}));
    }
    daemon.check();
}

/// Answers every question from two files.
static PARROT: LazyLock<Mutex<Worker>> = LazyLock::new(|| {
    let mut command = Command::new("sh");
    command.args(["-c", "while read -r _; do cat steps >&2; cat answer; done"]);
    command.current_dir(&*SCRATCH);
    Mutex::new(Worker::start(&mut command).unwrap())
});

/// The first line is the answer, and the rest goes to standard error.
pub fn worker(input: &[u8]) {
    let (answer, steps) = input.split_at(lines(input).next().unwrap_or_default().len());
    std::fs::write(SCRATCH.join("answer"), [answer, b"\n"].concat()).unwrap();
    std::fs::write(SCRATCH.join("steps"), steps).unwrap();
    let mut worker = PARROT.lock().unwrap();
    if let Err(Fault::Died(how)) = worker.ask::<Reading<Facts>>(&(), |_, _| false) {
        assert!(how.starts_with("answered nonsense"), "{how}");
        check::line(&how);
    }
    if let Some((_, call)) = sample::gpu::process::parse_step(&worker.step) {
        assert!(worker.step.starts_with(call.name()));
    }
}

impl Answers for Daemon {
    fn frame(&self, _: Option<u64>) -> FrameReply {
        FrameReply::NotYet
    }

    fn report(&self) -> Option<Arc<Report>> {
        Some(Arc::clone(&self.report))
    }

    fn node_name(&self) -> Option<&str> {
        None
    }

    fn why<'a>(&'a self, question: &'a Question) -> Later<'a, Answer> {
        Box::pin(recall::why(self, question))
    }

    fn parts<'a>(&'a self, question: &'a Question) -> Later<'a, Parts> {
        Box::pin(recall::parts(self, question))
    }

    fn sums<'a>(&'a self, window: &'a Question, by: By) -> Later<'a, Sums> {
        Box::pin(recall::sums(self, window, by))
    }

    fn timeline<'a>(&'a self, question: &'a Question) -> Later<'a, Timeline> {
        Box::pin(recall::timeline(self, question))
    }

    fn runs<'a>(&'a self, question: &'a RunQuestion) -> Later<'a, RunList> {
        Box::pin(recall::runs(self, question))
    }

    fn compare<'a>(&'a self, a: &'a str, b: &'a str) -> Later<'a, Comparison> {
        Box::pin(recall::comparison(self, a, b))
    }
}

/// With a store that has nothing.
impl Memory for Daemon {
    fn with_answerer<T>(&self, ask: impl FnOnce(&Answerer<'_>) -> T) -> T {
        ask(&self.diagnoser.answerer())
    }

    fn extent(&self) -> Extent {
        Extent::default()
    }

    async fn fetch(&self, query: Query) -> Result<Reply, Refusal> {
        let Query::Sums(_, by) = query else { return Ok(Reply::Runs(Vec::new(), 0)) };
        let (time, window_seconds, sums, unlisted) = Default::default();
        Ok(Reply::Sums(Sums { time, by, window_seconds, sums, unlisted }))
    }
}

static SERVER: LazyLock<(Runtime, Router)> = LazyLock::new(|| {
    let mut daemon = Daemon::new();
    (0..3).for_each(|_| daemon.sample(|_, _| {}));
    (Builder::new_current_thread().build().unwrap(), web::router(Arc::new(daemon)))
});

/// A request's target, its `Accept-Encoding` and its `Authorization`. No socket is opened.
pub fn http(input: &[u8]) {
    let mut lines = lines(input);
    let [target, encodings, authorization] = [(); 3].map(|()| lines.next().unwrap_or_default());
    assert!(passwords::decode(authorization).is_none_or(|given| given.contains(&b':')));

    let request = Request::get(target).header(header::ACCEPT_ENCODING, encodings);
    let Ok(request) = request.body(Body::empty()) else { return };
    let (runtime, router) = &*SERVER;
    let response =
        runtime.block_on(TowerToHyperService::new(router.clone()).call(request)).unwrap();
    assert!(!response.status().is_server_error());
    if response.headers().contains_key(header::CONTENT_ENCODING) {
        assert!(String::from_utf8_lossy(encodings).to_lowercase().contains("gzip"));
    } else if response.status().is_client_error() {
        let body = runtime.block_on(axum::body::to_bytes(response.into_body(), 4096)).unwrap();
        check::lines(str::from_utf8(&body).unwrap());
    }
}
