//! What the store has of a span: its figures, its incidents, its events and its runs.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{OptionalExtension, params};

use super::calendar::{OPEN, is_same_boot, minute_of, time_in_boot};
use super::error::Stored;
use super::reader::Reader;
use super::{format, runs};
use crate::model::figures::{Figure, OTHER_WORKLOADS, Sheet};
use crate::model::kept::{EndedBy, IncidentRecord, KeptEvent};
use crate::model::stored::{AFTERMATH_SECONDS, GAP_SECONDS, Past, Span};
use crate::model::time::Monotonic;
use crate::model::timeline::{Grid, Steps};

// What an answer lists. The rest is counted, and stays in every sum.
const MOST_WORKLOADS: usize = 100;
const MOST_RANKS: usize = 32;
const MOST_INCIDENTS: usize = 500;
const MOST_EVENTS_OF_A_KIND: usize = 200;
const MOST_DEATHS: usize = 20;
const MOST_RUNS: usize = 8;
const MOST_GAPS: usize = 500;

/// A second or a minute, on the asker's clock.
pub(super) struct Piece {
    end: Monotonic,
    pub sheet: Sheet,
    /// It is a minute that lies partly outside the span.
    is_partial: bool,
}

impl Piece {
    /// How much of it lies in the span.
    pub fn share_in(&self, span: &Span) -> f64 {
        let inside = self.end.min(span.to) - (self.end - self.sheet.seconds).max(span.from);
        if self.is_partial { (inside / self.sheet.seconds.max(1e-3)).clamp(0.0, 1.0) } else { 1.0 }
    }
}

/// A span as keys. Of what ends at `cut` or later the asker has its own.
struct Keys {
    from: i64,
    to: i64,
    cut: i64,
}

impl Reader {
    fn keys(&self, span: &Span) -> Keys {
        let present = self.calendar.latest().filter(|_| self.calendar.has_present);
        let cut = span.cut.filter(|cut| *cut < Monotonic::NEVER).zip(present);
        Keys {
            from: self.calendar.key(span.from),
            to: self.calendar.key(span.to),
            cut: cut.map_or(OPEN, |(cut, boot)| boot.key(cut)),
        }
    }

    pub(super) fn past(&self, span: &Span, with_figures: bool) -> Stored<Past> {
        let mut past = Past::default();
        if with_figures {
            self.sum_figures(span, &mut past)?;
        }
        let listed = past.sheet.workloads.keys().chain(&span.selection.workload);

        for id in Vec::from_iter(listed.cloned()) {
            past.workloads.extend(self.seen_workload(&id)?.map(|seen| (id, seen)));
        }
        self.add_incidents(span, &mut past)?;
        self.add_events(span, &mut past)?;
        self.add_runs(span, &mut past)?;
        Ok(past)
    }

    pub(super) fn steps(&self, span: &Span, grid: Grid) -> Stored<Steps> {
        let (mut steps, is_node) = (Steps::new(grid), span.selection.workload.is_none());
        let span = Span { from: grid.start(), to: grid.end, ..span.clone() };
        self.each_piece(&span, grid.step < 60.0, |Piece { end, sheet, .. }| {
            let of_ranks = sheet.workloads.values().flat_map(|ranks| ranks.amounts());
            let of_ranks = of_ranks.filter(|it| !(is_node && matches!(it.1, Figure::Stall(_))));
            steps.add(end, sheet.seconds, sheet.node.amounts.iter().chain(of_ranks).copied());
        })?;
        Ok(steps)
    }

