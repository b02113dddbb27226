//! Whether a few nodes wait far less than the rest. `alerts/recording.yml` has the same thresholds.

use crate::diagnose::series::median;

/// A node that is 15% slower keeps the others waiting 13% of the time, and a spin hides some of that.
pub const LEAST_GAP: f64 = 0.08;
/// In a phase that all enter together, no node's activity falls by less than this part of the others'.
const OWN_PART: f64 = 1.0 / 3.0;

/// How much one node waits: as much as its rank that waits least.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    pub member: usize,
    pub line: usize,
    pub share: f64,
}

#[derive(Clone, Debug)]
pub struct Gap {
    /// The least first. Neither is empty.
    pub late: Vec<Wait>,
    pub rest: Vec<Wait>,
    /// What the rest usually wait.
    pub theirs: f64,
}

impl Gap {
    /// `waits` are in order, the least first.
    pub fn among(waits: &[Wait]) -> Option<Self> {
        let theirs = waits.get(1..).filter(|rest| !rest.is_empty())?[(waits.len() - 2) / 2].share;
        let is_late = |it: &&Wait| theirs - it.share >= LEAST_GAP && it.share <= theirs * OWN_PART;
        let (late, rest) = waits.split_at(waits.iter().take_while(is_late).count());
        let stands_apart = rest.first()?.share - late.last()?.share >= LEAST_GAP / 2.0;
        (theirs >= LEAST_GAP && stands_apart && late.len() <= rest.len()).then(|| Self {
            late: late.into(),
            rest: rest.into(),
            theirs,
        })
    }

    pub fn latest(&self) -> Wait {
        self.late[0]
    }

    pub fn size(&self) -> f64 {
        self.theirs - self.latest().share.max(0.0)
    }

    /// Those who wait for one node wait alike. The stages of a pipeline do not.
    pub fn do_the_rest_wait_alike(&self) -> bool {
        self.spread() <= self.size() / 2.0
    }

    /// Of the rest, without the odd tenth at each end.
    pub fn spread(&self) -> f64 {
        let odd = self.rest.len() / 10;
        self.rest[self.rest.len() - 1 - odd].share - self.rest[odd].share
    }

    /// The latest's figure, and the usual one among the rest.
    pub fn compare(&self, figure: impl Fn(&Wait) -> Option<f64>) -> Option<(f64, f64)> {
        let theirs = median(self.rest.iter().filter_map(&figure));
        figure(&self.latest()).zip(theirs)
    }

    /// By how much the latest's is larger.
    pub fn excess(&self, figure: impl Fn(&Wait) -> Option<f64>) -> f64 {
        self.compare(figure).map_or(0.0, |(own, theirs)| own - theirs)
    }
}
