//! `steadyd why` and its findings: the real binary on a fixture job and the NVML stand-in.

mod command;
pub mod job;
mod scenarios;