    fn sum_figures(&self, span: &Span, past: &mut Past) -> Stored<()> {
        let mut ids = BTreeSet::new();
        past.damaged_rows +=
            self.each_piece(span, false, |Piece { end, mut sheet, is_partial }| {
                let (start, stop) = ((end - sheet.seconds).max(span.from), end.min(span.to));
                let is_crowded = past.covered.len() > MOST_GAPS;
                match past.covered.last_mut() {
                    Some(last) if is_crowded || start - last.1 <= GAP_SECONDS => last.1 = stop,
                    _ => past.covered.push((start, stop)),
                }
                if is_partial && sheet.is_quiet() && span.selection.workload.is_none() {
                    sheet.scale(((stop - start) / sheet.seconds.max(1e-3)).clamp(0.0, 1.0));
                } else if is_partial {
                    past.is_rounded |= !sheet.is_quiet();
                    if stop - start < 1.0 {
                        return;
                    }
                }
                past.sheet.merge(&sheet);
                for id in sheet.workloads.keys() {
                    ids.insert(id.clone());
                    let ranks =
                        past.sheet.workloads.get_mut(id).filter(|it| it.0.len() > MOST_RANKS * 8);
                    ranks.into_iter().for_each(|ranks| ranks.condense(MOST_RANKS * 4));
                }
                if past.sheet.workloads.len() > MOST_WORKLOADS * 8 + sheet.workloads.len() {
                    past.sheet.condense(MOST_WORKLOADS * 4, |id| sheet.workloads.contains_key(id));
                }
            })?;
        past.sheet.condense(MOST_WORKLOADS, |_| false);
        past.sheet.workloads.values_mut().for_each(|ranks| ranks.condense(MOST_RANKS));
        let listed = past.sheet.workloads.keys().filter(|id| ***id != *OTHER_WORKLOADS);
        past.unlisted_workloads = ids.len().saturating_sub(listed.count());
        Ok(())
    }

