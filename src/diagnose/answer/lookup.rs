//! Finds the workload that a user means.

use crate::diagnose::history::workloads::WorkloadLog;
use crate::model::text::{clean, list};
use crate::model::workload::WorkloadId;

/// By its id, by its name, or by a container's full id. The error lists the latest that are known.
pub fn workload<'a>(log: &'a WorkloadLog, name: &str) -> Result<&'a WorkloadId, String> {
    if let Some((id, _)) = log.0.get_key_value(name) {
        return Ok(id);
    }
    let is_short_for_it = |id: &str| name.len() == 64 && id.len() == 12 && name.starts_with(id);
    let named = log.0.iter().filter(|(id, seen)| seen.title.name == name || is_short_for_it(id));
    if let Some((id, _)) = named.max_by(|a, b| a.1.last.total_cmp(&b.1.last)) {
        return Ok(id);
    }
    let mut known: Vec<_> = log.0.iter().collect();
    known.sort_by(|a, b| b.1.last.total_cmp(&a.1.last));
    let latest: Vec<_> = known.iter().take(5).map(|(id, _)| clean(id)).collect();
    let others = match latest[..] {
        [] => "none has been seen lately".into(),
        _ => format!("the latest are {}", list(&latest, "and")),
    };
    Err(format!("no workload {} is known; {others}", clean(name)))
}
