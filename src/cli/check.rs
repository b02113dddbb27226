//! `steadyd check`: one audit of the node, by the daemon's own pipeline and rules.

use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::args::CheckArgs;
use super::merge::merge;
use super::output::{Outcome, print, style};
use crate::api::client::{self, DaemonReport};
use crate::config::Config;
use crate::daemon::pipeline::Pipeline;
use crate::model::failure::Failure;
use crate::model::finding;
use crate::model::fitness::{Fitness, Verdict};
use crate::model::reading::{Gap, State};
use crate::model::report::Report;
use crate::model::source::{Source, SourceId};
use crate::render::{json, terminal};
use crate::sample::Privileged;

const INTERVAL: Duration = Duration::from_millis(100);
/// Long enough for a GPU's processes to be found, then their workloads, then their details.
const SHORTEST: Duration = Duration::from_millis(600);
/// A source that has not answered by then is reported as unseen.
/// Only NVML and the kernel log are given longer.
const LONGEST: Duration = Duration::from_millis(1400);

const NO_ANSWER: &str = "the steadyd daemon is not answering";

pub fn run(args: &CheckArgs) -> Outcome {
    if args.daemon_only {
        return verdict(args, daemons_verdict(args));
    }
    let audited = audit(args);
    if args.fitness {
        return verdict(args, audited.map(|(report, _)| report.fitness()));
    }
    let (report, asked_daemon) = audited?;
    match args.json {
        true => print(&format!("{:#}\n", json::check(&report, asked_daemon)))?,
        false => print(&terminal::check::audit(&report, asked_daemon, style()))?,
    }
    let has_failed = report.findings.iter().any(|finding| finding.severity >= args.fail_on);
    Ok(ExitCode::from(u8::from(has_failed)))
}

/// A caller that reads only the line gets one even if the audit could not run.
fn verdict(args: &CheckArgs, audited: Result<Fitness, Failure>) -> Outcome {
    let unknown = |failure: &Failure| Fitness::new(Verdict::Unknown, &failure.message);
    let fitness = audited.as_ref().map_or_else(unknown, Fitness::clone);
    let line = if args.json { serde_json::to_string(&fitness)? } else { fitness.line() };
    print(&format!("{line}\n"))?;
    Ok(ExitCode::from(match audited?.verdict {
        Verdict::Fit => 0,
        Verdict::Unfit => 1,
        Verdict::Unknown => 2,
    }))
}

fn daemons_verdict(args: &CheckArgs) -> Result<Fitness, Failure> {
    let unknown = |reason| Fitness::new(Verdict::Unknown, reason);
    Ok(match client::report(&args.common.paths()?, LONGEST) {
        Ok(Some(daemon)) => {
            daemon.fitness.unwrap_or(unknown("the daemon is too old to give a verdict"))
        }
        Ok(None) => unknown("no steadyd daemon is running"),
        Err(_) => unknown(NO_ANSWER),
    })
}

/// Also says whether a daemon answered.
fn audit(args: &CheckArgs) -> Result<(Report, bool), Failure> {
    let started = Instant::now();
    let config = Config { interval: INTERVAL, ..args.common.load()? };
    let (paths, muted) = (config.paths.clone(), config.muted.clone());
    let privileged = Privileged::for_a_glance(&config);
    let pipeline = Pipeline::start(config, privileged, None)?;
    let asked = OnceLock::<Result<Option<DaemonReport>, Failure>>::new();
    // A daemon holds the GPUs open, so NVML starts at once beside one, or not at all.
    let timeout = || match asked.get() {
        None | Some(Ok(None)) => args.timeout,
        // With the daemon stuck, only this look can find the node unfit.
        Some(Err(_)) if args.fitness => args.timeout,
        Some(_) => LONGEST.min(args.timeout),
    };
    // Frames must keep coming while the daemon is asked, or no GPU's process would be followed.
    let mut report = std::thread::scope(|scope| {
        let ask = || asked.get_or_init(|| client::report(&paths, LONGEST));
        std::thread::Builder::new().spawn_scoped(scope, ask)?;
        std::io::Result::Ok(watch(&pipeline, started, timeout))
    })?;
    pipeline.sampler.stop(Duration::from_millis(200));

    let daemon = asked.into_inner().unwrap_or(Ok(None));
    let asked_daemon = matches!(daemon, Ok(Some(_)));
    match daemon {
        Ok(Some(daemon)) => merge(&mut report, daemon),
        Ok(None) => {}
        Err(failure) => {
            let gap = Gap::Failed(failure.message);
            report.snapshot.sources.push(Source::new(SourceId::Daemon, Some(&gap), 0.0));
            // It may know of a fault that one look cannot see, such as a GPU that has gone.
            report.coverage = Fitness::new(Verdict::Unknown, NO_ANSWER);
        }
    }
    finding::arrange(&mut report.findings, &muted);
    Ok((report, asked_daemon))
}

fn watch(pipeline: &Pipeline, started: Instant, timeout: impl Fn() -> Duration) -> Report {
    let mut answered = None;
    loop {
        let report = pipeline.advance();
        let (snapshot, elapsed) = (&report.snapshot, started.elapsed());
        let is_stale = |id| snapshot.source(id).is_some_and(|source| source.state == State::Stale);
        let is_silent = (snapshot.gpus.driver.is_none() && is_stale(SourceId::Gpu))
            || is_stale(SourceId::KernelLog);
        let waited = match answered {
            None if is_silent => Duration::ZERO,
            _ => elapsed - *answered.get_or_insert(elapsed),
        };
        let is_whole = waited >= SHORTEST && (snapshot.ready || elapsed >= LONGEST);
        if is_whole || elapsed >= timeout() {
            return Report::clone(&report);
        }
    }
}
