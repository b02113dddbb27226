//! Logging that cannot block or flood: each call site has a rate limit, and a thread does the writing.

use std::collections::HashMap;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use tracing::callsite::Identifier;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

use crate::config::{Config, LogFormat, LogLevel};
use crate::lock::lock;
use crate::model::failure::Failure;

const BURST: f64 = 40.0;
const LINES_PER_SECOND: f64 = 0.5;
const QUEUE: usize = 512;

static DROPPED: AtomicU64 = AtomicU64::new(0);
static UNWRITTEN: AtomicU64 = AtomicU64::new(0);

pub fn dropped() -> u64 {
    DROPPED.load(Ordering::Relaxed)
}

/// Lines wait here until the writing thread may start, which is after privileges are dropped.
pub struct Pending(Receiver<Vec<u8>>);

pub fn init(config: &Config) -> Pending {
    let (sender, receiver) = sync_channel(QUEUE);
    let level = match config.log_level {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
    };
    let lines = fmt::layer().with_target(false).with_writer(move || Queue(sender.clone()));
    let lines = match config.log_format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(RateLimit::default()).with(level).init();
    Pending(receiver)
}

impl Pending {
    pub fn start_writing(self) -> io::Result<()> {
        let write = move || {
            for line in self.0 {
                if io::stderr().write_all(&line).is_err() {
                    DROPPED.fetch_add(1, Ordering::Relaxed);
                }
                UNWRITTEN.fetch_sub(1, Ordering::Relaxed);
            }
        };
        std::thread::Builder::new().name("log".into()).spawn(write).map(drop)
    }
}

/// Logs why the program ends, since printing it could wait for ever on a reader that has stopped.
pub fn finish(result: Result<(), Failure>) -> ExitCode {
    if let Err(failure) = &result {
        tracing::error!(help = failure.help, "{}", failure.message);
    }
    flush();
    ExitCode::from(if result.is_ok() { 0 } else { 2 })
}

/// Waits a moment for the last lines.
fn flush() {
    let deadline = Instant::now() + Duration::from_millis(300);
    while UNWRITTEN.load(Ordering::Relaxed) > 0 && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(2));
    }
}

struct Queue(SyncSender<Vec<u8>>);

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        UNWRITTEN.fetch_add(1, Ordering::Relaxed);
        if self.0.try_send(line.to_vec()).is_err() {
            UNWRITTEN.fetch_sub(1, Ordering::Relaxed);
            DROPPED.fetch_add(1, Ordering::Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// For each call site, the lines it may still log, and when that was worked out.
#[derive(Default)]
struct RateLimit(Mutex<HashMap<Identifier, (f64, Instant)>>);

impl<S: Subscriber> Layer<S> for RateLimit {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let now = Instant::now();
        let mut sites = lock(&self.0);
        let (allowance, at) = sites.entry(event.metadata().callsite()).or_insert((BURST, now));
        let earned =
            now.duration_since(std::mem::replace(at, now)).as_secs_f64() * LINES_PER_SECOND;
        *allowance = (*allowance + earned).min(BURST);
        if *allowance < 1.0 {
            DROPPED.fetch_add(1, Ordering::Relaxed);
            return false;
        }
        *allowance -= 1.0;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_from_one_place_does_not_silence_another() {
        let (sender, lines) = sync_channel(QUEUE);
        let layer = fmt::layer().with_writer(move || Queue(sender.clone()));
        let subscriber = tracing_subscriber::registry().with(layer).with(RateLimit::default());
        tracing::subscriber::with_default(subscriber, || {
            (0..400).for_each(|_| tracing::warn!("flood"));
            tracing::warn!("news");
        });
        let lines: Vec<_> = lines.try_iter().map(|line| String::from_utf8(line).unwrap()).collect();
        assert!((41..50).contains(&lines.len()), "{}", lines.len());
        assert!(lines.last().unwrap().contains("news"));
        assert_eq!(dropped() as usize, 401 - lines.len());
    }
}
