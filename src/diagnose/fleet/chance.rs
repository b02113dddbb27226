//! Tells an episode from chance, from one part of a long step, and from a difference in timing.
//!
//! A node's wait swings around its mean, and whatever swings by some seconds can put any mean out by
//! as many. That bound holds for a regular cycle and for random data alike.

use super::episode::Episode;
use super::gap::Wait;
use super::timeline::Stretch;
use super::ways::{Comparer, Sample};
use crate::diagnose::series::median;
use crate::model::work::Work;

/// A weaker node or a heavier stage is waited for in every step, and a step can be this long.
const UNEQUAL_SECONDS: f64 = 15.0;
/// A wait that has paused for no longer is still going on.
const LULL_SECONDS: f64 = 6.5;
/// An episode must be this many times what the swings could make. Far more are tried that are over,
/// and two nodes have no third to check them.
const MARGIN: f64 = 2.5;
const IF_OVER: f64 = 1.5;
const IF_A_PAIR: f64 = 1.5;
/// Two nodes whose waits swing by these seconds must be watched for those: a short time hides how
/// far they can swing.
const RESTLESS: (f64, f64) = (0.5, 45.0);

/// One cell of the timeline. All but its length are shares of it.
struct Cell {
    seconds: f64,
    /// What the latest waits, by how much the others wait more, and how two of those differ.
    own: f64,
    size: f64,
    scatter: f64,
}

struct Closer<'a> {
    comparer: &'a Comparer<'a>,
    episode: &'a Episode,
    earlier: Option<Vec<Option<Work>>>,
}

impl Closer<'_> {
    fn cell(&self, stretch: Stretch) -> Option<Cell> {
        let (timeline, latest) = (self.comparer.timeline, self.episode.latest());
        let sample = Sample { works: &timeline.works(stretch), reference: self.earlier.as_deref() };
        let waits = self.comparer.waits(self.episode.way, sample);
        let of = |wait: &Wait| waits.iter().find(|it| it.member == wait.member).map(|it| it.share);
        let gap = self.episode.gap.as_ref();
        let own = gap.map_or(Some(0.0), |gap| of(&gap.latest()))?;
        let theirs =
            median(waits.iter().filter(|it| Some(it.member) != latest).map(|it| it.share))?;
        let scatter = gap.and_then(|gap| Some(of(gap.rest.last()?)? - of(&gap.rest[0])?));
        Some(Cell {
            seconds: timeline.seconds(stretch),
            own,
            size: theirs - own,
            scatter: scatter.unwrap_or(0.0),
        })
    }

    fn cells(&self, stretch: Stretch) -> Vec<Cell> {
        stretch.cells().filter_map(|cell| self.cell(cell)).collect()
    }

    /// One that enters a phase a little late, or leaves it early, waits at one end.
    fn waits_at_an_end(&self) -> bool {
        let mut ends = self.episode.stretch.ends().into_iter().filter_map(|end| self.cell(end));
        self.episode.gap.as_ref().is_some_and(|gap| ends.any(|end| end.own > gap.theirs / 2.0))
    }
}

pub fn stands_out(comparer: &Comparer<'_>, episode: &Episode) -> bool {
    let (timeline, stretch, size) = (comparer.timeline, episode.stretch, episode.size());
    let (seconds, least) = (timeline.seconds(stretch), least_seconds(comparer, episode));
    if seconds < least {
        return false;
    }
    let closer =
        Closer { comparer, episode, earlier: episode.reference.map(|it| timeline.works(it)) };
    let is_pair = episode.gap.is_some() && episode.waits.len() == 2;
    let margin = MARGIN
        * if episode.is_ongoing() { 1.0 } else { IF_OVER }
        * if is_pair { IF_A_PAIR } else { 1.0 };
    let during = closer.cells(stretch);
    let (last_lull, longest_lull) = lulls(&during, size);
    // It ended earlier than this stretch does.
    if last_lull > LULL_SECONDS.max(longest_lull * 1.5) {
        return false;
    }
    // A slow node makes the others' wait swing, but not its own, nor their difference.
    let inside = swing(&during, |cell| if is_pair { cell.own } else { cell.scatter });
    let after = swing(&closer.cells(timeline.after(stretch)), |cell| cell.size);
    let Some(reference) = episode.reference else {
        return size >= margin * inside.max(after).max(swing(&during, |cell| cell.own)) / seconds;
    };
    let (earlier, before) = (closer.cells(reference), timeline.seconds(reference));
    let largest = inside.max(after).max(swing(&earlier, |cell| cell.size));
    let is_restless_pair = is_pair && largest > RESTLESS.0;
    // A reference no longer than the lulls between the waits may be just another of those.
    before >= least.max(longest_lull * 2.5)
        && (!is_restless_pair || seconds.min(before) >= RESTLESS.1)
        && size >= margin * largest * (1.0 / seconds + 1.0 / before)
        && closer.cell(stretch).is_some_and(|whole| whole.size >= size * 0.9)
        && !closer.waits_at_an_end()
}

/// The times with hardly any waiting: the one at its end, and the longest between two waits.
fn lulls(cells: &[Cell], size: f64) -> (f64, f64) {
    let is_lull = |cell: &Cell| cell.size < size / 3.0;
    let seconds = |cells: &[Cell]| cells.iter().map(|cell| cell.seconds).sum::<f64>();
    let (last, earlier) = cells.split_at(cells.iter().take_while(|cell| is_lull(cell)).count());
    let earlier = &earlier[..earlier.iter().rposition(|cell| !is_lull(cell)).unwrap_or(0)];
    let lulls =
        earlier.chunk_by(|a, b| is_lull(a) == is_lull(b)).filter(|cells| is_lull(&cells[0]));
    (seconds(last), lulls.map(seconds).fold(0.0, f64::max))
}

fn least_seconds(comparer: &Comparer<'_>, episode: &Episode) -> f64 {
    let members = &comparer.run.members;
    let steps = members.iter().flat_map(|it| it.outlines()).filter_map(|it| it.step_seconds);
    let hardware = |wait: &Wait| members[wait.member].hardware();
    let is_unequal = episode.gap.as_ref().is_some_and(|gap| {
        comparer.is_pipeline || gap.rest.iter().any(|it| hardware(it) != hardware(&gap.latest()))
    });
    (median(steps).unwrap_or(0.0) * 2.0).max(if is_unequal { UNEQUAL_SECONDS } else { 0.0 })
}

/// In seconds: how far the running sum of a share strays around its mean.
fn swing(cells: &[Cell], share: impl Fn(&Cell) -> f64) -> f64 {
    let seconds: f64 = cells.iter().map(|cell| cell.seconds).sum();
    let mean = cells.iter().map(|cell| share(cell) * cell.seconds).sum::<f64>() / seconds.max(1e-3);
    let (mut sum, mut lowest, mut highest) = (0.0_f64, 0.0_f64, 0.0_f64);
    for cell in cells {
        sum += (share(cell) - mean) * cell.seconds;
        (lowest, highest) = (lowest.min(sum), highest.max(sum));
    }
    highest - lowest
}
