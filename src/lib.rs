//! Tells you why your GPUs are waiting. `docs/architecture.md` explains how the modules fit.
//!
//! This library exists for the binary and its tests. It is not a stable interface.

pub mod advice;
pub mod api;
pub mod cli;
pub mod collect;
pub mod config;
pub mod daemon;
pub mod diagnose;
pub mod enforce;
pub mod explain;
mod lock;
pub mod model;
pub mod policy;
pub mod render;
pub mod sample;
pub mod store;
pub mod web;

/// Property tests run the same few hundred cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(19841),
        failure_persistence: None,
        ..Default::default()
    }
}
