//! Recordings: frames in a file, to be answered from later and elsewhere.

mod format;
mod plausible;
mod privacy;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

pub use self::format::RecordingError;
pub use self::privacy::redact;
pub use self::reader::{replay, replay_file};
pub use self::writer::Writer;
