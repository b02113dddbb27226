//! The daemon's own CPU, memory and descriptors. Always from the real `/proc`.

use rustix::process::{Resource, getrlimit};
use rustix::time::ClockId;

use super::clock;
use crate::model::host::OwnUsage;
use crate::model::time::Wall;

pub fn read(started_at: Wall) -> OwnUsage {
    let process = procfs::process::Process::myself().ok();
    let stat = process.as_ref().and_then(|process| process.stat().ok());
    OwnUsage {
        cpu_seconds: cpu_seconds(),
        resident_bytes: stat.as_ref().map(|stat| stat.rss * procfs::page_size()),
        virtual_bytes: stat.as_ref().map(|stat| stat.vsize),
        threads: stat.as_ref().map(|stat| stat.num_threads.unsigned_abs()),
        open_fds: process.and_then(|process| process.fd_count().ok()).map(|count| count as u64),
        max_fds: getrlimit(Resource::Nofile).current,
        started_at,
        log_lines_dropped: 0,
        history_bytes: None,
        unclean_reboot: None,
    }
}

pub fn cpu_seconds() -> f64 {
    clock::seconds(ClockId::ProcessCPUTime)
}
