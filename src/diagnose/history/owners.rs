//! Short numbers for the ranks and the lines that history's entries are about.

use std::collections::BTreeMap;

use super::totals::Owner;
use crate::model::lines::Line;
use crate::model::time::Monotonic;
use crate::model::workload::WorkloadId;

/// For each rank, so that one job cannot crowd out another's. The rest are for lines with no place.
const MOST_PLACES: usize = 240;
/// A place that one sample has hit says nothing, and must not use up a number.
const LEAST_SECONDS: f64 = 0.11;

pub struct Numbered {
    pub index: u32,
    used: Monotonic,
    /// Each with when it was last used.
    lines: Vec<(Line, Monotonic)>,
}

#[derive(Default)]
pub struct Owners {
    known: BTreeMap<Owner, Numbered>,
    last_index: u32,
}

impl Owners {
    pub fn number(&mut self, owner: Owner, now: Monotonic) -> &mut Numbered {
        let numbered = self.known.entry(owner).or_insert_with(|| {
            self.last_index = self.last_index.checked_add(1).unwrap_or(1);
            Numbered { index: self.last_index, used: now, lines: Vec::new() }
        });
        numbered.used = numbered.used.max(now);
        numbered
    }

    pub fn forget_before(&mut self, time: Monotonic) {
        self.known.retain(|_, numbered| numbered.used > time);
    }

    pub fn of(&self, workload: &WorkloadId) -> impl Iterator<Item = (&Owner, &Numbered)> {
        self.known.range((workload.clone(), 0)..=(workload.clone(), u32::MAX))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Owner, &Numbered)> {
        self.known.iter()
    }
}

impl Numbered {
    /// A number that was last used before `expired` is free again.
    pub fn number_line(&mut self, line: &Line, seconds: f64, expired: Monotonic) -> u8 {
        let known = self.lines.iter().position(|(known, _)| known == line);
        let free = || self.lines.iter().position(|(_, used)| *used < expired);
        let at = known.or_else(free).unwrap_or(self.lines.len());
        let is_refused = seconds < LEAST_SECONDS || at >= MOST_PLACES;
        if known.is_none() && line.place.is_some() && is_refused {
            return self.number_line(&Line { place: None, ..*line }, seconds, expired);
        }
        match self.lines.get_mut(at) {
            Some(slot) => *slot = (line.clone(), self.used),
            None => self.lines.push((line.clone(), self.used)),
        }
        at as u8
    }

    pub fn line(&self, number: u8) -> Option<&Line> {
        self.lines.get(usize::from(number)).map(|(line, _)| line)
    }
}
