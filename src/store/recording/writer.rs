//! Writes a recording, so that whatever has been written can be read.

use std::borrow::Cow;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;

use super::format::{
    FILE_LIMIT, FORMAT_VERSION, Header, LINE_LIMIT, Line, MOST_LINES, RecordingError,
    UNPACKED_LIMIT,
};
use crate::model::VERSION;
use crate::model::finding::Finding;
use crate::model::frame::Frame;
use crate::model::rules::Rules;

/// Room for gzip's trailer, and for what it adds to a line that does not compress.
const MARGIN_BYTES: u64 = 1 << 16;

pub struct Writer<W> {
    /// `None` after it has failed: anything written behind a hole would spoil the whole file.
    out: Option<W>,
    /// What it has packed is moved to `out` after each line.
    packer: GzEncoder<Vec<u8>>,
    rules: Option<Rules>,
    packed: u64,
    unpacked: u64,
    lines: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W) -> Result<Self, RecordingError> {
        let packer = GzEncoder::new(Vec::new(), Compression::default());
        let mut writer =
            Self { out: Some(out), packer, rules: None, packed: 0, unpacked: 0, lines: 0 };
        writer
            .write_line(&Header { steadyd_recording: FORMAT_VERSION, version: VERSION.into() })?;
        Ok(writer)
    }

    /// A frame that would pass a limit is refused whole, and the recording can still be finished.
    pub fn write(&mut self, frame: &Frame, rules: &Rules) -> Result<(), RecordingError> {
        if self.rules.as_ref() != Some(rules) {
            self.write_line(&Line::Rules(Cow::Borrowed(rules)))?;
            self.rules = Some(rules.clone());
        }
        self.write_line(&Line::Frame(Cow::Borrowed(frame)))
    }

    pub fn write_findings(&mut self, findings: &[Finding]) -> Result<(), RecordingError> {
        self.write_line(&Line::Findings(Cow::Borrowed(findings)))
    }

    /// Marks it as whole, and gives the size of the file.
    pub fn finish(mut self) -> Result<u64, RecordingError> {
        self.packer.try_finish().and_then(|()| self.pass_on()).map_err(RecordingError::Write)?;
        Ok(self.packed)
    }

    fn write_line(&mut self, content: &impl Serialize) -> Result<(), RecordingError> {
        let mut line =
            serde_json::to_vec(content).map_err(|error| RecordingError::Write(error.into()))?;
        line.push(b'\n');
        match line.len() as u64 {
            length if length > LINE_LIMIT => return Err(RecordingError::LINE_TOO_LARGE),
            length if self.packed + length + MARGIN_BYTES > FILE_LIMIT => {
                return Err(RecordingError::FILE_TOO_LARGE);
            }
            length if self.unpacked + length > UNPACKED_LIMIT => {
                return Err(RecordingError::UNPACKS_TOO_LARGE);
            }
            _ if self.lines == MOST_LINES => return Err(RecordingError::TOO_MANY_LINES),
            length => (self.unpacked, self.lines) = (self.unpacked + length, self.lines + 1),
        }
        let packed = self.packer.write_all(&line).and_then(|()| self.packer.flush());
        packed.and_then(|()| self.pass_on()).map_err(RecordingError::Write)
    }

    fn pass_on(&mut self) -> std::io::Result<()> {
        let bytes = std::mem::take(self.packer.get_mut());
        self.packed += bytes.len() as u64;
        let mut out =
            self.out.take().ok_or_else(|| std::io::Error::other("an earlier write failed"))?;
        out.write_all(&bytes)?;
        self.out = Some(out);
        Ok(())
    }
}
