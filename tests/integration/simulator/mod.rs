//! A node in simulated time, whose minutes take milliseconds.
//!
//! `node` is the simulator. `job` is a script that drives it with reporting ranks.

pub mod fleet;
pub mod golden;
pub mod job;
pub mod node;
pub mod parts;
pub mod sampled;
pub mod tasks;
pub mod trainer;
