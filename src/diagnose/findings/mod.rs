//! The rules. Each is a pure function that adds findings, with evidence and a fix.

pub mod gpu_health;
pub mod memory;
pub mod settings;
pub mod sources;
