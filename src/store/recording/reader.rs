//! Reads a recording. It may come from anyone, so it is bounded and checked as it is read.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;

use flate2::read::MultiGzDecoder;

use super::format::{
    FILE_LIMIT, FORMAT_VERSION, Header, LINE_LIMIT, Line, MOST_LINES, RecordingError,
    UNPACKED_LIMIT,
};
use super::plausible::Checker;
use crate::model::answer::Recording;
use crate::model::frame::Frame;
use crate::model::rules::Rules;
use crate::model::text::{clean, clean_to};
use crate::model::time::Moment;

const HEADER_LIMIT: u64 = 4096;
/// In frames.
const READ_AHEAD: usize = 8;

pub fn replay_file(
    path: &Path,
    step: impl FnMut(&Frame, &Rules),
) -> Result<Recording, RecordingError> {
    let file = File::open(path).map_err(RecordingError::Read)?;
    if file.metadata().map_err(RecordingError::Read)?.len() > FILE_LIMIT {
        return Err(RecordingError::FILE_TOO_LARGE);
    }
    replay(file, step)
}

/// Hands each frame to `step`. After an error, what `step` was given is not to be trusted.
pub fn replay(
    source: impl Read + Send,
    mut step: impl FnMut(&Frame, &Rules),
) -> Result<Recording, RecordingError> {
    // Reading takes as long as diagnosing, so it goes on beside it.
    std::thread::scope(|scope| {
        let (sender, frames) = sync_channel(READ_AHEAD);
        let reading = std::thread::Builder::new().spawn_scoped(scope, move || {
            read(source, |frame, rules| _ = sender.send((frame, rules)))
        });
        let reading = reading.map_err(RecordingError::Read)?;
        frames.into_iter().for_each(|(frame, rules)| step(&frame, &rules));
        reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn read(
    source: impl Read,
    mut found: impl FnMut(Frame, Arc<Rules>),
) -> Result<Recording, RecordingError> {
    let mut lines = Lines::new(source);
    let (header, mut checker) = (lines.header()?, Checker::default());
    let (mut rules, mut frames, mut span) = (None, 0, None::<(Moment, Moment)>);
    let mut earlier_findings = Vec::new();
    while let Some(line) = lines.next(LINE_LIMIT)? {
        match serde_json::from_slice(line.as_bytes()).map_err(|error| lines.damaged(error))? {
            Line::Rules(new) => rules = Some(Arc::new(new.into_owned())),
            Line::Findings(findings) => earlier_findings = findings.into_owned(),
            Line::Frame(frame) => {
                let rules = rules.clone().ok_or_else(|| lines.damaged("it has no rules"))?;
                checker.check(&frame).map_err(|what| lines.damaged(what))?;
                let first = span.map_or(frame.at, |(first, _)| first);
                (frames, span) = (frames + 1, Some((first, frame.at)));
                found(frame.into_owned(), rules);
            }
        }
    }
    let (first, last) = span.ok_or(RecordingError::NoFrames)?;
    Ok(Recording {
        version: clean(&header.version),
        end: last.wall,
        seconds: last.monotonic - first.monotonic,
        frames,
        complete: !lines.was_cut,
        earlier_findings,
    })
}

struct Lines<R> {
    source: BufReader<MultiGzDecoder<io::Take<R>>>,
    line: Vec<u8>,
    number: u64,
    unpacked: u64,
    was_cut: bool,
}

impl<R: Read> Lines<R> {
    fn new(source: R) -> Self {
        // A pipe has no size to look at first.
        let unpacker = MultiGzDecoder::new(source.take(FILE_LIMIT + 1));
        let source = BufReader::with_capacity(1 << 17, unpacker);
        Self { source, line: Vec::new(), number: 0, unpacked: 0, was_cut: false }
    }

    fn header(&mut self) -> Result<Header, RecordingError> {
        let header: Option<Header> = match self.next(HEADER_LIMIT) {
            Err(error @ RecordingError::Read(_)) => return Err(error),
            // It is gzip, and far more than the first line is unpacked at once.
            Err(error @ RecordingError::Damaged { .. }) => {
                let is_gzip = self.source.get_ref().header().is_some() && self.line.is_empty();
                return Err(if is_gzip { error } else { RecordingError::NotOurs });
            }
            line => {
                line.ok().flatten().and_then(|line| serde_json::from_slice(line.as_bytes()).ok())
            }
        };
        match header.ok_or(RecordingError::NotOurs)? {
            header if header.steadyd_recording == FORMAT_VERSION => Ok(header),
            other => Err(RecordingError::UnknownVersion(other.steadyd_recording)),
        }
    }

    /// `None` at the end, where half a line is dropped.
    fn next(&mut self, limit: u64) -> Result<Option<&str>, RecordingError> {
        self.line.clear();
        self.number += 1;
        let read = self.source.by_ref().take(limit + 1).read_until(b'\n', &mut self.line);
        self.unpacked += self.line.len() as u64;
        match read {
            _ if self.source.get_ref().get_ref().limit() == 0 => {
                Err(RecordingError::FILE_TOO_LARGE)
            }
            _ if self.number > MOST_LINES && !self.line.is_empty() => {
                Err(RecordingError::TOO_MANY_LINES)
            }
            _ if self.unpacked > UNPACKED_LIMIT => Err(RecordingError::UNPACKS_TOO_LARGE),
            Ok(length) if length as u64 > limit => Err(RecordingError::LINE_TOO_LARGE),
            Ok(_) if self.line.ends_with(b"\n") => {
                str::from_utf8(&self.line).map(Some).map_err(|error| self.damaged(error))
            }
            Err(error) if error.raw_os_error().is_some() => Err(RecordingError::Read(error)),
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => Err(self.damaged(error)),
            end => {
                self.was_cut = end.is_err() || !self.line.is_empty();
                Ok(None)
            }
        }
    }

    fn damaged(&self, why: impl ToString) -> RecordingError {
        // The JSON parser sees one line at a time.
        let why = why.to_string().replace("at line 1 column", "at column");
        RecordingError::Damaged { line: self.number, why: clean_to(&why, 200) }
    }
}
