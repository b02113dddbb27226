//! What `steadyd why --run` adds about the run itself.

use super::{DIM, PLAIN, Page};
use crate::model::kept::SetupGroup;
use crate::model::runs::RunDetail;
use crate::model::text::{bytes, count, name_gpus};
use crate::render::times;

pub fn facts(page: &mut Page, RunDetail { row, setup }: &RunDetail) {
    let user = row.user.as_ref().map(|user| format!(" of user {user}")).unwrap_or_default();
    let gpus =
        (!row.gpus.is_empty()).then(|| format!(" on {}", name_gpus(row.gpus.iter().copied())));
    let (ranks, started) = (count(row.ranks, "rank"), times::full(row.start));
    let text = format!(
        "Run {}{user}, pid {}, from {started}: {ranks}{}.",
        row.id,
        row.pid,
        gpus.unwrap_or_default()
    );
    page.end_line().paragraph(0, PLAIN, &text);
    let peak = |size: Option<u64>, place| Some(format!("{} {place}", bytes(size? as f64)));
    let peaks = [
        peak(row.peak_memory_bytes, "in its workload"),
        peak(row.peak_gpu_memory_bytes, "on a GPU"),
    ];
    if let Some(peaks) = peaks.into_iter().flatten().reduce(|a, b| format!("{a}, {b}")) {
        page.paragraph(2, DIM, &format!("peak memory: {peaks}"));
    }
    // The kernel's settings are many, and matter where they differ, which `compare` shows.
    for (group, values) in setup.iter().filter(|(group, _)| **group != SetupGroup::Kernel) {
        let values = values.iter().map(|(name, value)| format!("{name} {value}"));
        if let Some(values) = values.reduce(|a, b| format!("{a}, {b}")) {
            page.paragraph(2, DIM, &format!("{group}: {values}"));
        }
    }
}
