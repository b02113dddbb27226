//! An incident in words, on the wall clock.

use crate::advice::causes::advise;
use crate::diagnose::history::incidents::IncidentRecord;
use crate::model::answer::Incident;
use crate::model::text::duration;
use crate::model::time::Moment;

pub fn describe(record: &IncidentRecord, now: Moment, ongoing: bool) -> Incident {
    let advice = advise(record.cause, &record.circumstances).traced(&record.timed);
    let step = record.slow_step.map(|(slow, usual)| {
        format!("a step took {}, against the usual {}; ", duration(slow), duration(usual))
    });
    Incident {
        start: now.wall_at(record.start),
        seconds: record.seconds,
        length_seconds: record.end - record.start,
        gpu_idle_seconds: record.gpu_idle,
        cause: record.cause,
        workload: record.workload.as_deref().map(str::to_owned),
        slow_step: record.slow_step.is_some(),
        ongoing,
        evidence: step.unwrap_or_default() + &advice.evidence,
        fix: advice.fix,
    }
}
