//! Finds the workloads behind processes and configured cgroups, and samples them.

mod cgroup;
mod inspect;
mod loader;
mod names;
mod placement;
mod process;
mod tracker;

pub use inspect::inspect;
pub use tracker::{Tracker, Wanted};
