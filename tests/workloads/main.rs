//! The real binary finding and measuring workloads on fixture trees.

#![allow(clippy::unwrap_used)]

mod discovery;
mod fixture;
mod lifetime;
mod readings;
// The daemon's own tests use the rest of it.
#[allow(dead_code, unused_imports)]
#[path = "../daemon/support/mod.rs"]
mod support;
mod worker;