    /// In order: whole minutes, and seconds where those are wanted or needed and still there.
    /// Gives the number of damaged rows.
    pub(super) fn each_piece(
        &self,
        span: &Span,
        wants_seconds: bool,
        mut visit: impl FnMut(Piece),
    ) -> Stored<usize> {
        let (Keys { from, to, cut }, mut damaged) = (self.keys(span), 0);
        let mut minutes = self.db.prepare(
            "SELECT first, last, figures FROM minutes
             WHERE first > ?1 - 61000 AND first < ?2 AND last > ?1 ORDER BY first",
        )?;
        let mut seconds = self.db.prepare(
            "SELECT first, last, figures FROM seconds WHERE first >= ? AND first < ? ORDER BY first",
        )?;
        let mut pieces = |row: &rusqlite::Row<'_>| {
            let (first, figures): (i64, _) = (row.get(0)?, row.get_ref(2)?);
            let sheets = figures.as_blob().ok().and_then(|it| format::decode(it, &span.selection));
            damaged += usize::from(sheets.is_none());
            let piece = move |(end, sheet): (f64, Sheet)| {
                let end = self.calendar.convert(first, time_in_boot(first) + end);
                Piece { end, sheet, is_partial: false }
            };
            Stored::Ok(Vec::from_iter(sheets.into_iter().flatten().map(piece)))
        };
        let mut rows = minutes.query([from, to.min(cut)])?;
        while let Some(row) = rows.next()? {
            let (first, last): (i64, i64) = (row.get(0)?, row.get(1)?);
            let Some(minute) = pieces(row)?.pop() else { continue };
            let is_partial = first < from || last > to;
            let mut finer = Vec::new();
            if (wants_seconds || is_partial) && is_same_boot(first, last) {
                // A row that has only just begun has the key of its minute's last sample.
                let mut rows = seconds.query([first, (last + 1).min(minute_of(first) + 60_000)])?;
                while let Some(row) = rows.next()? {
                    finer.extend(pieces(row)?);
                }
            }
            let length: f64 = finer.iter().map(|second| second.sheet.seconds).sum();
            if !finer.is_empty() && length > minute.sheet.seconds - 0.5 {
                let is_inside = |it: &Piece| it.end > span.from && it.end <= span.to + 1e-3;
                finer.into_iter().filter(is_inside).for_each(&mut visit);
            } else {
                visit(Piece { is_partial, ..minute });
            }
        }
        Ok(damaged)
    }

    fn add_incidents(&self, span: &Span, past: &mut Past) -> Stored<()> {
        let Keys { from, to, cut } = self.keys(span);
        let mut select = self.db.prepare(
            "SELECT id, seconds, pid FROM incidents INDEXED BY incidents_by_last
             WHERE last >= ?1 AND last < ?3 AND first <= ?2 AND (?4 IS NULL OR workload = ?4)",
        )?;
        let only = span.selection.workload.as_deref();
        let all = select.query_map(params![from, to, cut, only], |row| row.try_into())?;
        let mut all: Vec<(i64, f64, u32)> = all.collect::<Result<_, _>>()?;
        all.retain(|(_, _, pid)| span.selection.has(only, *pid));
        all.sort_by(|a, b| b.1.total_cmp(&a.1));
        past.unlisted_incidents = all.len().saturating_sub(MOST_INCIDENTS);
        let mut select = self.db.prepare(
            "SELECT first, incidents.last, gpu_idle, record
             FROM incidents JOIN incident_details USING (id) WHERE id = ?",
        )?;
        for (id, seconds, _) in all.into_iter().take(MOST_INCIDENTS) {
            let found: Option<(i64, i64, f64, String)> =
                select.query_one([id], |row| row.try_into()).optional()?;
            let incident = found.and_then(|(first, last, gpu_idle, record)| {
                let [start, end] = [first, last].map(|key| self.calendar.time(key));
                let (seconds, gpu_idle) = (format::figure(seconds)?, format::figure(gpu_idle)?);
                Some(IncidentRecord { start, end, seconds, gpu_idle, ..format::parse(&record)? })
            });
            past.damaged_rows += usize::from(incident.is_none());
            past.incidents.extend(incident);
        }
        Ok(())
    }

    fn add_events(&self, span: &Span, past: &mut Past) -> Stored<()> {
        let Keys { from, to, cut } = self.keys(span);
        let aftermath = self.calendar.key(span.to + AFTERMATH_SECONDS);
        let mut select = self.db.prepare(
            "SELECT first, last, kind, is_minor, record FROM events INDEXED BY events_by_last
             WHERE last >= ?1 AND (last < ?3 OR ?3 = ?5) AND first <= ?2
                 AND (?4 IS NULL OR workload IS NULL OR workload = ?4)
             ORDER BY last DESC",
        )?;
        let only = span.selection.workload.as_deref();
        let mut rows = select.query(params![from, aftermath, cut, only, OPEN])?;
        let last_write = Some(self.calendar.time(self.calendar.last_write));
        let mut counts = BTreeMap::<String, usize>::new();
        while let Some(row) = rows.next()? {
            let (first, last, kind, is_minor): (i64, i64, String, bool) =
                (row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?);
            // A mere warning is wanted only if it stood at the end.
            if is_minor && (first > to + 5000 || last < to - 5000) {
                continue;
            }
            let count = counts.entry(format!("{kind} {is_minor}")).or_default();
            *count += 1;
            if *count > MOST_EVENTS_OF_A_KIND {
                past.unlisted_events += usize::from(!is_minor);
                continue;
            }
            let Some(event) = format::parse::<KeptEvent>(&row.get::<_, String>(4)?) else {
                past.damaged_rows += 1;
                continue;
            };
            let until = match last {
                OPEN => last_write.filter(|_| self.end_of_open_runs.is_some()),
                last => Some(self.calendar.time(last)),
            };
            past.events.push(KeptEvent { at: self.calendar.time(first), until, ..event });
        }
        Ok(())
    }

    fn add_runs(&self, span: &Span, past: &mut Past) -> Stored<()> {
        let Keys { from, to, cut } = self.keys(span);
        let having = |condition: &str| {
            let select = format!(
                "SELECT id FROM runs INDEXED BY runs_by_last
                 WHERE last >= ?1 AND last < ?3 AND first <= ?2 AND (?4 IS NULL OR workload = ?4)
                     AND {condition}"
            );
            runs::ids(&self.db, &select, params![from, to, cut, span.selection.workload.as_deref()])
        };
        let deaths = EndedBy::ALL.iter().filter(|by| by.is_death()).map(|by| format!("'{by}'"));
        let deaths = Vec::from_iter(deaths).join(", ");
        let open = self.end_of_open_runs.as_ref().map_or(EndedBy::Unknown, |end| end.by());
        let dead = having(&format!(
            "last <= ?2 AND ifnull(ended_by, '{open}') IN ({deaths}) ORDER BY last DESC"
        ))?;
        past.unlisted_deaths = dead.len().saturating_sub(MOST_DEATHS);
        for id in dead.into_iter().take(MOST_DEATHS) {
            past.deaths.extend(self.run(id, false)?.map(|run| run.record.head));
        }
        let latest = having(&format!("last <= ?2 ORDER BY last DESC LIMIT {MOST_RUNS}"))?;
        let imbalanced = having(&format!("is_imbalanced ORDER BY last DESC LIMIT {MOST_RUNS}"))?;
        for id in BTreeSet::from_iter(latest.into_iter().chain(imbalanced)) {
            past.runs.extend(self.run(id, false)?.map(|run| run.record));
        }
        Ok(())
    }
}
