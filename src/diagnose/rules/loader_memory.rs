//! Loader workers that grow towards the memory limit.

use super::view::View;
use crate::advice::resources::more_memory;
use crate::model::finding::Severity::Warning;
use crate::model::finding::{Finding, Kind};
use crate::model::run::Run;
use crate::model::text::{bytes, duration};

/// Growth is carried forward for at most this many times as long as it has been watched.
const HORIZON: f64 = 60.0;

pub fn find(view: &View<'_>, out: &mut Vec<Finding>) {
    out.extend(view.snapshot.runs.iter().filter_map(|run| growing(view, run)));
}

fn growing(view: &View<'_>, run: &Run) -> Option<Finding> {
    let ranks = run.pids().filter_map(|pid| view.tracked_ranks.get(pid));
    let fresh = ranks.filter(|rank| rank.is_fresh(view.snapshot.at.monotonic));
    let each: Vec<_> = fresh.filter_map(|rank| rank.worker_memory.growth).collect();
    let watched = each.iter().map(|growth| growth.seconds).reduce(f64::max)?;
    let rate: f64 = each.iter().map(|growth| growth.bytes_per_second()).sum();

    let workload = &run.workload;
    let limit = workload.profile.memory_limit.zip(workload.usage.unreclaimable());
    let own = limit.map(|(limit, used)| (limit.saturating_sub(used), Some(limit)));
    let available = view.snapshot.tick.host.memory.as_ref().ok().and_then(|all| all.available);
    let (room, limit) = own.into_iter().chain(available.map(|bytes| (bytes, None))).min()?;
    let seconds = Some(room as f64 / rate).filter(|seconds| *seconds <= watched * HORIZON)?;

    let (what, more) = match limit {
        Some(limit) => (
            format!("its memory limit of {}", bytes(limit as f64)),
            Some(more_memory(Some(workload.kind))),
        ),
        None => ("the end of the node's memory".into(), None),
    };
    let [from, to] =
        [each.iter().map(|it| it.from_bytes).sum(), each.iter().map(|it| it.to_bytes).sum()]
            .map(bytes);
    let summary = format!("The loader workers of {} grow towards {what}", run.title());
    let finding = Finding::new(Kind::LoaderMemory, Warning, workload, summary)
        .evidence(format!(
            "They grew from {from} to {to} in {}. At that rate the {} that are left last about {}.",
            duration(watched),
            bytes(room as f64),
            duration(seconds.max(1.0))
        ))
        .fix("Look in the dataset for a list, a dict or a cache that keeps something of every sample, and bound it.")
        .fix("Until then, use fewer workers, and let them restart each epoch with persistent_workers=False.");
    Some(more.into_iter().fold(finding, Finding::fix))
}
