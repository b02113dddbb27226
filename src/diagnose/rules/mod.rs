//! The rules. Each is a pure function that adds findings, with evidence and a fix.

pub mod allocator;
pub mod gpu_health;
pub mod gpu_use;
pub mod lost_time;
pub mod memory;
pub mod placement;
pub mod progress;
pub mod settings;
pub mod sources;
pub mod streaks;

use crate::diagnose::account::Accounts;
use crate::diagnose::history::seconds::Summary;
use crate::model::snapshot::Snapshot;
use crate::model::text::list;
use crate::model::training::RankReport;

/// What the rules about time may look at.
pub struct View<'a> {
    pub snapshot: &'a Snapshot,
    pub accounts: &'a Accounts,
    pub ranks: &'a [RankReport],
    pub last_minute: &'a Summary,
    pub last_five_minutes: &'a Summary,
}

/// "GPU 0", "GPUs 0 and 1".
fn name_gpus(indices: impl Iterator<Item = u32>) -> String {
    let indices: Vec<_> = indices.map(|index| index.to_string()).collect();
    format!("GPU{} {}", if indices.len() == 1 { "" } else { "s" }, list(&indices, "and"))
}

/// The first letter made a capital, unless the text starts with a name such as `train.service`.
pub fn sentence(text: &str) -> String {
    let is_name = text.split(' ').next().is_some_and(|word| word.contains('.'));
    let mut chars = text.chars();
    chars
        .next()
        .filter(|_| !is_name)
        .map_or(text.into(), |first| first.to_uppercase().chain(chars).collect())
}
