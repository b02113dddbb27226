//! A recording is gzipped lines of JSON: a header, and then findings, rules and frames.
//!
//! gzip's own trailer tells a whole file from one that was cut short or damaged.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::model::finding::Finding;
use crate::model::frame::Frame;
use crate::model::rules::Rules;

pub const FORMAT_VERSION: u32 = 1;
/// More than a day of 8 busy GPUs.
pub const FILE_LIMIT: u64 = 512 << 20;
pub const UNPACKED_LIMIT: u64 = 8 << 30;
pub const LINE_LIMIT: u64 = 8 << 20;
/// More than a day at ten frames a second.
pub const MOST_LINES: u64 = 1_000_000;

#[derive(Serialize, Deserialize)]
pub struct Header {
    /// The version of the format.
    pub steadyd_recording: u32,
    /// The release that wrote it.
    #[serde(default)]
    pub version: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "nearly every line is a frame")]
pub enum Line<'a> {
    /// They hold for the frames that follow.
    Rules(Cow<'a, Rules>),
    Frame(Cow<'a, Frame>),
    /// The daemon's, as the recording began.
    Findings(Cow<'a, [Finding]>),
}

/// Each reads as the end of a sentence that starts with the file's name.
#[derive(Debug, thiserror::Error)]
pub enum RecordingError {
    #[error("is not a steadyd recording")]
    NotOurs,
    #[error("has format version {0}, and this release knows {FORMAT_VERSION}")]
    UnknownVersion(u32),
    #[error("ends before its first frame")]
    NoFrames,
    #[error("is damaged at line {line}: {why}")]
    Damaged { line: u64, why: String },
    #[error("is over the limit of {0}")]
    TooLarge(&'static str),
    #[error("cannot be read: {0}")]
    Read(std::io::Error),
    #[error("cannot be written: {0}")]
    Write(std::io::Error),
}

impl RecordingError {
    pub(super) const FILE_TOO_LARGE: Self = Self::TooLarge("512 MiB for a recording");
    pub(super) const UNPACKS_TOO_LARGE: Self = Self::TooLarge("8 GiB for an unpacked recording");
    pub(super) const LINE_TOO_LARGE: Self = Self::TooLarge("8 MiB for one frame");
    pub(super) const TOO_MANY_LINES: Self = Self::TooLarge("a million lines for a recording");
}
