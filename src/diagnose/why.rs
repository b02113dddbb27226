//! Answers "where did the GPUs' time go?" from the books.

use std::collections::{BTreeMap, VecDeque};

use super::account::Books;
use super::advice::explain;
use super::history::Totals;
use super::incidents::{Record, describe};
use super::stalls::Timed;
use crate::model::cause::{Cause, Seconds};
use crate::model::reading::State;
use crate::model::report::Report;
use crate::model::text::{clean, count, duration, list};
use crate::model::why::{Advice, Event, INCIDENT_SECONDS, Share, Why, WorkloadTime};
use crate::model::workload::{WorkloadId, WorkloadKind};
use crate::model::xid::XidClass;

const MOST_REMEMBERED: usize = 4096;
const MOST_CHANGES: usize = 256;
/// A cause with less of the GPUs' time than this is ruled out.
const NEGLIGIBLE: f64 = 0.005;

/// What `why` needs beyond the books: the names of ended workloads, and changes of settings.
#[derive(Default)]
pub struct Chronicle {
    started: Option<f64>,
    /// Each workload's title, and when it was last seen.
    titles: BTreeMap<WorkloadId, (String, f64)>,
    values: BTreeMap<&'static str, String>,
    changes: VecDeque<(f64, String)>,
}

impl Chronicle {
    pub fn note(&mut self, report: &Report) {
        let now = report.snapshot.at.monotonic;
        self.started.get_or_insert(now);
        self.titles.extend(
            report
                .workloads
                .iter()
                .map(|each| (each.workload.id.clone(), (each.workload.title(), now))),
        );
        if self.titles.len() > MOST_REMEMBERED {
            let middle = super::median(self.titles.values().map(|(_, seen)| *seen)).unwrap_or(now);
            self.titles.retain(|_, (_, seen)| *seen >= middle);
        }
        for standing in &report.settings {
            let (name, Ok(value)) = (standing.setting.name, &standing.value) else { continue };
            if self.values.get(name) != Some(value) {
                let change = self
                    .values
                    .insert(name, value.clone())
                    .map(|before| (now, format!("{name} changed from {before} to {value}")));
                self.changes.extend(change);
                self.changes.drain(..self.changes.len().saturating_sub(MOST_CHANGES));
            }
        }
    }

    /// The workload that a user means: by its id, by its name, or by a container's full id.
    pub fn find(&self, name: &str) -> Result<&WorkloadId, String> {
        let by_name = |(id, (title, _)): &(&WorkloadId, &(String, f64))| {
            title.rsplit(' ').next() == Some(name)
                || (name.len() == 64 && id.len() == 12 && name.starts_with(&***id))
        };
        let found = self
            .titles
            .get_key_value(name)
            .or_else(|| self.titles.iter().filter(by_name).max_by(|a, b| a.1.1.total_cmp(&b.1.1)));
        found.map(|(id, _)| id).ok_or_else(|| {
            let mut known: Vec<_> = self.titles.iter().collect();
            known.sort_by(|a, b| b.1.1.total_cmp(&a.1.1));
            let known: Vec<&str> = known.iter().take(5).map(|(id, _)| &***id).collect();
            let others = if known.is_empty() {
                "none has been seen".into()
            } else {
                format!("the latest are {}", list(&known, "and"))
            };
            format!("no workload {} is known; {others}", clean(name))
        })
    }
}

