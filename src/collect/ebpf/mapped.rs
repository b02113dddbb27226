//! A counter in an eBPF array, read through a mapping instead of a system call.

#![allow(unsafe_code)]

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::mm::{MapFlags, ProtFlags, mmap};

pub struct MappedCounter(&'static AtomicU64);

impl MappedCounter {
    pub fn new(array: impl AsFd) -> std::io::Result<Self> {
        let (length, access) = (rustix::param::page_size(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the kernel picks the address, so no existing memory is replaced.
        let page =
            unsafe { mmap(std::ptr::null_mut(), length, access, MapFlags::SHARED, array, 0) }?;
        // SAFETY: a page is aligned, this one is never unmapped, and the kernel adds atomically.
        Ok(Self(unsafe { AtomicU64::from_ptr(page.cast()) }))
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}
