//! `steadyd why` and its findings: the real binary on a fixture job and the NVML stand-in.

#![allow(clippy::unwrap_used)]

mod command;
mod docs;
mod job;
mod scenarios;
#[allow(dead_code, unused_imports)]
#[path = "../daemon/support/mod.rs"]
mod support;
