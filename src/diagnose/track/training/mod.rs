//! Follows the processes that report.

mod loader_wait;
mod pace;
pub mod rank;
pub mod ranks;
pub mod steps;
