//! From the sampler's frames to the latest report, with a log line for each thing that changed.

use std::sync::{Arc, Mutex};

use super::history::link::Link;
use super::recall::{self, Memory};
use super::relay::Relay;
use super::{changes, log};
use crate::api::answers::{Answers, Later};
use crate::api::routes::FrameReply;
use crate::collect::{clock, node};
use crate::config::Config;
use crate::diagnose::{Answerer, Diagnoser};
use crate::lock::lock;
use crate::model::answer::Answer;
use crate::model::host::OwnUsage;
use crate::model::part::Parts;
use crate::model::question::{Question, Refusal, RunQuestion};
use crate::model::report::Report;
use crate::model::rules::{Limits, Rules};
use crate::model::runs::{Comparison, RunList};
use crate::model::snapshot::Snapshot;
use crate::model::stored::{Batch, Extent, Query, Reply};
use crate::model::time::Monotonic;
use crate::model::timeline::Timeline;
use crate::model::usage::{By, Sums};
use crate::sample::footprint::Footprint;
use crate::sample::{self, Privileged, Sampler};

/// Reports come every second, so one this old means that the daemon itself is stuck.
const REPORT_SECONDS: f64 = 15.0;

pub struct Pipeline {
    pub sampler: Sampler,
    /// `None` where no history is kept on disk.
    pub history: Option<Link>,
    node_name: Option<String>,
    footprint: Mutex<Footprint>,
    core: Mutex<Core>,
    /// Apart from the core, so that a scrape never waits for a diagnosis.
    latest: Mutex<Arc<Report>>,
}

struct Core {
    diagnoser: Diagnoser,
    rules: Rules,
    relay: Relay,
}

impl Pipeline {
    pub fn start(
        config: Config,
        privileged: Privileged,
        history: Option<Link>,
    ) -> std::io::Result<Self> {
        let rules = Rules {
            policy: config.policy.clone(),
            muted: config.muted.clone(),
            limits: config.limits,
            shown_processes: config.gpu_max_processes,
            gpu_patience: sample::gpu::patience(&config),
            expected_gpus: config.expected_gpus,
            runtime_dir: config.paths.own_runtime_dir().display().to_string(),
        };
        let at = clock::now();
        let empty =
            Report { snapshot: Snapshot { at, ..Snapshot::default() }, ..Report::default() };
        Ok(Self {
            node_name: node::name(&config.paths),
            history,
            sampler: Sampler::start(config, privileged)?,
            footprint: Mutex::new(Footprint::new(at.wall)),
            core: Mutex::new(Core {
                diagnoser: Diagnoser::at(at),
                rules,
                relay: Relay::new(at.monotonic),
            }),
            latest: Mutex::new(Arc::new(empty)),
        })
    }

    /// Waits for the next frame and makes the latest report of it.
    pub fn advance(&self) -> Arc<Report> {
        let mut frame = self.sampler.next_frame();
        let stored = self.history.as_ref().and_then(Link::status);
        frame.sources.extend(self.history.as_ref().map(|it| it.source(frame.at.monotonic)));
        frame.own = Some(OwnUsage {
            history_bytes: stored.map(|status| status.bytes),
            unclean_reboot: stored.and_then(|status| status.unclean_reboot),
            log_lines_dropped: log::dropped(),
            ..lock(&self.footprint).usage(frame.at.monotonic, frame.ready)
        });
        let report = {
            let core = &mut *lock(&self.core);
            let report = core.diagnoser.step(&frame, &core.rules);
            core.relay.note(frame, &core.rules);
            report
        };
        self.sampler.follow(&report);
        self.history.iter().filter(|_| report.is_urgent).for_each(Link::write_at_once);
        let before = std::mem::replace(&mut *lock(&self.latest), Arc::clone(&report));
        match (before.snapshot.ready, report.snapshot.ready) {
            (true, true) => changes::log(&before, &report),
            (false, true) => changes::log(&Report::default(), &report),
            (_, false) => {}
        }
        report
    }

    /// No frame is diagnosed meanwhile.
    pub fn diagnoser<T>(&self, with: impl FnOnce(&mut Diagnoser) -> T) -> T {
        with(&mut lock(&self.core).diagnoser)
    }

    /// What has changed since the frame at `saved`, and the time of the latest frame.
    pub fn export(&self, saved: Monotonic) -> (Batch, Monotonic) {
        self.diagnoser(|it| (it.export(saved), it.latest().snapshot.at.monotonic))
    }

    /// Takes `[policy]` and `[findings]` from a reloaded config.
    pub fn reload(&self, config: Config) {
        let rules = &mut lock(&self.core).rules;
        // The cap stays, since workloads keep their series for life.
        rules.limits = Limits { max_workloads: rules.limits.max_workloads, ..config.limits };
        (rules.policy, rules.muted) = (config.policy, config.muted);
    }
}

impl Memory for Pipeline {
    fn with_answerer<T>(&self, ask: impl FnOnce(&Answerer<'_>) -> T) -> T {
        ask(&lock(&self.core).diagnoser.answerer())
    }

    fn extent(&self) -> Extent {
        self.history.as_ref().and_then(Link::status).unwrap_or_default().extent
    }

    async fn fetch(&self, query: Query) -> Result<Reply, Refusal> {
        let off = || Refusal::unavailable("history.enabled is false");
        self.history.as_ref().ok_or_else(off)?.ask(query).await
    }
}

impl Answers for Pipeline {
    fn report(&self) -> Option<Arc<Report>> {
        let report = Arc::clone(&lock(&self.latest));
        (clock::monotonic() - report.snapshot.at.monotonic < REPORT_SECONDS).then_some(report)
    }

    fn node_name(&self) -> Option<&str> {
        self.node_name.as_deref()
    }

    fn why<'a>(&'a self, question: &'a Question) -> Later<'a, Answer> {
        Box::pin(recall::why(self, question))
    }

    fn parts<'a>(&'a self, question: &'a Question) -> Later<'a, Parts> {
        Box::pin(recall::parts(self, question))
    }

    fn timeline<'a>(&'a self, question: &'a Question) -> Later<'a, Timeline> {
        Box::pin(recall::timeline(self, question))
    }

    fn runs<'a>(&'a self, question: &'a RunQuestion) -> Later<'a, RunList> {
        Box::pin(recall::runs(self, question))
    }

    fn sums<'a>(&'a self, window: &'a Question, by: By) -> Later<'a, Sums> {
        Box::pin(recall::sums(self, window, by))
    }

    fn compare<'a>(&'a self, a: &'a str, b: &'a str) -> Later<'a, Comparison> {
        Box::pin(recall::comparison(self, a, b))
    }

    fn frame(&self, number: Option<u64>) -> FrameReply {
        let (core, now) = (&mut *lock(&self.core), clock::monotonic());
        match number {
            Some(number) => core.relay.get(now, number),
            None => core.relay.open(now, core.diagnoser.recap(), core.diagnoser.latest()),
        }
    }
}
