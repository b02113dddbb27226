//! What it takes to compare the nodes of a run.

use crate::model::report::Report;
use crate::model::work::Standing;
use crate::render::metric::{Metric, Scope, gauge};

impl Scope for Standing {
    const LABELS: &'static [&'static str] = &["workload"];

    fn each(report: &Report, visit: &mut dyn FnMut(&[&str], &Self)) {
        for each in report.workloads.iter().filter(|each| each.exported && !each.workload.ended) {
            let id = &each.workload.id;
            report.standings.get(id).inspect(|standing| visit(&[id], standing));
        }
    }
}

#[rustfmt::skip]
pub fn metrics() -> Vec<Metric> {
    vec![
        gauge("workload_peer_info", "Always 1, for a workload that works and may have ranks on other nodes. `work` is what its reporters tell: same (no pipeline), stage N, stages or unknown.")
            .by(&["hardware", "work"], |it: &Standing, out| out.add(&[&it.hardware, &it.work], 1)),
        gauge("workload_peer_wait_ratio", "The share of the last 20 s that its least-waiting rank waited, by basis: seen (it spun, or sat in a collective) or past (its activity fell from its own best).")
            .by(&["basis"], |it: &Standing, out| {
                out.add(&["seen"], it.seen_wait);
                out.add(&["past"], it.fall);
            }),
        gauge("workload_watched_seconds", "For how long its ranks have been seen to work. Its own best comes from the last day of that.")
            .of(|it: &Standing| it.watched_seconds),
        gauge("workload_gpu_intensity_ratio", "Its hardest-working GPU's mean while busy over the last 20 s, by sign: sm, tensor, or power above idle as a share of the limit.")
            .by(&["sign"], |it: &Standing, out| it.levels.iter().for_each(|(sign, level)| out.add(&[sign.name()], *level))),
        gauge("workload_gpu_held_back_ratio", "The largest share of the last 20 s that one of its GPUs idled outside a collective, was throttled, or lost to a low clock below its power cap.")
            .of(|it: &Standing| it.held_back),
    ]
}
