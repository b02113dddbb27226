//! Finds the workload that a user means.

use crate::diagnose::history::workloads::WorkloadLog;
use crate::model::kept::SeenWorkload;
use crate::model::part::MOST_PARTS;
use crate::model::text::{clean, list};
use crate::model::time::Monotonic;
use crate::model::workload::WorkloadId;

/// Those that ran after `from` and belong to the run of that name, or to any. The latest first.
pub fn of_run(log: &WorkloadLog, name: Option<&str>, from: Monotonic) -> Vec<WorkloadId> {
    let named = name.and_then(|name| log.0.get_key_value(workload(log, name).ok()?));
    let is_meant = |(id, seen): &(&WorkloadId, &SeenWorkload)| match name {
        None => seen.last >= from,
        Some(name) => named.is_some_and(|it| it.0 == *id) || seen.labels.is_run(name),
    };
    let mut found = Vec::from_iter(log.0.iter().filter(is_meant));
    found.sort_by(|a, b| b.1.last.total_cmp(&a.1.last).then(b.1.gpus.len().cmp(&a.1.gpus.len())));
    found.into_iter().take(MOST_PARTS).map(|(id, _)| id.clone()).collect()
}

/// By its id, by its name with or without its namespace, or by a container's full id. The error lists the latest that are known.
pub fn workload<'a>(log: &'a WorkloadLog, name: &str) -> Result<&'a WorkloadId, String> {
    if let Some((id, _)) = log.0.get_key_value(name) {
        return Ok(id);
    }
    let is_short_for_it = |id: &str| name.len() == 64 && id.len() == 12 && name.starts_with(id);
    let named = log.0.iter().filter(|(id, seen)| {
        seen.title.name == seen.labels.without_namespace(name) || is_short_for_it(id)
    });
    if let Some((id, _)) = named.max_by(|a, b| a.1.last.total_cmp(&b.1.last)) {
        return Ok(id);
    }
    let mut known: Vec<_> = log.0.iter().collect();
    known.sort_by(|a, b| b.1.last.total_cmp(&a.1.last));
    let latest: Vec<_> = known.iter().take(5).map(|(_, seen)| clean(&seen.title.name)).collect();
    let others = match latest[..] {
        [] => "none has been seen lately".into(),
        _ => format!("the latest are {}", list(&latest, "and")),
    };
    Err(format!("no workload {} is known; {others}", clean(name)))
}
