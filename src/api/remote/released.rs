//! Makes a node's parts of the two routes that the first release has.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::http::{Get, NODE_REPLY_LIMIT};
use crate::api::routes::{self, Window};
use crate::model::allocation::Labels;
use crate::model::answer::Answer;
use crate::model::cause::Cause;
use crate::model::gpu::hardware;
use crate::model::imbalance::RankName;
use crate::model::measure::Measure;
use crate::model::part::{Outline, Part, Parts, Position, RankPart};
use crate::model::question::Question;
use crate::model::workload::WorkloadKind;

/// Each costs the node an answer.
const MOST_ASKED: usize = 4;
const IDLE: f64 = 0.05;

#[derive(Deserialize)]
struct Report {
    workloads: Vec<Workload>,
    gpus: Vec<Gpu>,
}

#[derive(Deserialize)]
struct Workload {
    workload: String,
    kind: WorkloadKind,
    title: String,
    group: String,
    gpus: Vec<u32>,
}

#[derive(Deserialize)]
struct Gpu {
    index: u32,
    name: Option<String>,
    readings: BTreeMap<String, f64>,
    processes: Vec<Process>,
}

#[derive(Deserialize)]
struct Process {
    pid: u32,
}

pub async fn parts(http: &impl Get, url: &str, question: &Question) -> Result<Parts, String> {
    let report: Report =
        http.get(&format!("{url}{}", routes::REPORT), NODE_REPLY_LIMIT).await?.parse_from_node()?;
    if question.until.is_some() {
        return Err("its steadyd is too old to answer --until".into());
    }
    let name = question.workload.as_deref();
    let is_meant = |it: &&Workload| match name.map(|name| name.rsplit('/').next().unwrap_or(name)) {
        Some(end) => {
            Some(&*it.workload) == name || it.group == end || it.title.ends_with(&format!(" {end}"))
        }
        None => !it.gpus.is_empty(),
    };
    let known = Vec::from_iter(report.workloads.iter().filter(is_meant).take(MOST_ASKED));
    // The report has only those that still run.
    let ended = name.filter(|_| known.is_empty()).map(|name| (name, None));
    let mut parts = Vec::new();
    for (id, workload) in known.into_iter().map(|it| (&*it.workload, Some(it))).chain(ended) {
        // It refuses a window that is longer than it remembers.
        let question = Question {
            since: question.since.min(86_400.0),
            workload: Some(id.into()),
            ..Question::default()
        };
        let query = serde_urlencoded::to_string(Window::of(&question)).unwrap_or_default();
        let reply = http.get(&format!("{url}{}?{query}", routes::WHY), NODE_REPLY_LIMIT).await?;
        if reply.status != axum::http::StatusCode::NOT_FOUND {
            parts.extend(part(&reply.parse_from_node()?, workload, &report.gpus));
        }
    }
    Ok(Parts { parts, ..Parts::default() })
}

fn part(why: &Answer, workload: Option<&Workload>, gpus: &[Gpu]) -> Option<Part> {
    let (time, outline) = (why.workloads.first()?, Outline::of(why));
    let own = gpus.iter().filter(|gpu| workload.is_none_or(|it| it.gpus.contains(&gpu.index)));
    let reading = |gpu: &Gpu, measure: Measure| gpu.readings.get(measure.name()).copied();
    let rank = |gpu: &Gpu| {
        let (pid, is_idle) =
            (gpu.processes.first()?.pid, reading(gpu, Measure::Utilization)? < IDLE);
        let position = Position {
            waits: outline.hang().is_some() && !is_idle,
            is_absent: is_idle,
            collective: None,
            collectives: BTreeMap::new(),
            cause: Cause::Unexplained,
            whereabouts: None,
            fix: format!("See where it is: py-spy dump --native --pid {pid}"),
        };
        Some(RankPart::without_work(
            RankName { rank: None, pid, gpu: Some(gpu.index) },
            Some(position),
        ))
    };
    let is_job = time.title.starts_with("Slurm job ");
    Some(Part {
        workload: time.workload.clone(),
        title: time.title.clone(),
        kind: workload.map(|it| it.kind).or(is_job.then_some(WorkloadKind::Slurm)),
        labels: Labels {
            group: Some(workload.map_or(&time.workload, |it| &it.group).clone()),
            ..Labels::default()
        },
        hardware: hardware(
            own.clone().map(|gpu| (gpu.name.as_deref(), reading(gpu, Measure::PowerLimit))),
        ),
        ended: time.ended_at.map(|at| (why.time - at).max(0.0)),
        world_size: None,
        ranks: own.filter(|_| workload.is_some()).filter_map(rank).collect(),
        outline,
    })
}
