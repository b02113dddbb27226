//! The time that an answer is about.

use crate::model::stored::{LONGEST_SECONDS, SECONDS_KEPT, Selection, Span};
use crate::model::time::Monotonic;
use crate::model::timeline::Grid;

#[derive(Clone, Debug, PartialEq)]
pub struct Period {
    pub seconds: f64,
    /// `None` for now.
    pub end: Option<Monotonic>,
    /// Whether what holds now belongs in the answer, such as a GPU that is still lost.
    pub sees_present: bool,
    pub selection: Selection,
}

impl Period {
    /// Its start and end.
    pub fn bounds(&self, now: Monotonic) -> (Monotonic, Monotonic) {
        let to = self.end.map_or(now, |end| end.min(now));
        (to - self.seconds.min(LONGEST_SECONDS as f64), to)
    }

    pub fn span(&self, now: Monotonic, cut: Option<Monotonic>) -> Span {
        let (from, to) = self.bounds(now);
        Span { from, to, cut, selection: self.selection.clone() }
    }

    /// `latest` is the end and the length of the last sample.
    pub fn grid(&self, now: Monotonic, latest: Option<(Monotonic, f64)>) -> Grid {
        let (from, to) = self.bounds(now);
        let (last, sample) = latest.unwrap_or((now, 1.0));
        let finest = if now - from > SECONDS_KEPT { 60.0 } else { sample.round() };
        Grid::ending_at(to.min(last), to - from, finest)
    }
}
