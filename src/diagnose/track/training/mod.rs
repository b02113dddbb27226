//! Follows the processes that report.

pub mod loader_wait;
pub mod pace;
pub mod rank;
pub mod ranks;
pub mod steps;
