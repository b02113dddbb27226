//! What started a process.

use std::path::Path;

use super::process::{self, Stat};
use crate::model::process::Lineage;

/// Whatever these start need have nothing to do with each other.
const SHELLS: [&str; 13] = [
    "sh", "ash", "bash", "dash", "zsh", "fish", "ksh", "csh", "tcsh", "busybox", "xonsh", "xargs",
    "make",
];
const MOST_WRAPPERS: usize = 4;

pub fn lineage(procfs: &Path, stat: &Stat) -> Lineage {
    // A script's process has the script's name.
    let is_shell = |stat: &Stat| SHELLS.contains(&&*stat.name) || stat.name.ends_with(".sh");
    let above_shell = |pid: &u32| Some(process::stat(procfs, *pid).filter(is_shell)?.parent);
    let ancestors = std::iter::successors(Some(stat.parent), above_shell).take(MOST_WRAPPERS);
    Lineage {
        parent: stat.parent,
        launcher: ancestors.last().unwrap_or(stat.parent),
        started: stat.started / rustix::param::clock_ticks_per_second(),
    }
}
