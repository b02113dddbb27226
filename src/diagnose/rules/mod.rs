//! The rules. Each is a function of a read-only view that adds findings, with evidence and a fix.

mod allocator;
mod gpu_use;
mod hang;
pub mod hang_culprit;
mod loader_memory;
mod lost_time;
mod memory;
pub mod node;
mod placement;
mod progress;
mod settings;
pub mod sources;
pub mod stragglers;
pub mod streaks;
pub mod view;

use self::streaks::Streaks;
use self::view::View;
use crate::model::finding::{self, Finding};
use crate::model::report::Hang;

/// Worst first. Among equals, the order below is kept.
pub fn find(view: &View<'_>, streaks: &mut Streaks) -> (Vec<Finding>, Vec<Hang>) {
    let (snapshot, mut found) = (view.snapshot, Vec::new());
    streaks.advance(snapshot.at.monotonic);
    found.extend(node::find(snapshot, view.rules, view.patience(), streaks));
    sources::find(snapshot, &mut found);
    let mut hangs = progress::find(view, streaks, &mut found);
    hangs.retain(|hang| !view.rules.muted.iter().any(|kind| hang.finding.is(*kind)));
    lost_time::find(view, &hangs, &mut found);
    loader_memory::find(view, &mut found);
    gpu_use::find(view, &hangs, streaks, &mut found);
    placement::find(view, &mut found);
    allocator::find(view, &mut found);
    memory::find(snapshot, view.swap_in_rate, &mut found);
    settings::find(view, &mut found);
    found.extend(settings::maintenance(snapshot));
    finding::arrange(&mut found, &view.rules.muted);
    (found, hangs)
}
