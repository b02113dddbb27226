//! What 12b507b released. A later version may add to it, but not remove or retype any of it.
//!
//! These tests see only the binary and the shipped files. The fixture folder's README has the rest.

mod alerts;
mod busy;
mod commands;
mod config;
mod exit_codes;
mod json;
mod metrics;
mod pins;
mod routes;
mod shape;
mod state;
mod wire;
