//! Finds the workloads behind processes and configured cgroups, and samples them.

mod cgroup;
mod cpu_waits;
mod followed;
mod group;
mod inspect;
mod loader;
mod names;
mod pace;
pub mod placement;
mod process;
mod reader;
mod search;
mod summed;
mod tracked;

pub use followed::Wanted;
pub use inspect::inspect;
pub use reader::WorkloadReader;
