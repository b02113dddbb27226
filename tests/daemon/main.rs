//! The real binary on fixture trees and the NVML stand-in. One test binary links once.

#![allow(clippy::unwrap_used)]

mod architecture;
mod config;
mod docs;
mod golden;
mod gpu_failures;
mod gpus;
mod host;
mod lifecycle;
mod logs;
mod support;
mod web;
mod xids;
