//! What a sleeping task waits for, from the kernel function and the system call that it sleeps in.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::model::look::Sleep;

/// What a task's `wchan` says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Channel {
    /// The name settles it.
    Plain(Sleep),
    /// A client of the file systems whose types start so.
    Remote(&'static str),
    Disk,
    /// A page is being read or written, on any kind of storage.
    Page,
    /// With a hash of the name, which tells one from another.
    Unknown(u64),
}

/// By the start of the name, without its leading underscores. The first that fits counts.
const CHANNELS: &[(&[&str], Channel)] = &[
    (&["futex", "do_futex"], Channel::Plain(Sleep::Lock)),
    (&["do_poll", "do_sys_poll", "poll_schedule", "unix_stream"], Channel::Plain(Sleep::Queue)),
    (&["do_semtimedop", "pipe_write", "anon_pipe_write"], Channel::Plain(Sleep::Queue)),
    (&["pipe_read", "anon_pipe_read", "pipe_wait", "do_wait"], Channel::Plain(Sleep::Child)),
    (&["hrtimer_nanosleep", "do_nanosleep"], Channel::Plain(Sleep::Timer)),
    (
        &["ep_poll", "do_epoll", "do_select", "do_sig", "sigsuspend", "sk_wait", "inet_csk"],
        Channel::Plain(Sleep::Event),
    ),
    (&["mem_cgroup_handle_over_high"], Channel::Plain(Sleep::MemoryLimit)),
    (
        &["migration_entry", "reclaim_throttle", "throttle_direct", "os_acquire", "refrigerator"],
        Channel::Plain(Sleep::Kernel),
    ),
    (&["nfs", "rpc_", "pnfs"], Channel::Remote("nfs")),
    (&["request_wait_answer", "fuse_"], Channel::Remote("fuse")),
    (&["ptlrpc", "cl_sync_io", "osc_", "ldlm_", "obd_get_"], Channel::Remote("lustre")),
    (&["cxiWait", "cxiBlocking"], Channel::Remote("gpfs")),
    (&["ceph_"], Channel::Remote("ceph")),
    (&["cifs_", "smb2_", "wait_for_response"], Channel::Remote("cifs")),
    (&["p9_"], Channel::Remote("9p")),
    (
        &["submit_bio", "bio_await", "blk_", "blkdev_", "rq_qos", "iomap_dio", "blockdev_direct"],
        Channel::Disk,
    ),
    (&["jbd2", "ext4_", "xlog_", "xfs_", "btrfs_", "wait_on_buffer"], Channel::Disk),
    (&["wait_transaction_locked", "do_get_write_access"], Channel::Disk),
    (
        &["folio_wait", "folio_lock", "wait_on_page", "lock_page", "filemap_", "io_schedule"],
        Channel::Page,
    ),
    (&["balance_dirty_pages", "generic_file_buffered_read"], Channel::Page),
];

/// `None` for a task that runs, and for one that we may not see.
pub fn parse_channel(text: &str) -> Option<Channel> {
    let name =
        Some(text.trim().trim_start_matches('_')).filter(|name| !matches!(*name, "0" | ""))?;
    let known =
        CHANNELS.iter().find(|(starts, _)| starts.iter().any(|start| name.starts_with(start)));
    let unknown = || Channel::Unknown(BuildHasherDefault::<DefaultHasher>::new().hash_one(name));
    Some(known.map_or_else(unknown, |(_, channel)| *channel))
}

/// What a task's `syscall` says. Only its number and a descriptor are kept.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Running,
    /// It is in no call, so it touched a page that is not there.
    Fault,
    Reads(u32),
    Writes(u32),
    /// The call settles it.
    Plain(Sleep),
    Other,
}

pub fn parse_call(text: &str) -> Option<Call> {
    use libc::*;

    let mut words = text.split_ascii_whitespace();
    let number: c_long = match words.next()? {
        "running" => return Some(Call::Running),
        number => number.parse().ok()?,
    };
    let descriptor = words.next().and_then(|first| u32::from_str_radix(first.get(2..)?, 16).ok());
    #[allow(non_upper_case_globals)]
    Some(match number {
        -1 => Call::Fault,
        SYS_read | SYS_pread64 | SYS_readv | SYS_preadv | SYS_preadv2 | SYS_fstat
        | SYS_getdents64 | SYS_lseek => descriptor.map_or(Call::Other, Call::Reads),
        SYS_write | SYS_pwrite64 | SYS_writev | SYS_pwritev | SYS_pwritev2 | SYS_fsync
        | SYS_fdatasync | SYS_ftruncate | SYS_fallocate => {
            descriptor.map_or(Call::Other, Call::Writes)
        }
        SYS_futex => Call::Plain(Sleep::Lock),
        SYS_ppoll => Call::Plain(Sleep::Queue),
        #[cfg(target_arch = "x86_64")]
        SYS_poll => Call::Plain(Sleep::Queue),
        SYS_wait4 | SYS_waitid => Call::Plain(Sleep::Child),
        SYS_nanosleep | SYS_clock_nanosleep => Call::Plain(Sleep::Timer),
        SYS_epoll_pwait | SYS_pselect6 => Call::Plain(Sleep::Event),
        #[cfg(target_arch = "x86_64")]
        SYS_epoll_wait | SYS_select => Call::Plain(Sleep::Event),
        _ => Call::Other,
    })
}

