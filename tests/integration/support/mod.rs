//! What the tests share. Start from [`Node`].

mod daemon;
pub mod docs;
pub mod http;
mod metrics;
mod node;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use daemon::Daemon;
pub use metrics::{Metrics, Series};
pub use node::{Node, Output};

/// Long, because a busy machine must not fail a test.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Repeats `probe` until it gives a value. `None` if it never does.
pub fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if let Some(found) = probe() {
            return Some(found);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    None
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    assert!(poll(|| holds().then_some(())).is_some(), "gave up waiting for {what}");
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Every file below `dir` with this extension, sorted, by its path from `dir`.
pub fn files_below(dir: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in dir.read_dir().unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            found.extend(files_below(&entry.path(), extension).iter().map(|file| name.join(file)));
        } else if name.extension().is_some_and(|own| own == extension) {
            found.push(name);
        }
    }
    found.sort();
    found
}
