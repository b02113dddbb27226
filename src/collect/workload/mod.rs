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

pub use inspect::inspect;
pub use reader::{Wanted, WorkloadReader};

const MAX_TRACKED: usize = 1024;

/// A process's group in each hierarchy, by the hierarchy's controllers.
type Memberships = std::collections::BTreeMap<String, String>;
