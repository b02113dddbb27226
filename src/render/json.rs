//! The JSON that programs read. Fields are named here, so that no refactoring can rename one.

use serde_json::{Map, Value, json};

use super::VERSION;
use crate::model::gpu::{Gpu, Presence};
use crate::model::report::Report;

pub fn report(report: &Report) -> Value {
    let snapshot = &report.snapshot;
    let sources = snapshot.sources.iter().map(|source| {
        json!({
            "name": source.name,
            "state": source.state,
            "reason": source.reason,
            "age_seconds": source.age_seconds,
        })
    });
    json!({
        "version": VERSION,
        "time": snapshot.at.wall,
        "ready": report.ready,
        "sources": sources.collect::<Value>(),
        "gpus": snapshot.gpus.devices.iter().map(gpu).collect::<Value>(),
    })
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
    })
}
