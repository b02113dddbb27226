//! Finds the workloads behind processes and configured cgroups, and samples them.

mod cgroup;
mod cpu_waits;
mod inspect;
mod loader;
mod names;
pub mod placement;
mod process;
mod summed;
mod tracker;

pub use inspect::inspect;
pub use tracker::{Tracker, Wanted};
