//! Every Rust test that stands outside the crate. They are one binary, so that they link once.

#![allow(clippy::unwrap_used)]

mod architecture;
mod daemon;
mod docs;
mod explain;
mod fitness;
mod fleet;
mod history;
mod recording;
mod released;
mod scenarios;
mod simulator;
mod support;
mod why;
mod workloads;
