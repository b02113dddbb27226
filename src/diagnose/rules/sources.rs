//! What steadyd cannot see. Unknown is not healthy.

use super::node::driver;
use crate::model::finding::{Finding, Kind, Severity};
use crate::model::gpu::Gpu;
use crate::model::measure::Measure;
use crate::model::reading::{Gap, Problem, State};
use crate::model::snapshot::Snapshot;
use crate::model::source::{Source, SourceId};
use crate::model::subject::Subject;
use crate::model::text::name_gpus;

/// A source that has been silent for less than this is only slow to start.
const STARTING_SECONDS: f64 = 2.0;

pub fn find(snapshot: &Snapshot, out: &mut Vec<Finding>) {
    for source in
        snapshot.sources.iter().filter(|s| matches!(s.state, State::Failed | State::Stale))
    {
        let fix = match source.id {
            SourceId::Gpu if driver::broken(snapshot).is_some() => continue,
            _ if source.problem == Some(Problem::TooManyGpus) => {
                "Split the machine's GPUs among containers or virtual machines, with a steadyd in each."
            }
            SourceId::History => {
                out.push(history(source));
                continue;
            }
            SourceId::Rdma => {
                "See whether ibstat answers, and look for the adapter's errors in sudo dmesg."
            }
            SourceId::Gpu => {
                "See whether nvidia-smi answers. A driver that is slow to start needs check --timeout 60s. A silent one often recovers; if it does not, look for Xids in sudo dmesg."
            }
            _ => {
                "Check that steadyd may read it, and that the --path flags name the node's own trees."
            }
        };
        let severity =
            if is_starting(snapshot, source) { Severity::Info } else { Severity::Warning };
        let of_driver = driver_trouble(snapshot).filter(|_| source.id == SourceId::Gpu);
        let summary = of_driver.unwrap_or_else(|| {
            format!("The {} source is {}, so its readings are unknown", source.id, source.state)
        });
        let reason = source.reason.as_deref().unwrap_or_default();
        out.push(
            Finding::new(Kind::SourceFailed, severity, Subject::Source(source.id), summary)
                .evidence(format!("Reason: {reason}."))
                .fix(fix),
        );
    }
}

fn history(source: &Source) -> Finding {
    let summary =
        format!("The history source is {}, so some of the past may be missing", source.state);
    let reason = source.reason.as_deref().unwrap_or_default();
    Finding::new(Kind::SourceFailed, Severity::Warning, Subject::Source(source.id), summary)
        .evidence(format!("Reason: {reason}. Sampling and metrics are not affected."))
        .fix("Mend that, or give the daemon another directory with --path.history. Writing goes on by itself once it can.")
}

fn is_starting(snapshot: &Snapshot, source: &Source) -> bool {
    !snapshot.ready && source.state == State::Stale && source.age_seconds < STARTING_SECONDS
}

/// In a sentence with no full stop. A driver that cannot start at all has a finding of its own.
pub fn driver_trouble(snapshot: &Snapshot) -> Option<String> {
    let source = snapshot.source(SourceId::Gpu).filter(|source| !is_starting(snapshot, source))?;
    let trouble = match source.state {
        State::Stale => "The NVIDIA driver is not answering",
        _ if source.problem == Some(Problem::TooManyGpus) => "There are too many GPUs to read",
        State::Failed if driver::broken(snapshot).is_none() => "The NVIDIA driver cannot be read",
        _ => return None,
    };
    let is_read = |gpu: &&Gpu| {
        matches!(gpu.measures.get(&Measure::Utilization), Some(Ok(_) | Err(Gap::Unsupported(_))))
    };
    let (read, silent): (Vec<&Gpu>, Vec<&Gpu>) = snapshot.gpus.devices.iter().partition(is_read);
    Some(match (read.is_empty(), silent.is_empty()) {
        (true, _) => trouble.into(),
        (false, true) => format!("{trouble} for some readings"),
        (false, false) => {
            format!("{trouble} for {}", name_gpus(silent.iter().map(|gpu| gpu.index)))
        }
    })
}
