//! Noticing that the scenario file changed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::file;
use super::line::Line;
use crate::{fatal, now};

pub const POLL: Duration = Duration::from_millis(20);

pub struct Watch {
    path: PathBuf,
    /// Inode, size and change time: a rename moves the first, an append the second.
    seen: Option<(u64, u64, u64)>,
    checked: Option<Instant>,
}

impl Watch {
    pub fn from_env() -> Self {
        let path = std::env::var_os("NVML_STANDIN_SCENARIO")
            .unwrap_or_else(|| fatal("set NVML_STANDIN_SCENARIO to the path of a scenario file"));
        Self { path: path.into(), seen: None, checked: None }
    }

    /// Makes the next poll look at the file, however recent the last.
    pub fn expire(&mut self) {
        self.checked = None;
    }

    /// The file's lines and the time they took effect, if it has changed.
    pub fn poll(&mut self) -> Option<(Vec<Line>, u64)> {
        if self.checked.is_some_and(|at| at.elapsed() < POLL) {
            return None;
        }
        self.checked = Some(Instant::now());
        let meta = match fs::metadata(&self.path) {
            Ok(meta) => meta,
            // A test may remove its directory before it stops the process.
            Err(_) if self.seen.is_some() => return None,
            Err(error) => fatal(format!("cannot read {}: {error}", self.path.display())),
        };
        let changed = (meta.ctime() * 1_000_000 + meta.ctime_nsec() / 1000) as u64;
        let stamp = (meta.ino(), meta.len(), changed);
        let since = match self.seen.replace(stamp) {
            Some(before) if before == stamp => return None,
            // The caller may not have asked for a while; the file knows when it changed.
            Some(_) => changed.min(now()),
            None => now(),
        };
        Some((file::read(&self.path, since).unwrap_or_else(|error| fatal(error)), since))
    }
}
