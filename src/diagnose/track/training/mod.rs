//! Follows the processes that report.

mod loader_wait;
mod main_loader;
mod pace;
pub mod rank;
pub mod ranks;
pub mod steps;
pub mod worker_memory;
