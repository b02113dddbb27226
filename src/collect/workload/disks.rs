//! The local disks that a process is writing to. Runs only in the workload worker.

use std::collections::BTreeMap;
use std::path::Path;

use procfs::process::MountInfo;
use rustix::fs::{Mode, OFlags, StatVfsMountFlags};

use crate::collect::file::{names_in, parse_line, read};
use crate::collect::nfs::unescape;
use crate::model::process::{Disk, MAX_DISKS};
use crate::model::text::clean;

/// Only these are asked: `statfs` on a remote mount goes to its server, and waits if that is dead.
/// An overlay answers for its upper layer, which cannot be NFS.
const LOCAL: [&str; 9] =
    ["ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "overlay"];
const MOST_DESCRIPTORS: usize = 4096;

/// `dir` is the process's in `/proc`. Its links' texts and its `fdinfo` touch no file system.
pub fn written_disks(dir: &Path) -> Vec<Disk> {
    let is_file = |fd: &String| {
        let target = dir.join("fd").join(fd).read_link();
        target.is_ok_and(|path| path.is_absolute() && !path.starts_with("/dev"))
    };
    let files = names_in(&dir.join("fd")).into_iter().take(MOST_DESCRIPTORS).filter(is_file);
    let written: BTreeMap<i32, String> =
        files.filter_map(|fd| Some((written_mount(dir, &fd)?, fd))).collect();
    if written.is_empty() {
        return Vec::new();
    }
    let table = read(&dir.join("mountinfo")).unwrap_or_default();
    let mut mounts: Vec<MountInfo> = table.lines().flat_map(MountInfo::from_line).collect();
    mounts.retain(|it| written.contains_key(&it.mnt_id) && LOCAL.contains(&&*it.fs_type));
    let disks = mounts.iter().filter_map(|mount| measure(dir, &written[&mount.mnt_id], mount));
    // A later mount at the same place hides the earlier.
    let by_place: BTreeMap<_, _> = disks.map(|disk| (disk.mount.clone(), disk)).collect();
    by_place.into_values().take(MAX_DISKS).collect()
}

/// The id of the descriptor's mount, if it is open for writing.
fn written_mount(dir: &Path, fd: &str) -> Option<i32> {
    parse_line(&dir.join("fdinfo").join(fd), |text| {
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let flags = i32::from_str_radix(field("flags:")?, 8).ok()?;
        field("mnt_id:").filter(|_| flags & libc::O_ACCMODE != libc::O_RDONLY)?.parse().ok()
    })
}

/// Through the descriptor, since the path to a local mount may lead through a remote one.
fn measure(dir: &Path, fd: &str, mount: &MountInfo) -> Option<Disk> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let file = rustix::fs::open(dir.join("fd").join(fd), flags, Mode::empty()).ok()?;
    // The number may have been given to another file meanwhile.
    written_mount(dir, fd).filter(|id| *id == mount.mnt_id)?;
    let found = rustix::fs::fstatvfs(file).ok().filter(|found| found.f_blocks > 0)?;
    Some(Disk {
        mount: clean(&unescape(&mount.mount_point.to_string_lossy())),
        size: found.f_blocks.saturating_mul(found.f_frsize),
        available: found.f_bavail.saturating_mul(found.f_frsize),
        free_inodes: (found.f_files > 0).then_some(found.f_favail),
        is_read_only: found.f_flag.contains(StatVfsMountFlags::RDONLY)
            // From Linux 6.15, ext4 shows a remount after an error only so.
            || mount.super_options.contains_key("emergency_ro"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_disk_with_a_file_open_for_writing_is_measured() {
        let root = tempfile::tempdir().unwrap();
        let dir = root.path();
        let mut table = String::new();
        for (fd, flags, filesystem) in [
            (3, "0100001", "ext4"),
            (4, "0100000", "xfs"),
            (5, "0100002", "nfs4"),
            (6, "0100001", "fuse.s3fs"),
            (7, "0100001", "unheard_of"),
            (8, "02100002", "xfs"),
        ] {
            ["fd", "fdinfo"]
                .iter()
                .for_each(|name| std::fs::create_dir_all(dir.join(name)).unwrap());
            std::os::unix::fs::symlink(dir, dir.join(format!("fd/{fd}"))).unwrap();
            let info = format!("pos:\t0\nflags:\t{flags}\nmnt_id:\t{fd}\n");
            std::fs::write(dir.join(format!("fdinfo/{fd}")), info).unwrap();
            table += &format!("{fd} 1 8:{fd} / /disk\\040{fd} rw - {filesystem} /dev/a rw\n");
        }
        std::fs::write(dir.join("mountinfo"), table).unwrap();
        let disks = written_disks(dir);
        assert_eq!(Vec::from_iter(disks.iter().map(|disk| &*disk.mount)), ["/disk 3", "/disk 8"]);
        assert!(disks.iter().all(|disk| disk.available < disk.size && !disk.is_read_only));
    }
}
