//! Puts every rank's work on one axis of ages, and lists the stretches that are worth comparing.

use super::members::Member;
use crate::model::part::{Part, RankPart, Slice};
use crate::model::work::Work;

/// A rank that was observed for less of a stretch is not compared in it.
const COVERED: f64 = 0.85;
pub const LEAST_SECONDS: f64 = 7.5;
/// Nodes cut their slices at different times, so a change that all make together is blurred over one.
const LEAST_CELLS: usize = 3;
/// What a stretch is measured against lasts this many times as long as it does, or these seconds.
const REFERENCE: (f64, f64) = (3.0, 60.0);
/// For each so many ranks, fewer of the stretches that have ended are tried.
const RANKS_A_STRIDE: usize = 256;

/// From one knot back to another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stretch {
    pub near: usize,
    pub far: usize,
}

impl Stretch {
    pub fn cells(self) -> impl Iterator<Item = Self> {
        (self.near..self.far).map(|near| Self { near, far: near + 1 })
    }

    /// Its last quarter, and its first.
    pub fn ends(self) -> [Self; 2] {
        let quarter = (self.far - self.near).div_ceil(4);
        [Self { far: self.near + quarter, ..self }, Self { near: self.far - quarter, ..self }]
    }
}

pub struct Line<'a> {
    /// Its node's place among the members.
    pub member: usize,
    pub part: &'a Part,
    pub rank: &'a RankPart,
    /// By knot: its work since then.
    totals: Vec<Work>,
}

pub struct Timeline<'a> {
    /// Ages, rising. The first is the end of the window.
    pub knots: Vec<f64>,
    /// The knot at which the window starts.
    pub start: usize,
    pub lines: Vec<Line<'a>>,
}

impl<'a> Timeline<'a> {
    /// `end` is the age at which the window ends.
    pub fn new(members: &[Member<'a>], end: f64, seconds: f64) -> Self {
        let ranks = members.iter().enumerate().filter(|(_, member)| !member.is_whole());
        let ranks = ranks.flat_map(|(at, it)| it.ranks().map(move |rank| (at, it.lead, rank)));
        let ranks = Vec::from_iter(ranks.filter(|(.., (_, rank))| !rank.slices.is_empty()));
        let finest = ranks.iter().max_by_key(|(.., (_, rank))| rank.slices.len());
        let ages = finest
            .into_iter()
            .flat_map(|(_, lead, (_, rank))| rank.slices.iter().map(move |slice| slice.0 + lead));
        let mut knots = Vec::from_iter(ages.filter(|age| *age > end + 0.5).chain([end]));
        knots.sort_by(f64::total_cmp);
        knots.dedup();
        let start = knots.partition_point(|age| *age <= end + seconds + 1.0).saturating_sub(1);
        let line = |(member, lead, (part, rank)): (usize, f64, (&'a Part, &'a RankPart))| Line {
            member,
            part,
            rank,
            totals: totals(&rank.slices, &Vec::from_iter(knots.iter().map(|age| age - lead))),
        };
        Self { lines: ranks.into_iter().map(line).collect(), knots, start }
    }

    pub fn seconds(&self, stretch: Stretch) -> f64 {
        self.knots[stretch.far] - self.knots[stretch.near]
    }

    pub fn window(&self) -> Stretch {
        Stretch { near: 0, far: self.start }
    }

    pub fn in_window(&self, stretch: Stretch) -> Stretch {
        Stretch { far: stretch.far.min(self.start), ..stretch }
    }

    pub fn work(&self, line: usize, stretch: Stretch) -> Option<Work> {
        let totals = &self.lines[line].totals;
        let work = totals[stretch.far] - totals[stretch.near];
        (work.seconds() >= (self.seconds(stretch) * COVERED).max(1e-3)).then_some(work)
    }

    /// By line.
    pub fn works(&self, stretch: Stretch) -> Vec<Option<Work>> {
        (0..self.lines.len()).map(|line| self.work(line, stretch)).collect()
    }

    /// Each reaches into the window, and may begin before it.
    pub fn stretches(&self) -> impl Iterator<Item = Stretch> {
        let stride = 1 + self.lines.len() / RANKS_A_STRIDE;
        let from = move |near: usize| {
            let fars =
                (near + LEAST_CELLS..self.knots.len()).step_by(if near == 0 { 1 } else { stride });
            fars.map(move |far| Stretch { near, far })
        };
        let all = (0..self.start).step_by(stride).flat_map(from);
        all.filter(|it| self.seconds(self.in_window(*it)) >= LEAST_SECONDS)
    }

    /// The time just before it. For one that the run began with, the time just after.
    pub fn reference(&self, stretch: Stretch) -> Option<Stretch> {
        let far = self.first_beyond(self.knots[stretch.far] + self.around(stretch));
        let before = Stretch { near: stretch.far, far: far.min(self.knots.len() - 1) };
        let reference = if before.near < before.far { before } else { self.after(stretch) };
        Some(reference).filter(|it| self.seconds(*it) >= LEAST_SECONDS)
    }

    /// Empty for one that reaches the end of the window.
    pub fn after(&self, stretch: Stretch) -> Stretch {
        Stretch {
            near: self.first_beyond(self.knots[stretch.near] - self.around(stretch)),
            far: stretch.near,
        }
    }

    fn around(&self, stretch: Stretch) -> f64 {
        (self.seconds(stretch) * REFERENCE.0).max(REFERENCE.1)
    }

    fn first_beyond(&self, age: f64) -> usize {
        self.knots.partition_point(|knot| *knot < age)
    }
}

fn totals(slices: &[Slice], knots: &[f64]) -> Vec<Work> {
    let mut totals = vec![Work::default(); knots.len()];
    for slice in slices {
        let first = knots.partition_point(|age| *age <= slice.1).max(1);
        for at in (first..knots.len()).take_while(|at| knots[at - 1] < slice.0) {
            let share = slice.share_between(knots[at - 1], knots[at]);
            totals[at]
                .0
                .iter_mut()
                .zip(&slice.2)
                .for_each(|(own, sum)| *own += (sum * share) as f32);
        }
    }
    for at in 1..totals.len() {
        let before = totals[at - 1];
        totals[at] += before;
    }
    totals
}
