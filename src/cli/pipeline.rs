//! From samples to the latest report, with a log line for each thing that changed.

use std::sync::{Arc, Mutex};

use super::log;
use crate::collect::{clock, own_usage};
use crate::model::gpu::Presence;
use crate::model::reading::State;
use crate::model::report::Report;
use crate::model::snapshot::Snapshot;
use crate::model::xid::XidClass;
use crate::sample::{Sampler, lock};
use crate::web::Answers;

/// Reports come every second, so one this old means that the daemon itself is stuck.
const REPORT_SECONDS: f64 = 15.0;

pub struct Pipeline {
    pub sampler: Sampler,
    started_at: f64,
    latest: Mutex<Arc<Report>>,
}

impl Pipeline {
    pub fn new(sampler: Sampler) -> Self {
        let at = clock::now();
        let empty =
            Report { snapshot: Snapshot { at, ..Snapshot::default() }, ..Report::default() };
        Self { sampler, started_at: at.wall, latest: Mutex::new(Arc::new(empty)) }
    }

    /// Waits for the next samples and makes them the latest report.
    pub fn advance(&self) -> Arc<Report> {
        self.sampler.wait_for_samples();
        let ready = self.sampler.is_ready();
        let mut snapshot = self.sampler.snapshot();
        snapshot.own = Some(own_usage::read(self.started_at, log::dropped()));
        let report = Arc::new(Report { snapshot, ready });
        let before = std::mem::replace(&mut *lock(&self.latest), Arc::clone(&report));
        if ready {
            let nothing = Report::default();
            log_changes(if before.ready { &before } else { &nothing }, &report);
        }
        report
    }
}

impl Answers for Pipeline {
    fn report(&self) -> Option<Arc<Report>> {
        let report = Arc::clone(&lock(&self.latest));
        (clock::monotonic() - report.snapshot.at.monotonic < REPORT_SECONDS).then_some(report)
    }
}

fn log_changes(before: &Report, after: &Report) {
    let (old, new) = (&before.snapshot, &after.snapshot);
    for source in &new.sources {
        let was =
            old.source(&source.name).map_or((State::Ok, None), |s| (s.state, s.reason.as_ref()));
        let (name, reason) = (&source.name, source.reason.as_deref().unwrap_or_default());
        match source.state {
            state if (state, source.reason.as_ref()) == was => {}
            State::Ok => tracing::info!("source {name} is ok again"),
            // With no GPU there are no Xids to miss, and one line about GPUs is enough.
            State::Unsupported if name == "kmsg" && new.gpus.devices.is_empty() => {}
            State::Unsupported | State::Held => {
                tracing::info!("source {name} is {}: {reason}", source.state)
            }
            state => tracing::warn!("source {name} is {state}: {reason}"),
        }
    }
    for gpu in &new.gpus.devices {
        let was = old.gpus.devices.iter().find(|old| old.identity.uuid == gpu.identity.uuid);
        let (index, uuid) = (gpu.index, &gpu.identity.uuid);
        match &gpu.presence {
            presence if was.is_some_and(|was| was.presence == *presence) => {}
            Presence::Up => tracing::info!(uuid, name = gpu.identity.name, "GPU {index} is up"),
            Presence::Down(reason) => tracing::error!(uuid, "GPU {index} is down: {reason}"),
            Presence::Silent => {}
        }
    }
    for count in new.xids.iter().filter(|count| !old.xids.contains(count)) {
        let class = XidClass::of(count.xid).name();
        tracing::warn!(pci = %count.pci, class, count.count, count.unrepaired, "Xid {}", count.xid);
    }
}
