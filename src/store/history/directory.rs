//! The store's directory: the lock on it, the mark that tells of an unclean end, and damaged files.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::Read;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::error::{StoreError, Stored};
use crate::model::time::Wall;

pub const FILE: &str = "history.db";
/// It has the id of the boot while a daemon runs, and is cut short when that ends.
const MARK: &str = "running";
/// SQLite's log and its index go with the file.
const ENDINGS: [&str; 3] = ["-wal", "-shm", ""];
const DAMAGED: &str = "damaged-";
const MOST_DAMAGED: usize = 3;
/// A daemon that was killed this close to the next boot went down with its node.
const LAST_GASP_SECONDS: f64 = 15.0;

/// Only one process has it at a time.
pub struct Directory {
    path: PathBuf,
    mark: File,
    /// The boot that the mark names.
    marked: String,
}

impl Directory {
    pub fn take(path: &Path) -> Stored<Self> {
        let path = path.canonicalize()?;
        // Anyone who could open it could take the lock.
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        let mark = options.open(path.join(MARK))?;
        // The worker of a daemon that was just killed may be finishing its last write.
        let mut tries = 0..100;
        loop {
            match mark.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(_) if tries.next().is_none() => return Err(StoreError::Taken),
                Err(_) => std::thread::sleep(Duration::from_millis(20)),
            }
        }
        let mut marked = Vec::new();
        (&mark).take(256).read_to_end(&mut marked)?;
        Ok(Self { path, mark, marked: String::from_utf8_lossy(&marked).into() })
    }

    pub fn file(&self) -> PathBuf {
        self.path.join(FILE)
    }

    /// False once someone has removed or replaced it.
    pub fn is_still_there(&self) -> bool {
        let (own, there) = (self.mark.metadata(), self.path.join(MARK).metadata());
        own.is_ok_and(|own| there.is_ok_and(|there| own.ino() == there.ino()))
    }

    /// What became of the daemon of an earlier boot, if that has not been recorded yet.
    pub(super) fn earlier_mark(&self, boot_id: &str) -> Mark {
        if self.marked == boot_id {
            Mark::Stopped
        } else {
            Mark::of_length(self.marked.len() as u64)
        }
    }

    pub(super) fn mark_running(&mut self, boot_id: &str) -> Stored<()> {
        if self.marked != boot_id {
            self.mark.write_all_at(boot_id.as_bytes(), 0)?;
            self.mark.set_len(boot_id.len() as u64)?;
            self.mark.sync_all()?;
            File::open(&self.path)?.sync_all()?;
            self.marked = boot_id.into();
        }
        Ok(())
    }

    pub fn mark_stopped(&mut self, boot_id: &str) {
        self.shorten_mark(boot_id, 0);
    }

    /// The daemon has gone without a word, and the node has not.
    pub fn mark_killed(&mut self, boot_id: &str) {
        self.shorten_mark(boot_id, 1);
    }

    /// This works on a full disk too. An earlier boot's mark stays until it has been recorded.
    fn shorten_mark(&mut self, boot_id: &str, length: u64) {
        if self.marked == boot_id && self.mark.set_len(length).is_ok() {
            self.marked.clear();
        }
    }

    /// Renames the file, and gives its new name. Only the latest few are kept.
    pub fn set_aside(&self, now: Wall) -> Stored<String> {
        let names = (now.0 as i64..).map(|time| format!("{DAMAGED}{time}.db"));
        let name = names.take(1000).find(|name| !self.path.join(name).exists()).unwrap_or_default();
        let mut earlier = Vec::from_iter(fs::read_dir(&self.path)?.flatten().filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            (name.starts_with(DAMAGED) && name.ends_with(".db")).then_some(name)
        }));
        earlier.sort_by(|a, b| b.cmp(a));
        for ending in ENDINGS {
            let own = |name: &str| self.path.join(format!("{name}{ending}"));
            earlier.iter().skip(MOST_DAMAGED - 1).for_each(|old| _ = fs::remove_file(own(old)));
            if own(FILE).exists() {
                fs::rename(own(FILE), own(&name))?;
            }
        }
        Ok(name)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Stopped,
    Killed,
    Running,
}

impl Mark {
    /// Anyone can see its length, though not read it.
    pub fn in_directory(dir: &Path) -> Self {
        Self::of_length(dir.join(MARK).metadata().map_or(0, |mark| mark.len()))
    }

    fn of_length(bytes: u64) -> Self {
        match bytes {
            0 => Self::Stopped,
            1 => Self::Killed,
            _ => Self::Running,
        }
    }

    /// Whether the node went down without a shutdown, if it booted this long after the last write.
    pub fn tells_of_a_crash(self, down: Option<f64>) -> bool {
        self == Self::Running
            || (self == Self::Killed && down.is_some_and(|it| it < LAST_GASP_SECONDS))
    }
}

/// Of the file, and of its log.
pub fn sizes(file: &Path) -> [u64; 2] {
    let size = |path: &Path| path.metadata().map_or(0, |found| found.len());
    [size(file), size(&file.with_extension("db-wal"))]
}
