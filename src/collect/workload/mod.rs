//! Finds the workloads behind processes and configured cgroups, and samples them.

mod cgroup;
mod cpu_waits;
mod disks;
mod followed;
pub(super) mod group;
mod inspect;
mod lineage;
mod loader;
mod names;
mod pace;
pub mod placement;
pub(super) mod process;
mod reader;
mod script;
mod search;
mod summed;
mod tracked;

pub(super) use cgroup::limit_events;
pub use followed::Wanted;
pub use inspect::inspect;
pub use reader::WorkloadReader;
