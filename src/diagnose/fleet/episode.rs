//! A time in which the nodes waited, and how it ranks among the others.

use std::collections::BTreeMap;

use super::gap::{Gap, Wait};
use super::timeline::Stretch;
use super::ways::{Comparer, Way};

/// A wait that is over is worth a word if it lasted this long, and this part of the window.
const WORTH_A_WORD: (f64, f64) = (20.0, 0.05);
/// One that lasts this long is no chance, and no difference in how the nodes start.
pub const LASTING_SECONDS: f64 = 60.0;
/// A brief wait is set against the others in this many times its length around it.
const CONTEXT: f64 = 10.0;

#[derive(Clone)]
pub struct Episode {
    pub way: Way,
    pub stretch: Stretch,
    pub reference: Option<Stretch>,
    /// The least first.
    pub waits: Vec<Wait>,
    /// `None` when all wait.
    pub gap: Option<Gap>,
    /// It grows with the seconds lost, and falls when a time without waiting is taken in.
    pub weight: f64,
}

impl Episode {
    pub fn is_ongoing(&self) -> bool {
        self.stretch.near == 0
    }

    pub fn latest(&self) -> Option<usize> {
        self.gap.as_ref().map(|gap| gap.latest().member)
    }

    pub fn size(&self) -> f64 {
        self.gap.as_ref().map_or(self.waits[0].share, Gap::size)
    }
}

pub fn is_worth_a_word(comparer: &Comparer<'_>, episode: &Episode) -> bool {
    let timeline = comparer.timeline;
    let seconds = timeline.seconds(timeline.in_window(episode.stretch));
    let before =
        timeline.seconds(Stretch { near: episode.stretch.far, far: timeline.knots.len() - 1 });
    let is_the_start = before == 0.0 || (episode.reference.is_none() && before < WORTH_A_WORD.0);
    let least = if is_the_start { LASTING_SECONDS } else { WORTH_A_WORD.0 };
    episode.is_ongoing()
        || seconds >= least.max(timeline.seconds(timeline.window()) * WORTH_A_WORD.1)
}

/// Whether other nodes were waited for about as much, as when the length of the data varies.
pub fn has_rivals(comparer: &Comparer<'_>, slow: &Episode, others: &[Episode]) -> bool {
    let (timeline, knots) = (comparer.timeline, &comparer.timeline.knots);
    let seconds = timeline.seconds(slow.stretch);
    let margin = if seconds < LASTING_SECONDS { seconds * CONTEXT } else { 0.0 };
    let (near, far) = (knots[slow.stretch.near] - margin, knots[slow.stretch.far] + margin);
    let is_late_too =
        |member: usize| slow.gap.iter().flat_map(|gap| &gap.late).any(|it| it.member == member);
    let mut rivals = BTreeMap::<usize, f64>::new();
    for other in others {
        let Some(member) = other.latest().filter(|member| !is_late_too(*member)) else { continue };
        let (stretch, weight) = (timeline.in_window(other.stretch), other.weight);
        let shared = knots[stretch.far].min(far) - knots[stretch.near].max(near);
        let most = rivals.entry(member).or_default();
        *most = most.max(weight * shared / timeline.seconds(stretch));
    }
    // One other node that was slow earlier does not make a cycle.
    let has_lasted = slow.is_ongoing() && seconds >= LASTING_SECONDS / 2.0 && slow.waits.len() > 2;
    rivals.values().sum::<f64>() >= slow.weight / 2.0
        && !(has_lasted && rivals.values().filter(|weight| **weight > 0.0).count() == 1)
}
