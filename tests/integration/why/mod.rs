//! `steadyd why` and its findings: the real binary on a fixture job and the NVML stand-in.

mod command;
mod job;
mod scenarios;
