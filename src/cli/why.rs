//! `steadyd why`: replays a recording, or asks the local daemon. With none it reads the store, or
//! watches by itself.

use std::collections::HashSet;
use std::io::{IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use super::args::WhyArgs;
use super::output::{Outcome, file_name, print, style};
use super::runs::finish;
use crate::api::client;
use crate::config::Config;
use crate::daemon::offline::Offline;
use crate::daemon::pipeline::Pipeline;
use crate::daemon::recall::{self, Memory};
use crate::diagnose::Diagnoser;
use crate::model::answer::{Answer, INCIDENT_SECONDS};
use crate::model::failure::Failure;
use crate::model::finding::Finding;
use crate::model::question::Question;
use crate::model::stored::Extent;
use crate::render::{json, terminal};
use crate::sample::Privileged;
use crate::store::recording::{self, RecordingError};

const WATCH_SECONDS: u64 = 10;

pub fn run(args: &WhyArgs) -> Outcome {
    let question = args.question()?;
    let why = match &args.from {
        Some(file) => replay(file, &question)?,
        None => match client::why(&args.common.paths()?, &question)? {
            Some(why) => why,
            None => without_a_daemon(args, &question)?,
        },
    };
    match args.json {
        true => print(&format!("{:#}\n", json::cleaned(&json::answer(&why))))?,
        false => print(&terminal::why::answer(&why, style()))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn without_a_daemon(args: &WhyArgs, question: &Question) -> Result<Answer, Failure> {
    let paths = args.common.paths()?;
    let stored = || {
        let mut why = finish(recall::why(&Offline::open(&paths)?, question))?;
        why.look_back.history_notes.push("No daemon is running, so this is from its store.".into());
        Ok(why)
    };
    if question.run.is_some() || question.until.is_some() {
        return stored();
    }
    if args.since.is_some()
        && let Some(why) = stored().ok().filter(|why: &Answer| why.window_seconds > 0.0)
    {
        return Ok(why);
    }
    let store = Offline::exists(&paths).then(|| Offline::open(&paths));
    // It has not been read, so only its warnings count.
    let extent = store.iter().flatten().map(Memory::extent).next().unwrap_or_default();
    let extent = Extent { figures_since: None, incidents_since: None, ..extent };
    let mut why = match glance(args.common.load()?, question, extent) {
        Ok(why) => why,
        Err(failure) => {
            return question.workload.as_ref().and_then(|_| stored().ok()).ok_or(failure);
        }
    };
    why.look_back.history_notes.extend(store.map(|store| match store {
        Ok(_) => {
            "A daemon has left history, which `steadyd runs` and `why --since 1d` read.".into()
        }
        Err(failure) => format!("The history was not read: {}.", failure.message),
    }));
    Ok(why)
}

fn replay(file: &Path, question: &Question) -> Result<Answer, Failure> {
    let (mut diagnoser, mut raised) = (Diagnoser::remembering(INCIDENT_SECONDS), HashSet::new());
    let key = |finding: &Finding| (finding.id.clone(), finding.subject.clone());
    let replayed = recording::replay_file(file, |frame, rules| {
        raised.extend(diagnoser.step(frame, rules).findings.iter().map(key));
    });
    let mut recording = replayed.map_err(|error| {
        let failure = Failure::new(format!("{} {error}", file_name(file)));
        match error {
            RecordingError::NotOurs => {
                failure.help("give a file that `steadyd record` wrote, still compressed")
            }
            RecordingError::UnknownVersion(_) => {
                failure.help("use the release that wrote it, or a later one")
            }
            _ => failure,
        }
    })?;
    recording.earlier_findings.retain(|finding| !raised.contains(&key(finding)));
    let why = diagnoser.answerer().ask(question, Extent::default()).map_err(Failure::new)?;
    Ok(Answer { recording: Some(recording), ..why })
}

fn glance(config: Config, question: &Question, extent: Extent) -> Result<Answer, Failure> {
    let glance = Glance::start(config)?;
    let (started, mut stderr) = (Instant::now(), std::io::stderr());
    let _ = write!(stderr, "No daemon is running, so watching for {WATCH_SECONDS} s ");
    let mut shown = 0;
    while shown < WATCH_SECONDS {
        glance.advance();
        let elapsed = started.elapsed().as_secs().min(WATCH_SECONDS);
        let _ = write!(
            stderr,
            "{}",
            ".".repeat((elapsed - std::mem::replace(&mut shown, elapsed)) as usize)
        );
    }
    let _ = write!(stderr, "{}", if stderr.is_terminal() { "\r\x1b[K" } else { "\n" });
    glance.why(question, extent)
}

/// The command's own sampling, where no daemon runs.
pub struct Glance(Pipeline);

impl Glance {
    pub fn start(config: Config) -> Result<Self, Failure> {
        let config = Config { interval: Duration::from_millis(500), ..config };
        let privileged = Privileged::for_a_glance(&config);
        Ok(Self(Pipeline::start(config, privileged, None)?))
    }

    /// Waits for the next frame.
    pub fn advance(&self) {
        self.0.advance();
    }

    pub fn why(&self, question: &Question, extent: Extent) -> Result<Answer, Failure> {
        let mut why = self
            .0
            .diagnoser(|diagnoser| diagnoser.answerer().ask(question, extent))
            .map_err(|error| {
                Failure::new(error)
                    .help("only a running daemon remembers workloads that have ended")
            })?;
        why.reporter_hint = why
            .reporter_hint
            .map(|hint| format!("Start the daemon, which reporters send to: steadyd run\n{hint}"));
        Ok(why)
    }
}

impl Drop for Glance {
    fn drop(&mut self) {
        self.0.sampler.stop(Duration::from_millis(500));
    }
}
