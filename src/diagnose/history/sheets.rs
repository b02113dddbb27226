//! Seconds of history as sheets, which name their owners and so can leave the daemon.

use std::collections::BTreeMap;

use super::owners::Numbered;
use super::seconds::{Second, SecondLog};
use super::totals::Owner;
use crate::model::figures::{Figure, Sheet};
use crate::model::stored::Selection;

pub struct Sheets<'a>(BTreeMap<u32, (&'a Owner, &'a Numbered)>);

impl<'a> Sheets<'a> {
    pub fn new(log: &'a SecondLog) -> Self {
        Self(log.owners.iter().map(|each| (each.1.index, each)).collect())
    }

    pub fn sum<'s>(&self, seconds: impl Iterator<Item = &'s Second>, only: &Selection) -> Sheet {
        let mut sheet = Sheet::default();
        for second in seconds {
            let is_watched = second.is_watched();
            sheet.seconds += second.span;
            sheet.unwatched += if is_watched { 0.0 } else { second.span };
            for entries in second.entries.chunk_by(|a, b| a.owner == b.owner) {
                let (tally, numbered) = match self.0.get(&entries[0].owner) {
                    None if entries[0].owner == 0 && only.has(None, 0) => (&mut sheet.node, None),
                    Some(((id, pid), numbered)) if only.has(Some(id), *pid) => {
                        (sheet.workloads.entry(id.clone()).or_default().of(*pid), Some(numbered))
                    }
                    _ => continue,
                };
                for (gpu, figure, amount) in entries.iter().map(|entry| entry.amount()) {
                    if let Figure::Line(number) = figure {
                        let line = numbered.and_then(|numbered| numbered.line(number));
                        line.into_iter().for_each(|line| tally.lines.add(line, amount));
                        continue;
                    }
                    tally.add((gpu, figure, amount));
                    if let (Figure::Stall(cause), false) = (figure, is_watched) {
                        tally.add((gpu, Figure::UnwatchedStall(cause), amount));
                    }
                }
            }
        }
        sheet
    }
}
