//! The minutes and the seconds that the store does not have yet.

use crate::diagnose::history::History;
use crate::diagnose::history::seconds::{Second, SecondLog};
use crate::diagnose::history::sheets::Sheets;
use crate::model::answer::HISTORY_SECONDS;
use crate::model::figures::Figure;
use crate::model::stored::{Selection, Stretch};
use crate::model::time::Monotonic;

/// Advice names no more lines of code than these.
pub const STORED_PLACES: usize = 8;
const MINUTE: f64 = 60.0;
/// Seconds are stored this many to a row, so that a write touches little.
const ROW_SECONDS: f64 = 5.0;
/// A batch has to fit the worker's pipe. After a long outage, the older seconds beyond this many
/// figures are stored only as minutes, and the older minutes beyond as many are not stored.
const MOST_FIGURES: usize = 100_000;

/// Whether anything has had a GPU or waited since then.
pub fn has_work(log: &SecondLog, since: Monotonic) -> bool {
    let mut entries = log.ending(since, Monotonic::NEVER).flat_map(|second| &second.entries);
    entries.any(|entry| entry.owner != 0 || entry.figure == Figure::Untraced)
}

/// Minutes, and then rows of seconds.
pub fn changed_since(
    history: &History,
    sheets: &Sheets<'_>,
    saved: Monotonic,
    now: Monotonic,
) -> (Vec<Stretch>, Vec<Stretch>) {
    let (log, all) = (&history.seconds, Selection::default());
    let (mut minutes, mut rows, mut figures, mut summed) = (Vec::new(), Vec::new(), 0, 0);
    // An earlier daemon may have stored a part of the first minute.
    let started = history.started.unwrap_or(now);
    // Memory has lost the beginning of its oldest minute, and a part must not replace the whole.
    let whole_since = now - HISTORY_SECONDS;
    // A second that is not full yet can move on to the next row.
    let is_changed = |start: Monotonic, length: f64| {
        log.ending(start, start + length + 1.0).any(|second| second.changed > saved)
    };
    for start in starts(log, MINUTE, Monotonic::LONG_AGO, now) {
        if !is_changed(start, MINUTE) || start.max(started) < whole_since {
            continue;
        }
        let seconds = log.ending(start, start + MINUTE);
        let end = seconds.clone().next_back().map_or(start, |last| last.end);
        let mut sheet = sheets.sum(seconds.clone(), &all);
        sheet.tallies().for_each(|tally| tally.lines.keep_places(STORED_PLACES));
        summed += sheet.tallies().map(|tally| tally.amounts.len()).sum::<usize>();
        if summed > MOST_FIGURES && !minutes.is_empty() {
            break;
        }
        figures += seconds.map(|second| second.entries.len()).sum::<usize>();
        // The latest minute may yet see work, and is then wanted whole.
        let needs_seconds = minutes.is_empty() || (!sheet.is_quiet() && figures <= MOST_FIGURES);
        minutes.push(Stretch { start: start.max(started), sheets: vec![(end, sheet)] });
        if !needs_seconds {
            continue;
        }
        let own = |second: &Second| (second.end, sheets.sum(std::iter::once(second), &all));
        for row in starts(log, ROW_SECONDS, start, start + MINUTE) {
            if is_changed(row, ROW_SECONDS) {
                let sheets = log.ending(row, row + ROW_SECONDS).map(own).collect();
                rows.push(Stretch { start: row.max(started), sheets });
            }
        }
    }
    (minutes, rows)
}

/// Of the stretches of this length in which a sample ended, the latest first.
fn starts(log: &SecondLog, length: f64, after: Monotonic, by: Monotonic) -> Vec<Monotonic> {
    let start = |second: &Second| Monotonic(((second.end.0 / length).ceil() - 1.0) * length);
    let mut all = Vec::from_iter(log.ending(after, by).rev().map(start));
    all.dedup();
    all
}
