//! The first rank saves and evaluates for all, and the others then wait for it by design.

use super::episode::Episode;
use super::gap::Gap;
use super::timeline::Stretch;
use super::together::STANDSTILL;
use super::ways::{Comparer, Sample};
use crate::model::cause::Cause;
use crate::model::part::RankPart;

const STILL: f64 = 0.8;
/// Longer than a wait within one step.
const PHASE_SECONDS: std::ops::Range<f64> = 12.0..900.0;

/// Only a reporter sees a save for what it is.
fn may_be_saving(rank: &RankPart, cause: Cause) -> bool {
    matches!(cause, Cause::DiskIo | Cause::NetworkStorage | Cause::Unexplained) && !rank.is_sampled
}

/// What it did while the others got nothing done, if that is most of their wait. It ends a sentence.
pub fn phase(
    comparer: &Comparer<'_>,
    episode: &Episode,
    gap: &Gap,
    cause: Cause,
) -> Option<&'static str> {
    let (timeline, at) = (comparer.timeline, gap.latest().line);
    let (rank, inside) = (timeline.lines[at].rank, timeline.in_window(episode.stretch));
    rank.name.gpu.filter(|_| rank.name.rank.unwrap_or(0) == 0)?;
    let earlier = episode.reference.map(|it| timeline.works(it));
    let cell = |cell: Stretch| {
        let waits = comparer.waits(
            episode.way,
            Sample { works: &timeline.works(cell), reference: earlier.as_deref() },
        );
        let do_all_wait = waits.get(1).is_some_and(|wait| wait.share >= STANDSTILL);
        let is_still = timeline.work(at, cell).map(|work| work.own_idle() >= STILL);
        (is_still.filter(|_| do_all_wait), timeline.seconds(cell))
    };
    let cells = Vec::from_iter(inside.cells().map(cell));
    let is_most = |is_still: bool| {
        let spells = cells.chunk_by(|a, b| a.0 == b.0).filter(|spell| spell[0].0 == Some(is_still));
        let lengths = spells.map(|spell| spell.iter().map(|cell| cell.1).sum::<f64>());
        lengths.filter(|it| PHASE_SECONDS.contains(it)).sum::<f64>()
            >= gap.size() * timeline.seconds(inside) / 2.0
    };
    // One that may be any rank, and stands still at this moment, is more likely stuck.
    let is_stuck = rank.name.rank.is_none() && inside.near == 0 && cells[0].0 == Some(true);
    if may_be_saving(rank, cause) && !is_stuck && is_most(true) {
        return Some("stood still, as it would to save a checkpoint");
    }
    (cause == Cause::Unexplained && is_most(false))
        .then_some("worked alone, as it would to evaluate")
}

/// A sentence with a space before it, for pauses that were too short to tell.
pub fn hint(rank: &RankPart, cause: Cause, idles: bool) -> &'static str {
    match rank.name.rank == Some(0) && idles && may_be_saving(rank, cause) {
        true => " As the first rank, it may only be saving checkpoints.",
        false => "",
    }
}
