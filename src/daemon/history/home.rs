//! Makes the store's directory, for the account that the daemon is about to become.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use rustix::fs::{Dir, Mode, OFlags};
use rustix::process::{Gid, Uid};

pub fn make(dir: &Path, account: Option<(Uid, Gid)>) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(dir)?;
    let Some((uid, gid)) = account else { return Ok(()) };
    // A link is not followed, and a directory that holds anything is not given away.
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let Ok(opened) = rustix::fs::open(dir, flags, Mode::empty()) else { return Ok(()) };
    let is_content = |name: &[u8]| !matches!(name, b"." | b".." | b"lost+found");
    let is_empty =
        !Dir::read_from(&opened)?.flatten().any(|it| is_content(it.file_name().to_bytes()));
    let found = rustix::fs::fstat(&opened)?;
    let is_private_to_root = found.st_uid == 0 && found.st_mode & 0o022 == 0;
    if is_empty && is_private_to_root {
        rustix::fs::fchown(&opened, Some(uid), Some(gid))?;
    }
    Ok(())
}