pub fn answer(
    books: &Books,
    chronicle: &Chronicle,
    report: &Report,
    since: f64,
    only: Option<&WorkloadId>,
) -> Why {
    let (snapshot, now) = (&report.snapshot, report.snapshot.at.monotonic);
    let (from, wall_offset) = (now - since, snapshot.at.wall - now);
    let mut summary = books.history.summary(from, now);
    let live =
        report.workloads.iter().filter(|each| !each.workload.ended).map(|each| &each.workload.id);
    live.chain(only).for_each(|id| _ = summary.workloads.entry(id.clone()).or_default());
    if let Some(only) = only {
        summary.workloads.retain(|id, _| id == only);
        summary.node = Totals::default();
    }
    let records: Vec<_> = books
        .incidents
        .since(from)
        .filter(|(record, _)| only.is_none_or(|id| record.workload.as_ref() == Some(id)))
        .collect();
    let mut incidents: Vec<_> =
        records.iter().map(|(record, ongoing)| record.show(wall_offset, *ongoing)).collect();
    incidents.sort_by(|a, b| a.start.total_cmp(&b.start));

    let idle: Seconds = summary.all().flat_map(|totals| totals.idle.iter()).collect();
    let observed: f64 = summary.all().map(Totals::observed).sum();
    let held = observed - idle[Cause::NoWorkload];
    let worst_hit = |cause: Cause| {
        summary
            .workloads
            .iter()
            .max_by(|a, b| a.1.idle[cause].total_cmp(&b.1.idle[cause]))
            .map(|(id, _)| id)
    };
    // An incident's advice was written while it happened, and outlasts its workload.
    let advise = |cause: Cause, id: Option<&WorkloadId>| {
        let own = || {
            records
                .iter()
                .map(|(record, _)| *record)
                .filter(|record| record.cause == cause && record.workload.as_ref() == id)
        };
        let mut timed = Timed::default();
        own().for_each(|record| timed.merge(&record.timed));
        let current =
            || explain(cause, snapshot, id.and_then(|id| snapshot.workload(id)), &report.ranks);
        let mut advice =
            own().next_back().map_or_else(current, |record| record.explanation.clone());
        advice.evidence = describe(&timed).unwrap_or(advice.evidence);
        advice
    };
    let is_known = |cause: Cause| !matches!(cause, Cause::Unexplained | Cause::NoWorkload);
    let share = |(cause, seconds)| Share {
        cause,
        seconds,
        evidence: if is_known(cause) {
            advise(cause, worst_hit(cause)).evidence
        } else {
            String::new()
        },
    };
    let mut shares: Vec<Share> = idle.iter().map(share).collect();
    shares.sort_by(|a, b| {
        (!is_known(a.cause), a.cause == Cause::NoWorkload)
            .cmp(&(!is_known(b.cause), b.cause == Cause::NoWorkload))
            .then(b.seconds.total_cmp(&a.seconds))
    });

    let by_gpu_time = shares
        .first()
        .filter(|share| is_known(share.cause) && share.seconds >= held * NEGLIGIBLE * 2.0);
    let by_incidents =
        || costliest(records.iter().map(|(record, _)| *record)).filter(|_| held == 0.0);
    let fix_first = by_gpu_time
        .map(|share| (share.cause, worst_hit(share.cause)))
        .or_else(by_incidents)
        .map(|(cause, id)| {
            let advice = advise(cause, id);
            Advice {
                cause,
                workload: id.map(ToString::to_string),
                summary: advice.summary,
                fix: advice.fix,
            }
        });

    let gpus: std::collections::BTreeSet<u32> =
        summary.all().flat_map(|totals| totals.gpus.iter().copied()).collect();
    let concerns = |subject: &str| {
        let other_gpu = subject
            .strip_prefix("GPU ")
            .and_then(|index| index.parse().ok())
            .is_some_and(|index| !gpus.contains(&index));
        only.is_none_or(|id| {
            **id == *subject || !(other_gpu || chronicle.titles.contains_key(subject))
        })
    };
    let timed_everywhere = |cause: &Cause| {
        let own = report
            .workloads
            .iter()
            .filter(|each| summary.workloads.contains_key(&each.workload.id));
        report.stalls.causes.contains(cause)
            && own.into_iter().all(|each| {
                each.causes.contains(cause)
                    && (each.workload.usage.pressure.is_some()
                        || !each.workload.has_pressure
                        || each.workload.ended)
            })
    };
    let (timed, untimed): (Vec<Cause>, Vec<Cause>) =
        Cause::STALLS.iter().partition(|cause| timed_everywhere(cause));
    let traced_to_workloads = summary.workloads.values().any(|totals| totals.observed() > 0.0);
    let mut workloads: Vec<_> = summary
        .workloads
        .iter()
        .map(|(id, totals)| workload_time(chronicle, report, id, totals))
        .collect();
    workloads.sort_by(|a, b| b.gpu_seconds.total_cmp(&a.gpu_seconds));
    Why {
        time: snapshot.at.wall,
        since_seconds: since,
        window_seconds: summary.seconds,
        history_seconds: books.history.depth(now),
        incident_history_seconds: (now
            - books.incidents.complete_since.or(chronicle.started).unwrap_or(now))
        .min(INCIDENT_SECONDS),
        gpus: gpus.len(),
        observed_seconds: observed,
        busy_seconds: summary.all().map(|totals| totals.busy).sum(),
        waiting_seconds: summary.all().map(|totals| totals.waiting).sum(),
        node_stalls: summary.node.stalls.iter().collect(),
        fix_first,
        findings: report
            .findings
            .iter()
            .filter(|finding| concerns(&finding.subject))
            .cloned()
            .collect(),
        incidents,
        events: events(chronicle, report, from, summary.all()),
        ruled_out: timed
            .into_iter()
            .filter(|cause| traced_to_workloads && idle[*cause] < held * NEGLIGIBLE)
            .collect(),
        not_examined: not_examined(
            report,
            &untimed,
            summary.node.idle[Cause::Unexplained] > held * 0.2,
        ),
        reporter_hint: reporter_hint(report, &workloads),
        idle: shares,
        workloads,
    }
}

