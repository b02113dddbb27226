//! What steadyd cannot see. Unknown is not healthy.

use super::gpu_health::broken_driver;
use crate::model::finding::{Finding, Kind, Severity};
use crate::model::reading::State;
use crate::model::snapshot::Snapshot;
use crate::model::source::SourceId;
use crate::model::subject::Subject;

/// A source that has been silent for less than this is only slow to start.
const STARTING_SECONDS: f64 = 2.0;

pub fn find(snapshot: &Snapshot, out: &mut Vec<Finding>) {
    for source in
        snapshot.sources.iter().filter(|s| matches!(s.state, State::Failed | State::Stale))
    {
        let fix = match source.id {
            SourceId::Gpu if broken_driver(snapshot).is_some() => continue,
            SourceId::Gpu => {
                "See whether nvidia-smi answers. A silent driver often recovers; if it does not, look for Xids in sudo dmesg."
            }
            _ => {
                "Check that steadyd may read it, and that the --path flags name the node's own trees."
            }
        };
        let starting = !snapshot.ready
            && source.state == State::Stale
            && source.age_seconds < STARTING_SECONDS;
        let severity = if starting { Severity::Info } else { Severity::Warning };
        let summary =
            format!("The {} source is {}, so its readings are unknown", source.id, source.state);
        let reason = source.reason.as_deref().unwrap_or_default();
        out.push(
            Finding::new(Kind::SourceFailed, severity, Subject::Source(source.id), summary)
                .evidence(format!("Reason: {reason}."))
                .fix(fix),
        );
    }
}
