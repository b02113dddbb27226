//! Shows another thread which process is being read, so that a read that hangs can be told.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

#[derive(Default)]
pub struct Progress {
    pid: AtomicU32,
    reads: AtomicU32,
    /// A read of each of these is hanging.
    avoided: Vec<u32>,
}

impl Progress {
    pub fn avoiding(avoided: Vec<u32>) -> Self {
        Self { avoided, ..Self::default() }
    }

    /// The process that is being read, or 0, and how many reads have begun.
    pub fn position(&self) -> (u32, u32) {
        (self.pid.load(Relaxed), self.reads.load(Relaxed))
    }

    /// `None` for a process that is avoided.
    pub(super) fn read<T>(&self, pid: u32, read: impl FnOnce() -> T) -> Option<T> {
        self.pid.store(pid, Relaxed);
        self.reads.fetch_add(1, Relaxed);
        let result = (!self.avoided.contains(&pid)).then(read);
        self.pid.store(0, Relaxed);
        result
    }
}