fn costliest<'a>(
    records: impl Iterator<Item = &'a Record>,
) -> Option<(Cause, Option<&'a WorkloadId>)> {
    let mut lost = BTreeMap::<_, f64>::new();
    records.for_each(|record| {
        *lost.entry((record.cause, record.workload.as_ref())).or_default() += record.seconds
    });
    lost.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(key, _)| key)
}

fn workload_time(
    chronicle: &Chronicle,
    report: &Report,
    id: &WorkloadId,
    totals: &Totals,
) -> WorkloadTime {
    let ranks = || report.ranks.iter().filter(|rank| rank.workload == *id);
    WorkloadTime {
        workload: id.to_string(),
        title: chronicle.titles.get(id).map_or(id.to_string(), |(title, _)| title.clone()),
        ended: report.snapshot.workload(id).is_none_or(|workload| workload.ended),
        gpu_seconds: totals.observed(),
        gpu_idle_seconds: totals.idle.total(),
        stalls: totals.stalls.iter().collect(),
        phase_seconds: ranks().map(|rank| rank.phase_seconds).fold(0.0, f64::max),
        reporting: ranks().next().is_some(),
    }
}

fn events<'a>(
    chronicle: &Chronicle,
    report: &Report,
    from: f64,
    totals: impl Iterator<Item = &'a Totals>,
) -> Vec<Event> {
    let snapshot = &report.snapshot;
    let wall_offset = snapshot.at.wall - snapshot.at.monotonic;
    let mut throttled = BTreeMap::<u32, f64>::new();
    totals
        .flat_map(|totals| &totals.throttled)
        .for_each(|(gpu, seconds)| *throttled.entry(*gpu).or_default() += seconds);
    let event = |time, kind: &str, text| Event { time, kind: kind.into(), text };
    let throttling = throttled.iter().map(|(gpu, seconds)| {
        event(
            None,
            "throttling",
            format!(
                "GPU {gpu} was throttled by heat or the power brake for {}",
                duration(*seconds)
            ),
        )
    });
    let xids = snapshot.xids.iter().filter(|xid| xid.last_seen >= from + wall_offset).map(|xid| {
        let gpu =
            snapshot.gpus.at(xid.pci).map_or(xid.pci.to_string(), |gpu| gpu.index.to_string());
        let text = format!(
            "Xid {} ({}) on GPU {gpu}, {} in all",
            xid.xid,
            XidClass::of(xid.xid),
            count(xid.count as usize, "time")
        );
        event(Some(xid.last_seen), "xid", text)
    });
    let changes = chronicle
        .changes
        .iter()
        .filter(|(at, _)| *at >= from)
        .map(|(at, text)| event(Some(at + wall_offset), "setting", text.clone()));
    let mut events: Vec<_> = throttling.chain(xids).chain(changes).collect();
    events.sort_by(|a, b| a.time.unwrap_or(0.0).total_cmp(&b.time.unwrap_or(0.0)));
    events
}

fn not_examined(report: &Report, untimed: &[Cause], untraced: bool) -> Vec<String> {
    let mut blind = vec![
        "the network, and the run's other nodes".to_owned(),
        "network file systems, whose waits the kernel does not always count".into(),
        "the job's own code between kernels: start-up, compilation, evaluation, logging".into(),
    ];
    if !untimed.is_empty() {
        let names: Vec<_> = untimed.iter().map(|cause| cause.name()).collect();
        blind.push(format!("{}: timing these needs readable cgroup v2 pressure files (boot with psi=1 systemd.unified_cgroup_hierarchy=1)", list(&names, "and")));
    }
    if untraced {
        blind.push("the stalls of GPU processes that steadyd cannot see; in a container, give it the host's PIDs (--pid=host)".into());
    }
    let gpu = report.snapshot.source("gpu").filter(|source| source.state != State::Ok);
    blind.extend(
        gpu.map(|source| format!("the GPUs: {}", source.reason.as_deref().unwrap_or_default())),
    );
    blind
}

fn reporter_hint(report: &Report, workloads: &[WorkloadTime]) -> Option<String> {
    let silent = workloads.iter().find(|each| !each.reporting && !each.ended);
    if silent.is_none() && workloads.iter().any(|each| each.reporting) {
        return None;
    }
    let dir = &report.snapshot.runtime_dir;
    let socket = if dir == "/run/steadyd" {
        String::new()
    } else {
        format!(" STEADYD_SOCKET={dir}/reporter.sock")
    };
    let mount = match silent
        .and_then(|each| report.snapshot.workload(&each.workload))
        .map(|workload| workload.kind)
    {
        Some(WorkloadKind::Kubernetes) => {
            format!("Mount the hostPath {dir} into the pod at the same path.")
        }
        _ => format!("In a container, add -v {dir}:{dir}."),
    };
    Some(format!(
        "Install the steadyd Python package, and start the job with STEADYD_WATCH=1{socket}\n{mount}"
    ))
}
