//! What `steadyd runs` prints.

use super::{BOLD, DIM, PLAIN, Page, RED, Style};
use crate::model::cause::Cause;
use crate::model::runs::{RunList, RunRow};
use crate::model::text::{count, duration, percent, shorten, three_digits};
use crate::render::times;

/// A cause with less of a run's GPU time than this is not named.
const NOTABLE: f64 = 0.03;

/// The latest comes last, nearest to the prompt.
pub fn list(all: &RunList, since: f64, style: Style) -> String {
    let mut page = Page::new(style);
    if all.runs.is_empty() {
        let text = format!(
            "No run is known in that window of {}. A run is listed once it uses a GPU, or reports with STEADYD_WATCH=1.",
            duration(since)
        );
        page.paragraph(0, PLAIN, &text);
        return page.text;
    }
    let started = format!("STARTED, {}", times::zone(all.time));
    let titles = [
        "ID",
        "NAME",
        "USER",
        &started,
        "LENGTH",
        "GPUS",
        "BUSY",
        "MOST LOST TO",
        "STEPS/S",
        "ENDED BY",
        "IN",
    ];
    let mut rows = vec![(BOLD, titles.map(str::to_owned).into())];
    for run in all.runs.iter().rev() {
        let has_died = run.ended_by.is_some_and(|by| by.is_death());
        rows.push((if has_died { RED } else { PLAIN }, cells(run)));
    }
    page.table(&rows);
    let earlier = all.total.saturating_sub(all.runs.len());
    if earlier > 0 {
        page.line(
            DIM,
            &format!("and {}, which --limit or --json shows", count(earlier, "earlier run")),
        );
    }
    page.text
}

fn cells(run: &RunRow) -> Vec<String> {
    let share = |seconds: f64| (run.held_seconds > 0.0).then(|| seconds / run.held_seconds);
    let cost = |(cause, idle): (&Cause, &f64)| {
        (*cause, idle + run.peer_seconds.get(cause).unwrap_or(&0.0))
    };
    let worst = run.idle.iter().map(cost).max_by(|a, b| a.1.total_cmp(&b.1)).and_then(
        |(cause, seconds)| {
            share(seconds).filter(|it| *it >= NOTABLE).map(|it| format!("{cause} {}", percent(it)))
        },
    );
    let cells = [
        Some(run.id.clone()),
        run.name.as_deref().map(|name| shorten(name, 32)),
        run.user.as_deref().map(|user| shorten(user, 16)),
        Some(times::minute(run.start)),
        Some(duration(run.seconds)),
        Some(match (run.gpus.len(), run.unused_gpus.len()) {
            (used, 0) => used.to_string(),
            (used, unused) => format!("{used} of {}", used + unused),
        }),
        share(run.busy_seconds).map(percent),
        worst,
        run.steps_per_second.map(three_digits),
        Some(run.ended_by.map_or("running", |by| by.name()).into()),
        Some(shorten(&run.title, 40)),
    ];
    cells.map(|cell| cell.unwrap_or("-".into())).into()
}
