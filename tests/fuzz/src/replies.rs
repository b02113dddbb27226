//! Sound replies of the nodes of a run. Each is a JSON object with a body for each of its routes.

use serde_json::{Value, json};
use steadyd::diagnose::Diagnoser;
use steadyd::model::part::{Parts, PortPart, Slice};
use steadyd::model::question::Question;
use steadyd::render;
use steadyd::store::recording;

use crate::targets::recording::fixtures;

const NODES: u32 = 3;
const SLICES: u32 = 16;
const SLICE_SECONDS: f64 = 4.0;

/// What the first node's ranks, and the others', have done of late: their shares of work and of
/// spinning. Before that, all only worked.
const PLANS: [[(f64, f64); 2]; 5] = [
    [(1.0, 0.0), (1.0, 0.0)],
    [(1.0, 0.0), (0.6, 0.4)],
    [(0.6, 0.0), (0.6, 0.4)],
    [(0.5, 0.5), (0.5, 0.5)],
    [(0.0, 0.0), (0.0, 1.0)],
];

/// For each recording: three nodes that it is the first release on, three that know only sums, and
/// three for each plan.
pub fn fleets() -> Vec<Vec<Value>> {
    let mut fleets = Vec::new();
    for file in fixtures() {
        let mut diagnoser = Diagnoser::default();
        recording::replay(&*file, |frame, rules| drop(diagnoser.step(frame, rules))).unwrap();
        let Some(first) = diagnoser.why(900.0, None).unwrap().workloads.pop() else { continue };
        let question =
            Question { since: 900.0, workload: Some(first.workload), ..Question::default() };
        let why = diagnoser.why(question.since, question.workload.as_deref()).unwrap();
        let Some(part) = diagnoser.answerer().part(&question, &why) else { continue };
        let parts = Parts { parts: vec![part], ..Parts::default() };

        let released =
            json!({ "report": render::json::report(diagnoser.latest(), None), "why": why });
        fleets.push(vec![released, node(&parts, 1, None), node(&parts, 2, None)]);
        fleets.push((0..NODES).map(|at| node(&parts, at, None)).collect());
        for plan in PLANS {
            let own = |at| node(&parts, at, Some(plan[usize::from(at > 0)]));
            fleets.push((0..NODES).map(own).collect());
        }
    }
    fleets
}

/// The latest first. `sums` is told whether a slice is in the later half.
fn slices(sums: impl Fn(bool) -> Vec<f64>) -> Vec<Slice> {
    let slice = |at: u32| {
        let end = f64::from(at) * SLICE_SECONDS;
        let sums = sums(at < SLICES / 2).into_iter().map(|rate| rate * SLICE_SECONDS);
        Slice(end + SLICE_SECONDS, end, sums.collect())
    };
    (0..SLICES).map(slice).collect()
}

fn node(recorded: &Parts, at: u32, plan: Option<(f64, f64)>) -> Value {
    let mut parts = recorded.clone();
    let part = &mut parts.parts[0];
    let count = part.ranks.len() as u32;
    part.world_size = Some(NODES * count.max(1));
    part.outline.busy_seconds *= if at == 0 { 0.7 } else { 1.0 };
    for (number, rank) in (at * count..).zip(&mut part.ranks) {
        rank.name.rank = Some(number);
        rank.slices.clear();
        let Some(lately) = plan else { continue };
        rank.position.iter_mut().for_each(|it| (it.waits, it.is_absent) = (at > 0, at == 0));
        rank.slices = slices(|is_late| {
            let (work, spin) = if is_late { lately } else { (1.0, 0.0) };
            let busy = work + spin;
            let signs = [0.85, 0.5, 0.4, 0.8].into_iter().flat_map(|level| [level * work, busy]);
            [1.0, busy, 0.0, spin, 0.0, 1.0 - busy, 0.0, 1.7 * busy]
                .into_iter()
                .chain(signs)
                .collect()
        });
    }
    if plan.is_some() {
        let errors = |is_late| if is_late && at == 1 { 200.0 } else { 0.0 };
        let traffic = slices(|is_late| vec![1e9, errors(is_late), errors(is_late), 5e3]);
        let watched_seconds = f64::from(SLICES) * SLICE_SECONDS;
        parts.ports = vec![PortPart {
            name: "mlx5_0/1".into(),
            is_up: true,
            watched_seconds,
            slices: traffic,
        }];
        parts.sockets = slices(|_| vec![1e3, 0.0]);
    }
    json!({ "parts": parts })
}
