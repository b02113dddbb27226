//! Places an answer in the past: its window, its gaps, its deaths and what had to be left out.

use super::material::Material;
use super::period::Period;
use crate::advice::endings;
use crate::model::answer::LookBack;
use crate::model::stored::{Extent, Past};
use crate::model::text::{count, duration};
use crate::model::time::{Moment, Monotonic};

/// Less than this is the time that a restart takes, or the wait for the next sample.
const LEAST_GAP_SECONDS: f64 = 5.0;
const RECENT_SECONDS: f64 = 86_400.0;

pub fn look_back(
    material: &Material<'_>,
    period: &Period,
    now: Moment,
    past: Option<&Past>,
    extent: Extent,
) -> LookBack {
    let (covered, to) = (&material.covered, material.to);
    let earliest = extent.figures_since.or(covered.first().map(|first| first.0));
    // A daemon that answers about the present is watching it.
    let is_watching = period.end.is_none() && material.remembered_from <= to;
    let earliest = earliest.filter(|it| *it < to).or(is_watching.then_some(to));
    let start = earliest.map_or(material.from, |it| it.max(material.from));
    let ends = std::iter::once(start).chain(covered.iter().map(|range| range.1));
    let starts = covered.iter().map(|range| range.0).chain((!is_watching).then_some(to));
    let gaps = ends.zip(starts).filter(|(end, next)| *next - *end >= LEAST_GAP_SECONDS);

    let nothing = Past::default();
    let past = past.unwrap_or(&nothing);
    let rounded = past.is_rounded.then(|| {
        "Only whole minutes are kept of that time, so the window's ends are rounded.".to_owned()
    });
    let damaged = (past.damaged_rows > 0).then(|| {
        format!(
            "{} of the store could not be read, and is left out.",
            count(past.damaged_rows, "row")
        )
    });
    let is_about_now = period.end.is_none() && period.selection.workload.is_none();
    let earlier = earlier_trouble(extent, start, now.monotonic).filter(|_| is_about_now);
    LookBack {
        start: now.wall_at(start),
        end: now.wall_at(to),
        is_past: to < now.monotonic,
        gaps: gaps.map(|(from, to)| (now.wall_at(from), now.wall_at(to))).collect(),
        endings: material.deaths.iter().filter_map(|run| endings::describe(run, now)).collect(),
        last_kill: None,
        run: None,
        unlisted_workloads: past.unlisted_workloads,
        unlisted_incidents: past.unlisted_incidents,
        unlisted_events: past.unlisted_events,
        unlisted_endings: past.unlisted_deaths,
        history_notes: rounded.into_iter().chain(damaged).chain(earlier).collect(),
    }
}

/// Whoever asks in the morning should hear of the night.
fn earlier_trouble(extent: Extent, from: Monotonic, now: Monotonic) -> Option<String> {
    let ago = |time: Option<Monotonic>| {
        let time = time.filter(|time| *time < from && now - *time < RECENT_SECONDS)?;
        Some(duration(now - time))
    };
    let crash =
        ago(extent.crashed_before).map(|ago| format!("the node booted after a crash {ago} ago"));
    let what = crash.or(ago(extent.last_death).map(|ago| format!("a run died {ago} ago")))?;
    Some(format!("Before this window, {what}. For that: steadyd why --since 2d"))
}
