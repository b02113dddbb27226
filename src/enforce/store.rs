//! The state directory: its locks, and files that are replaced whole or not at all.

use std::fs::{DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::crash::crash_point;
use super::error::EnforceError;
use crate::config::Paths;
use crate::model::state::{FORMAT_VERSION, Versioned};

/// Held for one pass over the settings, by whoever may write one.
pub const PASS_LOCK: &str = "journal.lock";
/// Held for the whole life of a resident enforcer.
pub const RESIDENT_LOCK: &str = "enforcer.lock";
/// Held while `swapoff` runs, which can outlast many passes.
pub const SWAP_LOCK: &str = "swap.lock";
pub const PATIENCE: Duration = Duration::from_secs(10);

pub struct Store {
    pub dir: PathBuf,
}

fn problem(action: &str, path: &Path, error: &io::Error) -> EnforceError {
    let problem = EnforceError::new(format!("cannot {action} {}: {error}", path.display()));
    match error.kind() {
        ErrorKind::PermissionDenied => problem.help("this command needs root; run it with sudo"),
        _ if is_full(error) => problem.help("free some space on that disk"),
        _ => problem,
    }
}

pub fn locked_out() -> EnforceError {
    EnforceError::new("another steadyd has held the journal for 10 s; nothing was changed")
        .help("look for a stopped `steadyd enforce` or `steadyd rollback`")
}

impl Store {
    pub fn open(paths: &Paths) -> Result<Self, EnforceError> {
        let (dir, real) = (paths.state_dir(), paths.procfs_is_real());
        if !real && dir == Paths::default().state_dir() {
            return Err(EnforceError::new(
                "--path.procfs is not a real procfs, but the state directory is this node's own",
            )
            .help("give the fixture a state directory of its own with --path.state"));
        }
        if !dir.exists() {
            let created = DirBuilder::new().recursive(true).mode(0o755).create(&dir);
            (created.and_then(|()| std::fs::set_permissions(&dir, Permissions::from_mode(0o755))))
                .map_err(|error| problem("create", &dir, &error))?;
        }
        let found = dir.metadata().map_err(|error| problem("use", &dir, &error))?;
        // Whoever can write the journal chooses what a rollback writes to the kernel.
        if real
            && rustix::process::geteuid().is_root()
            && (found.uid() != 0 || found.mode() & 0o022 != 0)
        {
            return Err(EnforceError::new(format!(
                "{} can be written by users other than root",
                dir.display()
            ))
            .help(format!(
                "check what it holds, then: chown root {0} && chmod 755 {0}",
                dir.display()
            )));
        }
        Ok(Self { dir })
    }

    /// `None` when another process still holds it after `patience`. Dropping the file unlocks it.
    pub fn try_lock(&self, name: &str, patience: Duration) -> Result<Option<File>, EnforceError> {
        let path = self.dir.join(name);
        // Private, because anyone who can open a file can lock it.
        let file = (File::options()
            .create(true)
            .append(true)
            .mode(0o600)
            .custom_flags(libc::O_NOFOLLOW)
            .open(&path))
        .map_err(|error| problem("open", &path, &error))?;
        let deadline = Instant::now() + patience;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Some(file)),
                Err(TryLockError::Error(error)) => return Err(problem("lock", &path, &error)),
                Err(TryLockError::WouldBlock) if Instant::now() >= deadline => return Ok(None),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }

    pub fn lock_pass(&self) -> Result<File, EnforceError> {
        self.try_lock(PASS_LOCK, PATIENCE)?.ok_or_else(locked_out)
    }

    /// The caller holds the pass lock. With `durable`, the file is on disk when this returns.
    pub fn replace(
        &self,
        name: &str,
        bytes: &[u8],
        mode: u32,
        durable: bool,
    ) -> Result<(), EnforceError> {
        self.rename_over(name, bytes, mode, durable)
            .map_err(|error| problem("write", &self.dir.join(name), &error))
    }

    fn rename_over(&self, name: &str, bytes: &[u8], mode: u32, durable: bool) -> io::Result<()> {
        let (path, draft) = (self.dir.join(name), self.dir.join(format!("{name}.new")));
        let sync = |file: &File| if durable { file.sync_all() } else { Ok(()) };
        let write = || {
            let _ = std::fs::remove_file(&draft);
            let mut file = File::options().write(true).create_new(true).mode(mode).open(&draft)?;
            file.set_permissions(Permissions::from_mode(mode))?;
            crash_point();
            file.write_all(bytes)?;
            sync(&file)?;
            crash_point();
            std::fs::rename(&draft, &path)?;
            crash_point();
            sync(&File::open(&self.dir)?)
        };
        write().inspect_err(|_| _ = std::fs::remove_file(&draft))
    }

    /// Stores one of the files that anyone may read.
    pub fn publish(
        &self,
        name: &str,
        content: impl Serialize,
        durable: bool,
    ) -> Result<(), EnforceError> {
        let json = serde_json::to_string(&Versioned { version: FORMAT_VERSION, content })
            .map_err(EnforceError::new)?;
        let path = self.dir.join(name);
        let stored = self.rename_over(name, format!("{json}\n").as_bytes(), 0o644, durable);
        stored.or_else(|error| match is_full(&error) && overwrite(&path, &json).is_ok() {
            true => Ok(()),
            false => Err(problem("write", &path, &error)),
        })
    }
}

fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

/// For a full disk: one write, within the blocks that the file already has.
fn overwrite(path: &Path, json: &str) -> io::Result<()> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = File::options().write(true).custom_flags(flags).open(path)?;
    let old = file.metadata()?;
    // Spaces cover the rest of the old text, so that no second step is needed.
    let line =
        format!("{json}{}\n", " ".repeat((old.len() as usize).saturating_sub(json.len() + 1)));
    if line.len() as u64 > old.blocks() * 512 {
        return Err(ErrorKind::StorageFull.into());
    }
    file.write_all_at(line.as_bytes(), 0)?;
    file.sync_all()
}
