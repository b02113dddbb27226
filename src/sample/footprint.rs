//! The daemon's own size: measured now and then, and given back after a burst.

#![allow(unsafe_code)]

use rustix::mm::{Advice, madvise};

use crate::collect::own_usage;
use crate::model::host::OwnUsage;
use crate::model::time::{Monotonic, Wall};

const MEASURE_SECONDS: f64 = 10.0;
/// Pages that are given back must be faulted in again, so the few that each scrape uses are kept.
const BURST_BYTES: u64 = 512 << 10;
/// They are given back this often besides, and at the start: loading eBPF leaves 12 MB of them.
const TIDY_SECONDS: f64 = 300.0;

pub struct Footprint {
    latest: OwnUsage,
    due: Monotonic,
    tidy_due: Monotonic,
    /// The least resident size since the last tidying.
    least_bytes: u64,
}

impl Footprint {
    pub fn new(started_at: Wall) -> Self {
        Self {
            latest: own_usage::read(started_at),
            due: Monotonic::LONG_AGO,
            tidy_due: Monotonic::LONG_AGO,
            least_bytes: u64::MAX,
        }
    }

    /// Until the daemon is `ready`, threads and descriptors are still being added.
    pub fn usage(&mut self, now: Monotonic, ready: bool) -> OwnUsage {
        if now >= self.due {
            if now >= self.tidy_due {
                give_back_free_pages();
                (self.tidy_due, self.least_bytes) = (now + TIDY_SECONDS, u64::MAX);
            }
            self.latest = own_usage::read(self.latest.started_at);
            self.due = if ready { now + MEASURE_SECONDS } else { now };
            let resident = self.latest.resident_bytes.unwrap_or(u64::MAX);
            self.least_bytes = self.least_bytes.min(resident);
            if resident - self.least_bytes > BURST_BYTES {
                give_back_free_pages();
            }
        }
        OwnUsage { cpu_seconds: own_usage::cpu_seconds(), ..self.latest.clone() }
    }
}

/// By itself, glibc returns only what is free at the top of a heap.
pub fn give_back_free_pages() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and locks each heap that it looks at.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Gives back the heap, code and constants that only starting needed. What is used again comes back.
pub fn give_back_start_up_pages() {
    give_back_free_pages();
    unsafe extern "C" {
        // The linker's names for the start of the program and for the end of its code.
        static __executable_start: u8;
        static etext: u8;
    }
    let start = &raw const __executable_start;
    let page = rustix::param::page_size();
    let length = ((&raw const etext).addr() - start.addr()) / page * page;
    // SAFETY: these pages are mapped read-only from our file, so they read the same afterwards.
    let _ = unsafe { madvise(start.cast_mut().cast(), length, Advice::LinuxDontNeed) };
}
