//! What else happened in a window: throttling, Xids, OOM kills, changed settings and findings.

use std::collections::BTreeMap;

use super::material::Material;
use super::scope::Scope;
use crate::model::answer::Event;
use crate::model::finding::{self, Finding};
use crate::model::kept::{EventKind, KeptEvent};
use crate::model::subject::Subject;
use crate::model::text::duration;
use crate::model::time::Moment;

/// A job is last seen up to this long before the kernel's line about its death, or a finding.
const LAG_SECONDS: f64 = 5.0;

fn lag(scope: &Scope<'_>) -> f64 {
    if scope.is_one_workload() { LAG_SECONDS } else { 0.0 }
}

/// `findings` are shown in full, and so are left out.
pub fn events(
    material: &Material<'_>,
    now: Moment,
    scope: &Scope<'_>,
    findings: &[Finding],
) -> Vec<Event> {
    let mut throttled = BTreeMap::<u32, f64>::new();
    (material.summary.all().flat_map(|totals| &totals.throttled))
        .for_each(|(gpu, seconds)| *throttled.entry(*gpu).or_default() += seconds);
    let throttling = throttled.iter().map(|(gpu, seconds)| Event {
        time: None,
        kind: "throttling".into(),
        text: format!(
            "GPU {gpu} was throttled by heat or the power brake for {}",
            duration(*seconds)
        ),
    });
    let is_shown =
        |own: &Finding| findings.iter().any(|it| (&it.id, &it.subject) == (&own.id, &own.subject));
    let describe = |event: &KeptEvent| {
        let text = match &event.finding {
            None => event.text.clone(),
            Some(finding) if is_shown(finding) || !finding.is_alarm() => return None,
            Some(finding) => {
                let lasted = Some(event.until.unwrap_or(now.monotonic) - event.at);
                let lasted =
                    lasted.filter(|it| *it >= 1.0).map(|it| format!(", for {}", duration(it)));
                format!("{} [{}]{}", finding.summary, finding.id, lasted.unwrap_or_default())
            }
        };
        Some(Event { time: Some(now.wall_at(event.at)), kind: event.kind.name().into(), text })
    };
    let is_inside = |event: &&KeptEvent| match event.kind {
        // The scope knows for how long after a job a fault on its GPU may be what ended it.
        EventKind::Xid if scope.is_one_workload() && material.sees_present => true,
        EventKind::Setting => event.at <= material.to,
        // A line of the kernel's can be stamped a moment after the frame that brings it.
        _ => event.at <= material.to + lag(scope) || material.to == now.monotonic,
    };
    let is_later = |event: &&KeptEvent| event.until.is_none_or(|until| until >= material.from);
    let own = material
        .events
        .iter()
        .filter(is_later)
        .filter(is_inside)
        .filter(|event| scope.has_event(event));
    throttling.chain(own.filter_map(describe)).collect()
}

/// The warnings and worse that stood as a past window ended, worst first.
pub fn findings_at_the_end(material: &Material<'_>, scope: &Scope<'_>) -> Vec<Finding> {
    // For a window that ends in a gap, the last that was known.
    let end = material.covered.last().map_or(material.to, |last| last.1.min(material.to));
    let stood = |event: &&KeptEvent| {
        event.at <= material.to + lag(scope)
            && event.until.is_none_or(|until| until >= end - lag(scope).max(1.5))
            && scope.has_event(event)
    };
    let stood = material.events.iter().rev().filter(stood);
    let mut findings = Vec::from_iter(stood.filter_map(|event| event.finding.clone()));
    finding::arrange(&mut findings, &[]);
    for finding in &mut findings {
        finding.summary += ", as of then";
        finding.evidence.insert_str(0, "When it was noted: ");
        if !matches!(finding.subject, Subject::Workload(_)) {
            finding.fix.insert_str(0, "First see whether that still holds: steadyd check\n");
        }
    }
    findings
}

/// The latest in which a known workload lost a process.
pub fn last_kill(material: &Material<'_>, now: Moment, scope: &Scope<'_>) -> Option<Event> {
    let is_kill = |event: &&KeptEvent| {
        event.kind == EventKind::OomKill
            && event.workload.is_some()
            && (material.from..=material.to + lag(scope)).contains(&event.at)
            && scope.has_event(event)
    };
    let kill = material.events.iter().rfind(is_kill)?;
    Some(Event {
        time: Some(now.wall_at(kill.at)),
        kind: kill.kind.name().into(),
        text: kill.text.clone(),
    })
}
