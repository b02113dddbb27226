//! The real binary on fixture trees and the NVML stand-in.

mod config;
mod golden;
mod gpu_failures;
mod gpus;
mod host;
mod lifecycle;
mod logs;
mod reporter;
mod web;
mod xids;
