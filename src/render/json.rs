//! The JSON that programs read. Fields are named here, so that no refactoring can rename one.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{headline, notes, verdict};
use crate::model::VERSION;
use crate::model::answer::{Answer, Culprit};
use crate::model::fleet::FleetAnswer;
use crate::model::gpu::{Gpu, Presence};
use crate::model::reading::State;
use crate::model::report::{Report, WorkloadReport};
use crate::model::runs::Comparison;
use crate::model::setting::SettingStatus;
use crate::model::text::{clean_lines, clean_to};

pub fn report(report: &Report, node: Option<&str>) -> Value {
    let snapshot = &report.snapshot;
    let sources = snapshot.sources.iter().map(|source| {
        json!({
            "name": source.id,
            "state": source.state,
            "reason": source.reason,
            "problem": source.problem,
            "age_seconds": source.age_seconds,
        })
    });
    json!({
        "version": VERSION,
        "node": node,
        "time": snapshot.at.wall,
        "ready": report.snapshot.ready,
        "sources": sources.collect::<Value>(),
        "findings": report.findings,
        "fitness": report.fitness(),
        "policy": { "chosen": report.rules.policy.chosen, "profile": report.rules.policy.profile },
        "held_until": snapshot.maintenance.held_until,
        "workloads": report.workloads.iter().map(|each| workload(report, each)).collect::<Value>(),
        "runs": report.runs,
        "settings": report.settings.iter().filter_map(setting).collect::<Value>(),
        "gpus": snapshot.gpus.devices.iter().map(gpu).collect::<Value>(),
    })
}

/// The answer, with the sentences that the page shows as they are.
pub fn answer(why: &Answer) -> impl Serialize {
    #[derive(Serialize)]
    struct Worded<'a> {
        #[serde(flatten)]
        figures: &'a Answer,
        headline: String,
        headline_parts: Vec<headline::Part>,
        notes: Vec<String>,
    }
    let mut notes = notes::notes(why);
    if notes::is_largely_unexplained(why) {
        notes.push(format!("Not examined: {}.", why.not_examined.join("; ")));
    }
    Worded {
        figures: why,
        headline: headline::text(why),
        headline_parts: headline::parts(why),
        notes,
    }
}

/// For an answer whose text may come from a recording or a store, which anyone may have written.
pub fn cleaned(answer: &impl Serialize) -> Value {
    map_text(json!(answer), &clean_lines)
}

fn map_text(value: Value, change: &impl Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(&text).into(),
        Value::Array(items) => items.into_iter().map(|item| map_text(item, change)).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(name, field)| (change(&name), map_text(field, change)))
            .collect(),
        other => other,
    }
}

/// Its text comes from other nodes, so all of it is cleaned, and cut.
pub fn fleet(why: &FleetAnswer) -> Value {
    let mut value = json!(why);
    if why.culprit.as_ref().is_some_and(|it| it.pid == Culprit::UNKNOWN_PID) {
        value["culprit"]["pid"] = Value::Null;
    }
    map_text(value, &|text| {
        Vec::from_iter(text.lines().take(20).map(|line| clean_to(line, 2000))).join("\n")
    })
}

pub fn comparison(comparison: &Comparison) -> impl Serialize {
    #[derive(Serialize)]
    struct Worded<'a> {
        #[serde(flatten)]
        figures: &'a Comparison,
        headline: String,
        notes: Vec<String>,
    }
    Worded {
        figures: comparison,
        headline: verdict::headline(comparison),
        notes: verdict::notes(comparison),
    }
}

pub fn check(report: &Report, asked_daemon: bool) -> Value {
    let unseen = report.snapshot.sources.iter().filter(|source| source.state != State::Ok);
    let unseen = unseen.map(
        |source| json!({ "source": source.id, "state": source.state, "reason": source.reason }),
    );
    json!({
        "version": VERSION,
        "findings": report.findings,
        "fitness": report.fitness(),
        "unseen": unseen.collect::<Value>(),
        "daemon": asked_daemon,
        "in_container": report.snapshot.node.in_container,
    })
}

fn workload(report: &Report, each: &WorkloadReport) -> Value {
    let (workload, profile) = (&each.workload, &each.workload.profile);
    let labels = workload.labels();
    let stalls: Map<_, _> =
        each.causes.iter().map(|cause| (cause.to_string(), json!(each.stalls[*cause]))).collect();
    json!({
        "workload": workload.id,
        "kind": workload.kind,
        "title": workload.title().to_string(),
        "group": profile.group,
        "user": profile.facts.details.user,
        "namespace": labels.namespace,
        "account": labels.account,
        "partition": labels.partition,
        "job_name": labels.job_name,
        "allocated_gpus": report.snapshot.given_to(workload).map(|gpu| gpu.index).collect::<Value>(),
        "ended": workload.ended,
        "reporting": report.ranks.iter().any(|rank| rank.workload == workload.id && rank.fresh),
        "gpus": each.gpus.iter().map(|used| used.index).collect::<Value>(),
        "gpu_memory_bytes": each.gpus.iter().filter_map(|used| used.memory).reduce(u64::saturating_add),
        "anonymous_bytes": workload.usage.anonymous,
        "cache_bytes": workload.usage.cache,
        "memory_limit_bytes": profile.memory_limit,
        "cpus": profile.cpus(),
        "shm_size_bytes": profile.facts.shm.map(|shm| shm.size),
        "stall_seconds": stalls,
    })
}

fn setting(status: &SettingStatus) -> Option<Value> {
    Some(json!({
        "name": status.setting.name,
        "value": status.value.as_ref().ok()?,
        "wanted": status.wanted,
        "drifted": status.is_drifted(),
    }))
}

fn gpu(gpu: &Gpu) -> Value {
    let readings: Map<String, Value> = (gpu.measures.iter())
        .filter_map(|(measure, reading)| Some((measure.to_string(), json!(reading.as_ref().ok()?))))
        .collect();
    json!({
        "index": gpu.index,
        "uuid": gpu.identity.uuid,
        "name": gpu.identity.name,
        "up": match gpu.presence {
            Presence::Up => Some(true),
            Presence::Down(_) => Some(false),
            Presence::Silent => None,
        },
        "readings": readings,
        "processes": gpu.processes.iter().flatten().map(|process| json!({ "pid": process.pid, "memory_bytes": process.memory })).collect::<Value>(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_or_text_in_a_cleaned_answer_can_steer_a_terminal() {
        let stored = json!({ "a\u{9b}2J": ["b\u{202e}", 1.5], "fix": "one\ntwo\r\n" });
        let expected = json!({ "a\u{fffd}2J": ["b\u{fffd}", 1.5], "fix": "one\ntwo\u{fffd}\n" });
        assert_eq!(cleaned(&stored), expected);
    }
}
