//! A node in simulated time, whose minutes take milliseconds.

pub mod builders;
pub mod golden;
pub mod job;
pub mod node;
pub mod trainer;
