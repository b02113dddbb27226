//! `steadyd record`: saves the daemon's frames, or with none running, frames of its own.

use std::fs::File;
use std::io::ErrorKind;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGCONT, SIGINT, SIGTERM, SIGXFSZ};

use super::args::RecordArgs;
use super::output::{Outcome, file_name, print, tell};
use super::signals::flag_for;
use crate::api::answers::Answers;
use crate::api::client;
use crate::api::routes::{FrameReply, Relayed};
use crate::config::Paths;
use crate::daemon::pipeline::Pipeline;
use crate::model::failure::Failure;
use crate::model::text::{bytes, clean_to, duration};
use crate::model::time::Monotonic;
use crate::sample::Privileged;
use crate::store::recording::{RecordingError, Writer};

const ASK_EVERY: Duration = Duration::from_millis(200);
/// Frames come every second, and the first within 15 s.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// Frames are never exactly a second apart.
const JITTER_SECONDS: f64 = 0.05;

enum FrameSource {
    Daemon(Paths),
    Itself { pipeline: Arc<Pipeline>, was_suspended: Arc<AtomicBool> },
}

struct Recorder {
    name: String,
    writer: Writer<File>,
    /// The times of the first and the latest frame.
    span: Option<(Monotonic, Monotonic)>,
}

pub fn run(args: &RecordArgs) -> Outcome {
    let interrupted = flag_for(&[SIGINT, SIGTERM])?;
    // With this caught, a limit on the size of files gives an error like any other.
    flag_for(&[SIGXFSZ])?;
    let source = FrameSource::find(args)?;
    let mut recorder = Recorder::create(args)?;
    tell(&format!(
        "Recording for {}. Ctrl-C ends it early.",
        duration(args.duration.as_secs_f64())
    ));
    tell(match source {
        FrameSource::Daemon(_) => "The frames come from the daemon.",
        FrameSource::Itself { .. } => {
            "No daemon is running, or it is too old to record, so there is no reporter and no eBPF."
        }
    });
    let recorded = recorder.record(&source, args.duration, &interrupted);
    if let FrameSource::Itself { pipeline, .. } = &source {
        pipeline.sampler.stop(Duration::from_millis(500));
    }

    let Recorder { name, writer, span } = recorder;
    let Some(saved) = span.map(|(first, last)| duration(last - first)) else {
        let _ = std::fs::remove_file(&args.file);
        return Err(recorded
            .err()
            .unwrap_or(Failure::new("stopped before the first frame; nothing is saved")));
    };
    let next = format!("steadyd why --from {}", shlex::try_quote(&name)?);
    // After a failure the file is left unfinished, so that whoever replays it is told.
    let size = recorded
        .and_then(|()| writer.finish().map_err(|error| about(&name, &error)))
        .map_err(|failure| failure.help(format!("the first {saved} is saved: {next}")))?;
    print(&format!("Saved {saved} in {name} ({}). For its answer: {next}\n", bytes(size as f64)))?;
    Ok(ExitCode::SUCCESS)
}

fn about(name: &str, error: &RecordingError) -> Failure {
    Failure::new(format!("{name} {error}"))
}

impl FrameSource {
    fn find(args: &RecordArgs) -> Result<Self, Failure> {
        let paths = args.common.paths()?;
        if client::frame(&paths, None)?.is_some() {
            return Ok(Self::Daemon(paths));
        }
        let config = args.common.load()?;
        let privileged = Privileged::for_a_glance(&config);
        let pipeline = Arc::new(Pipeline::start(config, privileged, None)?);
        let advancing = Arc::clone(&pipeline);
        // On a thread of its own, so that a slow disk does not hold sampling up.
        std::thread::Builder::new().name("report".into()).spawn(move || {
            loop {
                advancing.advance();
            }
        })?;
        Ok(Self::Itself { pipeline, was_suspended: flag_for(&[SIGCONT])? })
    }

    fn frame(&self, number: Option<u64>) -> Result<Option<Relayed>, Failure> {
        let reply = match self {
            Self::Daemon(paths) => client::frame(paths, number)?,
            Self::Itself { pipeline, was_suspended } => {
                let reply = pipeline.frame(number);
                if was_suspended.load(Ordering::Relaxed) {
                    return Err(Failure::new(
                        "it was suspended, which its own sampling would take for a pause of the machine",
                    ));
                }
                Some(reply)
            }
        };
        match reply.ok_or_else(|| Failure::new("the daemon has stopped"))? {
            FrameReply::Frame(body) => serde_json::from_slice(&body).map(Some).map_err(|error| {
                let error = clean_to(&error.to_string(), 200);
                Failure::new(format!("cannot read the daemon's frames: {error}"))
            }),
            FrameReply::NotYet => Ok(None),
            FrameReply::Gone => Err(Failure::new(
                "frames were missed: the recording fell behind, or the daemon was restarted",
            )),
        }
    }
}

impl Recorder {
    fn create(args: &RecordArgs) -> Result<Self, Failure> {
        let name = file_name(&args.file);
        let file = File::create_new(&args.file).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => {
                Failure::new(format!("{name} exists, and is left as it is"))
                    .help("choose another name")
            }
            _ => about(&name, &RecordingError::Write(error)),
        })?;
        let writer = Writer::new(file).map_err(|error| {
            let _ = std::fs::remove_file(&args.file);
            about(&name, &error)
        })?;
        Ok(Self { name, writer, span: None })
    }

    fn record(
        &mut self,
        source: &FrameSource,
        length: Duration,
        interrupted: &AtomicBool,
    ) -> Result<(), Failure> {
        let (mut number, mut heard, mut ticks) = (None, Instant::now(), 0);
        while !interrupted.load(Ordering::Relaxed) {
            let Some(Relayed { frame, rules, findings, next }) = source.frame(number)? else {
                if heard.elapsed() > LONGEST_SILENCE {
                    return Err(Failure::new("no frame has come for 30 s"));
                }
                std::thread::sleep(ASK_EVERY);
                continue;
            };
            if !findings.is_empty() {
                self.writer.write_findings(&findings).map_err(|error| about(&self.name, &error))?;
            }
            self.writer.write(&frame, &rules).map_err(|error| about(&self.name, &error))?;
            let at = frame.at.monotonic;
            let first = self.span.map_or(at, |(first, _)| first);
            (self.span, number, heard) = (Some((first, at)), Some(next), Instant::now());
            // Figures need two ticks, which a long sampling interval may put further apart.
            ticks += frame.ticks.len();
            if at - first >= length.as_secs_f64() - JITTER_SECONDS
                && (ticks >= 2 || !frame.has_fresh_tick)
            {
                break;
            }
        }
        Ok(())
    }
}
