//! `steadyd check`: one audit of the node, by the daemon's own pipeline and rules.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use super::args::CheckArgs;
use super::output::{Outcome, print, style};
use crate::api::client;
use crate::config::Config;
use crate::daemon::pipeline::Pipeline;
use crate::model::finding::{self, Finding, Kind};
use crate::model::reading::{Gap, State};
use crate::model::report::Report;
use crate::model::source::{Source, SourceId};
use crate::model::subject::Subject;
use crate::render::{json, terminal};
use crate::sample::Privileged;

const INTERVAL: Duration = Duration::from_millis(100);
/// Long enough for a GPU's processes to be found, then their workloads, then their details.
const SHORTEST: Duration = Duration::from_millis(600);
/// A source that has not answered by then is reported as unseen.
const LONGEST: Duration = Duration::from_millis(1400);

pub fn run(args: &CheckArgs) -> Outcome {
    let started = Instant::now();
    let config = Config { interval: INTERVAL, ..args.common.load()? };
    let (paths, muted) = (config.paths.clone(), config.muted.clone());
    let privileged = Privileged::for_a_glance(&config);
    let pipeline = Pipeline::start(config, privileged)?;
    // Frames must keep coming while the daemon is asked, or no GPU's process would be followed.
    let (mut report, daemon) = std::thread::scope(|scope| {
        let watching =
            std::thread::Builder::new().spawn_scoped(scope, || watch(&pipeline, started))?;
        let daemon = client::report(&paths, Duration::from_secs(1));
        let report = watching.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        std::io::Result::Ok((report, daemon))
    })?;
    pipeline.sampler.stop(Duration::from_millis(200));

    let asked_daemon = matches!(daemon, Ok(Some(_)));
    match daemon {
        Ok(Some(daemon)) => {
            // The daemon may have privileges, and a patience, that this command lacks.
            let sees = |id| daemon.sources.iter().any(|s| s.id == id && s.state == State::Ok);
            report.snapshot.sources.retain(|source| source.state == State::Ok || !sees(source.id));
            // It has also watched for resets, which leave no line in the kernel log.
            let outdated = |finding: &Finding| match finding.subject {
                Subject::Source(id) => sees(id),
                _ => finding.is(Kind::GpuXid) && sees(SourceId::KernelLog),
            };
            report.findings.retain(|finding| !outdated(finding));
            report.findings.extend(daemon.findings);
            finding::arrange(&mut report.findings, &muted);
        }
        Ok(None) => {}
        Err(failure) => report.snapshot.sources.push(Source::new(
            SourceId::Daemon,
            Some(&Gap::Failed(failure.message)),
            0.0,
        )),
    }
    match args.json {
        true => print(&format!("{:#}\n", json::check(&report, asked_daemon)))?,
        false => print(&terminal::check::audit(&report, asked_daemon, style()))?,
    }
    Ok(ExitCode::from(u8::from(
        report.findings.iter().any(|finding| finding.severity >= args.fail_on),
    )))
}

fn watch(pipeline: &Pipeline, started: Instant) -> Report {
    loop {
        let report = pipeline.advance();
        if started.elapsed() >= if report.snapshot.ready { SHORTEST } else { LONGEST } {
            return Report::clone(&report);
        }
    }
}
