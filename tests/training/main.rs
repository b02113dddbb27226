//! The daemon's side of the reporter: its rules on simulated jobs, and the real binary's socket.

#![allow(clippy::unwrap_used)]

mod allocator;
mod job;
mod loaders;
mod ranks;
mod socket;
mod steps;
#[allow(dead_code, unused_imports, reason = "other test binaries use the rest")]
#[path = "../daemon/support/mod.rs"]
mod support;
mod trainer;
