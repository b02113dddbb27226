//! Allocator settings in a job's environment that do not do what their author thinks.

mod complaint;
mod keys;
mod paddle;
#[cfg(test)]
mod tests;
mod torch;

use self::complaint::Version;
pub use self::complaint::{Complaint, Environment, Flaw};
pub use self::torch::fragmentation_fix;

/// The most complaints about one environment.
const MOST: usize = 8;

/// The complaints about `framework`, "torch" or "paddle", the worst first. With no `version`, only
/// of what is wrong in every version. `has_memory_fraction` is whether the job's code has set one.
pub fn complaints(
    framework: &str,
    version: Option<Version>,
    environment: &Environment,
    has_memory_fraction: Option<bool>,
) -> Vec<Complaint> {
    let mut found = match framework {
        "torch" => torch::complaints(version, environment, has_memory_fraction),
        "paddle" => paddle::complaints(environment),
        _ => Vec::new(),
    };
    found.sort_by_key(|complaint| complaint.kind);
    found.dedup();
    found.truncate(MOST);
    found
}
