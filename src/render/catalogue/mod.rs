//! Every metric. This one list feeds `/metrics` and `docs/metrics.md`.

mod fitness;
mod gpu;
mod host;
mod itself;
mod peers;
mod policy;
mod training;
mod workload;

use std::sync::LazyLock;

use super::metric::Metric;
use crate::model::report::Report;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub struct Section {
    pub title: &'static str,
    pub metrics: Vec<Metric>,
}

pub static CATALOGUE: LazyLock<Vec<Section>> = LazyLock::new(|| {
    [
        ("steadyd itself", itself::metrics()),
        ("GPUs", gpu::metrics()),
        ("GPU health and links", gpu::health()),
        ("Fitness", fitness::metrics()),
        ("RDMA ports", fitness::ports()),
        ("Memory", host::memory()),
        ("Transparent huge pages", host::huge_pages()),
        ("Compaction and reclaim", host::compaction()),
        ("Swap", host::swap()),
        ("Latency", host::latency()),
        ("NFS", host::nfs()),
        ("Stalls", workload::node()),
        ("Workloads", workload::metrics()),
        ("Comparing a run's nodes", peers::metrics()),
        ("Where GPU time goes", gpu::time()),
        ("Training", training::metrics()),
        ("Policy and findings", policy::metrics()),
    ]
    .into_iter()
    .map(|(title, metrics)| Section { title, metrics })
    .collect()
});

/// The report in Prometheus's text format.
pub fn exposition(report: &Report) -> Result<String, prometheus::Error> {
    let mut text = String::new();
    for metric in CATALOGUE.iter().flat_map(|section| &section.metrics) {
        prometheus::TextEncoder.encode_utf8(metric.family(report).as_slice(), &mut text)?;
    }
    Ok(text)
}
