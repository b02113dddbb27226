//! An incident in words, on the wall clock.

use crate::advice::causes::advise;
use crate::advice::endings::selector;
use crate::model::answer::Incident;
use crate::model::kept::IncidentRecord;
use crate::model::text::duration;
use crate::model::time::{Moment, Monotonic};

pub fn describe(record: &IncidentRecord, now: Moment, ongoing: bool) -> Incident {
    let advice = advise(record.cause, &record.circumstances).traced(&record.timed);
    let step = record.slow_step.map(|(slow, usual)| {
        format!("a step took {}, against the usual {}; ", duration(slow), duration(usual))
    });
    Incident {
        start: now.wall_at(record.start),
        seconds: record.seconds,
        seconds_in_window: None,
        length_seconds: record.end - record.start,
        gpu_idle_seconds: record.gpu_idle,
        cause: record.cause,
        workload: record.workload.as_deref().map(str::to_owned),
        run: (record.run != 0).then(|| selector(record.run, now.wall_at(record.end))),
        slow_step: record.slow_step.is_some(),
        ongoing,
        evidence: step.unwrap_or_default() + &advice.evidence,
        fix: advice.fix,
    }
}

/// The time that it lost in a window, if it lost time evenly.
pub fn seconds_between(record: &IncidentRecord, from: Monotonic, to: Monotonic) -> f64 {
    let (length, inside) = (record.end - record.start, record.end.min(to) - record.start.max(from));
    if length > 0.0 { record.seconds * (inside / length).clamp(0.0, 1.0) } else { record.seconds }
}
