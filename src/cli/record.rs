//! `steadyd record`: saves the daemon's frames, or with none running, frames of its own.

use std::fs::File;
use std::io::ErrorKind;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};

use super::args::RecordArgs;
use super::output::{Outcome, file_name, print, tell};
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

enum FrameSource {
    Daemon(Paths),
    Itself(Arc<Pipeline>),
}

struct Recorder {
    name: String,
    writer: Writer<File>,
    /// The times of the first and the latest frame.
    span: Option<(Monotonic, Monotonic)>,
}

pub fn run(args: &RecordArgs) -> Outcome {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&interrupted))?;
    }
    let source = FrameSource::find(args)?;
    let mut recorder = Recorder::create(args)?;
    let (length, how) = (
        duration(args.duration.as_secs_f64()),
        match source {
            FrameSource::Daemon(_) => "from the daemon",
            FrameSource::Itself(_) => {
                "with no daemon to record from, so with no reporter and no eBPF,"
            }
        },
    );
    tell(&format!("Recording {how} for {length}. Ctrl-C ends it early."));
    let recorded = recorder.record(&source, args.duration, &interrupted);
    if let FrameSource::Itself(pipeline) = &source {
        pipeline.sampler.stop(Duration::from_millis(500));
    }

    let (name, seconds) = (recorder.name, recorder.span.map(|(first, last)| last - first));
    let finished =
        recorder.writer.finish().map_err(|error| Failure::new(format!("{name} {error}")));
    let Some(saved) = seconds.map(duration) else {
        let _ = std::fs::remove_file(&args.file);
        return Err(recorded
            .err()
            .unwrap_or(Failure::new("stopped before the first frame; nothing is saved")));
    };
    let next = format!("steadyd why --from {name}");
    let size = recorded
        .and(finished)
        .map_err(|failure| failure.help(format!("the first {saved} is saved: {next}")))?;
    print(&format!("Saved {saved} in {name} ({}). For its answer: {next}\n", bytes(size as f64)))?;
    Ok(ExitCode::SUCCESS)
}

impl FrameSource {
    fn find(args: &RecordArgs) -> Result<Self, Failure> {
        let paths = args.common.paths()?;
        if client::frame(&paths, None)?.is_some() {
            return Ok(Self::Daemon(paths));
        }
        let config = args.common.load()?;
        let privileged = Privileged::for_a_glance(&config);
        let pipeline = Arc::new(Pipeline::start(config, privileged)?);
        let advancing = Arc::clone(&pipeline);
        // On a thread of its own, so that a slow disk does not hold sampling up.
        std::thread::Builder::new().name("report".into()).spawn(move || {
            loop {
                advancing.advance();
            }
        })?;
        Ok(Self::Itself(pipeline))
    }

    fn frame(&self, number: Option<u64>) -> Result<Option<Relayed>, Failure> {
        let reply = match self {
            Self::Daemon(paths) => client::frame(paths, number)?,
            Self::Itself(pipeline) => Some(pipeline.frame(number)),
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
        let created =
            File::create_new(&args.file).map_err(RecordingError::Write).and_then(Writer::new);
        match created {
            Ok(writer) => Ok(Self { name, writer, span: None }),
            Err(RecordingError::Write(error)) if error.kind() == ErrorKind::AlreadyExists => {
                Err(Failure::new(format!("{name} exists, and is left as it is"))
                    .help("choose another name"))
            }
            Err(error) => Err(Failure::new(format!("{name} {error}"))),
        }
    }

    fn record(
        &mut self,
        source: &FrameSource,
        length: Duration,
        interrupted: &AtomicBool,
    ) -> Result<(), Failure> {
        let (mut number, mut heard) = (None, Instant::now());
        // Frames are never exactly a second apart.
        let enough = length.as_secs_f64() - 0.05;
        while self.span.is_none_or(|(first, last)| last - first < enough)
            && !interrupted.load(Ordering::Relaxed)
        {
            let Some(Relayed { frame, rules, next }) = source.frame(number)? else {
                if heard.elapsed() > LONGEST_SILENCE {
                    return Err(Failure::new("no frame has come for 30 s"));
                }
                std::thread::sleep(ASK_EVERY);
                continue;
            };
            self.writer
                .write(&frame, &rules)
                .map_err(|error| Failure::new(format!("{} {error}", self.name)))?;
            let at = frame.at.monotonic;
            self.span = Some((self.span.map_or(at, |(first, _)| first), at));
            (number, heard) = (Some(next), Instant::now());
        }
        Ok(())
    }
}
