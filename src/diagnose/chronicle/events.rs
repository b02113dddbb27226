//! Xids, OOM kills, changed settings, and the times for which findings stood.

use std::collections::{BTreeMap, VecDeque};

use super::deaths::Kill;
use crate::diagnose::series::push_within;
use crate::model::finding::{Finding, Severity};
use crate::model::kept::{EventKind, KeptEvent};
use crate::model::report::Report;
use crate::model::snapshot::Snapshot;
use crate::model::subject::Subject;
use crate::model::text::count;
use crate::model::time::Monotonic;
use crate::model::xid::{PciAddress, XidCount};

/// Of each kind, so that a flood of one cannot push out another.
const MOST_EVENTS: usize = 256;
const MOST_ENDED_FINDINGS: usize = 64;
/// The words of a finding that stands are stored again this often.
const REFRESH_SECONDS: f64 = 600.0;
/// A finding's words are taken this often, since their figures keep changing.
const COPY_SECONDS: f64 = 10.0;

struct Logged {
    event: KeptEvent,
    changed: Monotonic,
}

#[derive(Default)]
pub struct EventLog {
    past: BTreeMap<EventKind, VecDeque<Logged>>,
    /// Each with when its words were taken.
    standing: Vec<(Logged, Monotonic)>,
    xid_counts: BTreeMap<(PciAddress, u32), u64>,
}

impl EventLog {
    /// True if something new must be stored at once.
    pub fn advance(&mut self, report: &Report, kills: &[Kill]) -> bool {
        let now = report.snapshot.at.monotonic;
        for kill in kills {
            let name = kill.pid.map_or(format!("{:.3}", kill.at.0), |pid| pid.to_string());
            let event = KeptEvent::new(EventKind::OomKill, name, kill.at, kill.text.clone());
            self.add(KeptEvent { workload: kill.workload.clone(), ..event }, now);
        }
        for change in &report.setting_changes {
            let name = change.setting.name;
            let text = format!("{name} changed from {} to {}", change.from, change.to);
            self.add(
                KeptEvent::new(EventKind::Setting, format!("{name} {:.3}", now.0), now, text),
                now,
            );
        }
        // Until then the GPUs have no indices, and findings are only of sources that are starting.
        let is_urgent = report.snapshot.ready
            && (self.note_xids(&report.snapshot) | self.note_findings(report));
        is_urgent || !kills.is_empty()
    }

    fn add(&mut self, event: KeptEvent, now: Monotonic) {
        let most = if event.finding.is_some() { MOST_ENDED_FINDINGS } else { MOST_EVENTS };
        push_within(self.past.entry(event.kind).or_default(), Logged { event, changed: now }, most);
    }

    fn note_xids(&mut self, snapshot: &Snapshot) -> bool {
        let mut is_urgent = false;
        for xid in &snapshot.xids {
            if self.xid_counts.insert((xid.pci, xid.xid), xid.count) == Some(xid.count) {
                continue;
            }
            let event = xid_event(snapshot, xid);
            let minute = |event: &KeptEvent| (event.at.0 / 60.0).floor();
            let is_same =
                |it: &Logged| it.event.name == event.name && minute(&it.event) == minute(&event);
            let known = self.past.entry(EventKind::Xid).or_default();
            let earlier = known.iter().position(is_same).and_then(|at| known.remove(at));
            is_urgent |= earlier.is_none();
            self.add(event, snapshot.at.monotonic);
        }
        is_urgent
    }

    fn note_findings(&mut self, report: &Report) -> bool {
        let (now, mut is_urgent) = (report.snapshot.at.monotonic, false);
        let notable = || report.findings.iter().filter(|it| it.severity >= Severity::Warning);
        let is_of = |logged: &Logged, finding: &Finding| {
            let own = logged.event.finding.as_ref();
            own.is_some_and(|own| {
                (&own.id, &own.subject, own.severity)
                    == (&finding.id, &finding.subject, finding.severity)
            })
        };
        let is_over = |(logged, _): &mut (Logged, _)| !notable().any(|it| is_of(logged, it));
        for (logged, _) in Vec::from_iter(self.standing.extract_if(.., is_over)) {
            self.add(KeptEvent { until: Some(now), ..logged.event }, now);
        }
        for finding in notable().take(MOST_EVENTS) {
            match self.standing.iter_mut().find(|(logged, _)| is_of(logged, finding)) {
                Some((logged, copied)) if now - *copied >= COPY_SECONDS => {
                    (logged.event, *copied) = (finding_event(finding, logged.event.at), now);
                    if now - logged.changed >= REFRESH_SECONDS {
                        logged.changed = now;
                    }
                }
                Some(_) => {}
                None => {
                    is_urgent |= finding.severity == Severity::Critical;
                    let logged = Logged { event: finding_event(finding, now), changed: now };
                    self.standing.push((logged, now));
                }
            }
        }
        is_urgent
    }

    /// A store that is opened takes every finding to be over.
    pub fn repeat_standing(&mut self, now: Monotonic) {
        self.standing.iter_mut().for_each(|(logged, _)| logged.changed = now + 1e-3);
    }

    pub fn all(&self) -> impl Iterator<Item = &KeptEvent> {
        self.changed_since(Monotonic::LONG_AGO)
    }

    pub fn changed_since(&self, time: Monotonic) -> impl Iterator<Item = &KeptEvent> {
        let all = self.past.values().flatten().chain(self.standing.iter().map(|it| &it.0));
        all.filter(move |logged| logged.changed > time).map(|logged| &logged.event)
    }
}

pub fn xid_event(snapshot: &Snapshot, xid: &XidCount) -> KeptEvent {
    let gpu = snapshot.gpus.at(xid.pci).map(|gpu| gpu.index);
    let text = format!(
        "Xid {} ({}) on GPU {}, {} in all",
        xid.xid,
        xid.class,
        gpu.map_or(xid.pci.to_string(), |index| index.to_string()),
        count(xid.count as usize, "time")
    );
    let (name, at) = (format!("{} {}", xid.pci, xid.xid), snapshot.at.monotonic_at(xid.last_seen));
    KeptEvent { gpu, ..KeptEvent::new(EventKind::Xid, name, at, text) }
}

fn finding_event(finding: &Finding, at: Monotonic) -> KeptEvent {
    let name = format!("{} {} {}", finding.id, finding.severity, finding.subject);
    let gpu = if let Subject::Gpu(index) = finding.subject { Some(index) } else { None };
    let event = KeptEvent::new(EventKind::Finding, name, at, String::new());
    KeptEvent { until: None, gpu, finding: Some(finding.clone()), ..event }
}
