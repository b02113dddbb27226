//! Where the daemon answers local commands.

use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::Mode;

pub const API_SOCKET: &str = "api.sock";

/// Calls `with` on a short path to `dir/name`: a socket's own path may not exceed 107 bytes.
pub fn via_short_path<T>(
    dir: &Path,
    name: &str,
    with: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let dir = rustix::fs::open(
        dir,
        rustix::fs::OFlags::PATH | rustix::fs::OFlags::CLOEXEC,
        Mode::empty(),
    )?;
    with(&PathBuf::from(format!("/proc/self/fd/{}/{name}", dir.as_raw_fd())))
}
