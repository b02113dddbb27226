//! From samples to the latest report, with a log line for each thing that changed.

use std::sync::{Arc, Mutex};

use super::changes;
use super::log;
use crate::collect::clock;
use crate::diagnose::Diagnoser;
use crate::model::answer::{Answer, Timeline};
use crate::model::host::OwnUsage;
use crate::model::report::Report;
use crate::model::snapshot::Snapshot;
use crate::sample::footprint::Footprint;
use crate::sample::{Sampler, lock};
use crate::web::Answers;

/// Reports come every second, so one this old means that the daemon itself is stuck.
const REPORT_SECONDS: f64 = 15.0;

pub struct Pipeline {
    pub sampler: Sampler,
    footprint: Mutex<Footprint>,
    diagnoser: Mutex<Diagnoser>,
    latest: Mutex<Arc<Report>>,
}

impl Pipeline {
    pub fn new(sampler: Sampler) -> Self {
        let at = clock::now();
        let empty =
            Report { snapshot: Snapshot { at, ..Snapshot::default() }, ..Report::default() };
        Self {
            sampler,
            footprint: Mutex::new(Footprint::new(at.wall)),
            diagnoser: Mutex::default(),
            latest: Mutex::new(Arc::new(empty)),
        }
    }

    /// Waits for the next samples and makes them the latest report.
    pub fn advance(&self) -> Arc<Report> {
        self.sampler.wait_for_samples();
        let ready = self.sampler.is_ready();
        let mut snapshot = self.sampler.snapshot();
        snapshot.own = Some(OwnUsage {
            log_lines_dropped: log::dropped(),
            ..lock(&self.footprint).usage(snapshot.at.monotonic, ready)
        });
        let report = Arc::new(lock(&self.diagnoser).report(snapshot, ready));
        let before = std::mem::replace(&mut *lock(&self.latest), Arc::clone(&report));
        if ready {
            let nothing = Report::default();
            changes::log(if before.ready { &before } else { &nothing }, &report);
        }
        report
    }
}

impl Answers for Pipeline {
    fn report(&self) -> Option<Arc<Report>> {
        let report = Arc::clone(&lock(&self.latest));
        (clock::monotonic() - report.snapshot.at.monotonic < REPORT_SECONDS).then_some(report)
    }

    fn why(&self, since: f64, workload: Option<&str>) -> Result<Answer, String> {
        let latest = Arc::clone(&lock(&self.latest));
        lock(&self.diagnoser).why(&latest, since, workload)
    }

    fn timeline(&self, since: f64, workload: Option<&str>) -> Result<Timeline, String> {
        let latest = Arc::clone(&lock(&self.latest));
        lock(&self.diagnoser).timeline(&latest, since, workload)
    }
}
