//! Surveys what the schedulers have given out, with the worker reading what is not ours to read.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::known::PERIOD_SECONDS;
use super::processes::{Question, Reply};
use crate::collect::clock;
use crate::collect::workload::{Holding, Holdings, PodDevices, Privileged};
use crate::config::Paths;
use crate::lock::lock;
use crate::model::process::{Details, ProcessKey, ProcessQuery};
use crate::model::reading::{Gap, Reading};
use crate::model::source::{Source, SourceId};
use crate::model::time::Monotonic;

#[derive(Default)]
pub struct Allocations {
    /// On a node without GPUs there is nothing to give.
    pub has_gpus: AtomicBool,
    /// What the host thread has not taken yet.
    news: Mutex<Option<Vec<Holding>>>,
    /// When they were last surveyed, and with what result.
    state: Mutex<Option<(Monotonic, Option<Reading<()>>)>>,
}

impl Allocations {
    pub fn survey_if_due(
        &self,
        holdings: &mut Holdings,
        paths: &Paths,
        ask: &mut impl FnMut(Option<&Question>) -> Reading<Reply>,
    ) {
        let now = clock::monotonic();
        let last = lock(&self.state).as_ref().map_or(Monotonic::LONG_AGO, |(at, _)| *at);
        if self.has_gpus.load(Ordering::Relaxed) && now - last >= PERIOD_SECONDS * 0.9 {
            let (found, state) = holdings.survey(paths, &mut Worker(ask));
            *lock(&self.news) = Some(found);
            *lock(&self.state) = Some((now, state));
        }
    }

    pub fn take_news(&self) -> Option<Vec<Holding>> {
        lock(&self.news).take()
    }

    /// `None` on a node that has had no job or pod.
    pub fn source(&self, now: Monotonic) -> Option<Source> {
        let (at, state) = lock(&self.state).clone()?;
        Some(Source::new(SourceId::Allocations, state?.err().as_ref(), (now - at).max(0.0)))
    }
}

struct Worker<F>(F);

impl<F: FnMut(Option<&Question>) -> Reading<Reply>> Privileged for Worker<F> {
    fn details(&mut self, process: ProcessKey) -> Reading<Details> {
        let query = ProcessQuery::only_peering(process);
        match self.0(Some(&Question::Inspect(query)))? {
            Reply::Facts(facts) => Ok(facts.details),
            _ => Ok(Details::default()),
        }
    }

    fn pod_devices(&mut self) -> Reading<PodDevices> {
        match self.0(Some(&Question::PodDevices))? {
            Reply::PodDevices(devices) => devices,
            _ => Err(Gap::Stale),
        }
    }
}