/// The kind of mount that a descriptor is on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// A disk's file system, or the device itself.
    Local,
    /// By its index among the rank's remote mounts.
    Remote(usize),
    /// Its pages can only be in swap.
    Memory,
}

/// All that was read of one sleeping task.
#[derive(Clone, Copy, Debug)]
pub struct Signs {
    pub channel: Option<Channel>,
    /// In state `D`, or in `I` as Lustre's waits are.
    pub is_blocked: bool,
    pub call: Option<Call>,
    pub place: Option<Place>,
}

impl Signs {
    pub fn sleep(self) -> Sleep {
        let is_fault = self.call == Some(Call::Fault) || self.place == Some(Place::Memory);
        match (self.channel, self.call, self.place) {
            (Some(Channel::Plain(sleep)), ..) => sleep,
            // Some FUSE file systems are on a disk of this node.
            (Some(Channel::Remote("fuse")), _, Some(Place::Local)) => Sleep::Disk,
            (Some(Channel::Remote(_)), ..) | (_, _, Some(Place::Remote(_))) => Sleep::Remote,
            (Some(Channel::Disk | Channel::Page), ..) if is_fault => Sleep::Fault,
            (Some(Channel::Disk), ..) => Sleep::Disk,
            (Some(Channel::Page), _, Some(Place::Local)) => Sleep::Disk,
            (Some(Channel::Page), None, _) => Sleep::Fault,
            (Some(Channel::Page), ..) => Sleep::File,
            (_, Some(Call::Plain(sleep)), _) if !self.is_blocked => sleep,
            (Some(Channel::Unknown(_)), ..) if self.is_blocked => Sleep::Kernel,
            (Some(Channel::Unknown(_)), ..) => Sleep::Event,
            // Before Linux 5.16 many kernels show no channel to anyone.
            (None, _, Some(Place::Local)) if self.is_blocked => Sleep::Disk,
            (None, ..) if self.is_blocked => Sleep::Blocked,
            (None, ..) => Sleep::Hidden,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_wait_is_put_where_the_signs_agree() {
        let (read, stat) =
            (format!("{} 0x3 0x0", libc::SYS_read), format!("{} 0x1", libc::SYS_statx));
        let futex = format!("{} 0x7f00", libc::SYS_futex);
        let (local, remote) = (Some(Place::Local), Some(Place::Remote(0)));
        for (case, channel, is_blocked, call, place, expected) in [
            ("a direct read", "submit_bio_wait", true, &*read, local, Sleep::Disk),
            ("a cached read", "folio_wait_bit_common", true, &read, local, Sleep::Disk),
            ("the same on NFS", "folio_wait_bit_common", true, &read, remote, Sleep::Remote),
            (
                "the same in a fault",
                "folio_wait_bit_common",
                true,
                "-1 0x1 0x2",
                None,
                Sleep::Fault,
            ),
            ("the same, call refused", "folio_wait_bit_common", true, "", None, Sleep::Fault),
            ("NFS stat", "rpc_wait_bit_killable", true, &stat, None, Sleep::Remote),
            ("FUSE", "request_wait_answer", false, "", None, Sleep::Remote),
            ("NTFS through FUSE", "request_wait_answer", false, &read, local, Sleep::Disk),
            ("a client that we do not know", "weka_wait", false, &read, remote, Sleep::Remote),
            (
                "a lock on a local file",
                "rwsem_down_read_slowpath",
                true,
                &read,
                local,
                Sleep::Kernel,
            ),
            ("the GPU driver's lock", "os_acquire_rwlock_read", true, "", None, Sleep::Kernel),
            ("a terminal", "wait_woken", false, &read, local, Sleep::Event),
            ("a queue", "poll_schedule_timeout.constprop.0", false, "", None, Sleep::Queue),
            ("a limit", "__mem_cgroup_handle_over_high", true, "", None, Sleep::MemoryLimit),
            ("no channels: a lock", "0", false, &futex, None, Sleep::Lock),
            ("no channels: a disk", "0", true, &read, local, Sleep::Disk),
            ("no capabilities: blocked", "0", true, "", None, Sleep::Blocked),
            ("no capabilities: asleep", "0", false, "", None, Sleep::Hidden),
        ] {
            let (channel, call) = (parse_channel(channel), parse_call(call));
            assert_eq!(Signs { channel, is_blocked, call, place }.sleep(), expected, "{case}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_a_descriptor_is_kept_of_the_arguments(first in "\\PC{0,20}", descriptor: u32) {
            let call = |first: &str| parse_call(&format!("{} {first} 0x1", libc::SYS_pread64));
            prop_assert_eq!(call(&format!("{descriptor:#x}")), Some(Call::Reads(descriptor)));
            prop_assert!(matches!(call(&first), Some(Call::Other | Call::Reads(_))));
        }
    }
}
