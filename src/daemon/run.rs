//! `steadyd run`: the daemon.

use std::net::TcpListener;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::CapabilitySet;
use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::history::link::Link;
use super::history::scribe;
use super::local::{LocalSockets, RemovalWatch};
use super::log;
use super::pipeline::Pipeline;
use super::sockets;
use crate::api::answers::Answers;
use crate::config::Config;
use crate::model::VERSION;
use crate::model::failure::Failure;
use crate::sample::{Privileged, footprint, privileges};
use crate::web;
use crate::web::guard::Guard;
use crate::web::server::Listener;

const MAX_CONNECTIONS: u64 = 512;
const STOP_PATIENCE: Duration = Duration::from_millis(1200);

/// Reads the configuration again, at SIGHUP.
type Reload = Arc<dyn Fn() -> Result<Config, Failure> + Send + Sync>;

pub fn run(
    config: Config,
    reload: impl Fn() -> Result<Config, Failure> + Send + Sync + 'static,
) -> Result<ExitCode, Failure> {
    let pending_log = log::init(&config);
    // A fault on a huge page can stop to compact memory, the very stall that we hunt.
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    // Each workload keeps some descriptors open, and the usual soft limit is only 1,024.
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit { current: limit.maximum.map(|most| most.min(65_536)).max(limit.current), ..limit },
    );
    let guard = Guard::load(config.web_config()).map_err(Failure::new)?;
    let guard = Arc::new(guard.trusting_everyone(config.shares_code_locations));
    let scheme = if guard.rules().tls.is_some() { "https" } else { "http" };
    let listener = sockets::listen(config.listen_address)?;
    tracing::info!("steadyd {VERSION} is listening on {scheme}://{}", listener.local_addr()?);
    let (local, reporter) = LocalSockets::open(config.paths.own_runtime_dir());
    let (link, scribe) = scribe::prepare(&config).unzip();
    let privileged = Privileged::for_the_daemon(&config, reporter);
    privileges::drop_to(privileges::service_account(), CapabilitySet::empty()).map_err(
        |error| {
            Failure::new(format!("cannot give up privileges: {error}"))
                .help("start steadyd as an ordinary user, or leave root CAP_SETUID and CAP_SETGID")
        },
    )?;

    pending_log.start_writing()?;
    let pipeline = Arc::new(Pipeline::start(config, privileged, link)?);
    if let Some(scribe) = scribe {
        let pipeline = Arc::clone(&pipeline);
        std::thread::Builder::new().name("history".into()).spawn(move || scribe.run(&pipeline))?;
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(serve(Arc::new(reload), &pipeline, listener, guard, local));
    // A password check in progress must not hold up the exit.
    runtime.shutdown_background();
    let _ = sd_notify::notify(&[NotifyState::Stopping]);
    let (stopping, last_write) = (Instant::now(), pipeline.history.as_ref().map(Link::stop));
    pipeline.sampler.stop(STOP_PATIENCE);
    last_write.map(|done| done.recv_timeout(STOP_PATIENCE.saturating_sub(stopping.elapsed())));
    Ok(log::finish(served))
}

async fn serve(
    reload: Reload,
    pipeline: &Arc<Pipeline>,
    listener: TcpListener,
    guard: Arc<Guard>,
    local: LocalSockets,
) -> Result<(), Failure> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let hangup = signal(SignalKind::hangup())?;
    let (reporting, sockets) = (Arc::clone(pipeline), local.watch());
    std::thread::Builder::new().name("report".into()).spawn(move || report(&reporting, sockets))?;

    let router = web::router(Arc::clone(pipeline) as _);
    let following = Arc::clone(&guard);
    std::thread::Builder::new().name("web-config".into()).spawn(move || following.follow())?;
    let listener = Listener::Network(tokio::net::TcpListener::from_std(listener)?, guard);
    let local_routes = router.clone().merge(web::local_routes(Arc::clone(pipeline) as _));
    // Clients must leave descriptors for sampling.
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let cap = (descriptors / 2).clamp(1, MAX_CONNECTIONS) as usize;
    tokio::select! {
        () = web::server::serve(listener, router, cap) => {}
        failure = local.serve(local_routes, &pipeline.sampler) => return Err(failure),
        failure = watchdog(pipeline) => return Err(failure),
        () = reload_on(hangup, reload, pipeline) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    Ok(())
}

async fn reload_on(mut hangup: Signal, reload: Reload, pipeline: &Arc<Pipeline>) {
    while hangup.recv().await.is_some() {
        // Files are read on a thread, because a read can hang.
        let (reload, pipeline) = (Arc::clone(&reload), Arc::clone(pipeline));
        let (done, finished) = tokio::sync::oneshot::channel::<()>();
        let _ = std::thread::Builder::new().name("reload".into()).spawn(move || {
            match reload() {
                Ok(config) => {
                    pipeline.reload(config);
                    tracing::info!("reloaded [policy] and [findings]; other keys need a restart");
                }
                Err(failure) => tracing::error!("the old config stays: {}", failure.message),
            }
            drop(done);
        });
        let _ = finished.await;
    }
}

fn report(pipeline: &Pipeline, mut sockets: RemovalWatch) {
    while !pipeline.advance().snapshot.ready {}
    footprint::give_back_start_up_pages();
    let _ = sd_notify::notify(&[NotifyState::Ready]);
    loop {
        sockets.look_if_due(pipeline.advance().snapshot.at.monotonic);
    }
}

/// Feeds systemd's watchdog only while both serving and reporting work. A hung driver stops neither.
/// Returns when it is best to exit and be restarted.
async fn watchdog(pipeline: &Pipeline) -> Failure {
    let Some(timeout) = sd_notify::watchdog_enabled() else { return std::future::pending().await };
    while !pipeline.sampler.has_lost_keeper() {
        if pipeline.report().is_some() {
            let _ = sd_notify::notify(&[NotifyState::Watchdog]);
        }
        tokio::time::sleep((timeout / 3).min(Duration::from_secs(3))).await;
    }
    Failure::new("the keeper has ended; exiting, so that systemd starts both again")
}
