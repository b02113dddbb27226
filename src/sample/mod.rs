//! Threads, workers and deadlines. Each source that can hang has a thread of its own, and leaves
//! its latest reading where a snapshot can take it without waiting.

pub mod footprint;
pub mod gpu;
mod host;
pub mod inspector;
mod kernel_log;
pub mod privileges;
mod probe;
mod quarantine;
mod reporter;
mod settings;
mod slot;
pub mod worker;

use std::collections::BTreeMap;
use std::os::unix::net::UnixDatagram;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use self::slot::Slot;
use crate::collect::clock::{self, sleep_until};
use crate::collect::ebpf::Tracer;
use crate::collect::kmsg::KernelLog;
use crate::config::Config;
use crate::diagnose::track::gpus::GpuTracker;
use crate::diagnose::track::xids::XidTracker;
use crate::model::finding::Kind;
use crate::model::policy::Policy;
use crate::model::reading::{Gap, Problem, Reading};
use crate::model::setting::Settings;
use crate::model::snapshot::{Limits, NodeFacts, Snapshot};
use crate::model::source::{Source, SourceId};
use crate::model::state::Maintenance;
use crate::model::time::Monotonic;
use crate::model::workload::{Facts, ProcessKey, ProcessQuery, Tick};

/// How long after it was due a reading still counts as fresh.
const GRACE_SECONDS: f64 = 8.0;

/// What has to be opened before privileges are dropped.
pub struct Privileged {
    kernel_log: Reading<KernelLog>,
    /// `None` for a command that is too brief to need it.
    tracer: Option<Reading<Tracer>>,
    keeper: Option<worker::Worker>,
    reporter: Option<Reading<UnixDatagram>>,
}

impl Privileged {
    pub fn for_a_glance(config: &Config) -> Self {
        let kernel_log = if config.gpu_enabled {
            KernelLog::open(&config.paths)
        } else {
            Err(Gap::Known(Problem::GpusTurnedOff))
        };
        Self { kernel_log, tracer: None, keeper: None, reporter: None }
    }

    pub fn for_the_daemon(config: &Config, reporter: Reading<UnixDatagram>) -> Self {
        let keeper = inspector::start_keeper(&config.paths);
        Self {
            keeper,
            reporter: Some(reporter),
            tracer: Some(Tracer::load(config)),
            ..Self::for_a_glance(config)
        }
    }
}

struct Shared {
    config: Config,
    started: Monotonic,
    stopping: AtomicBool,
    host: Slot<Arc<Tick>>,
    ticks: Mutex<Vec<Arc<Tick>>>,
    ebpf: Option<Reading<()>>,
    reporter: Option<Reading<()>>,
    reporters: Mutex<reporter::Reporters>,
    inspector: Slot<Reading<()>>,
    questions: Mutex<Vec<ProcessQuery>>,
    facts: Mutex<Arc<BTreeMap<ProcessKey, Facts>>>,
    probe: probe::Probe,
    gpu: Slot<Reading<()>>,
    gpus: Mutex<GpuTracker>,
    gpu_worker_alive: AtomicBool,
    keeper_lost: AtomicBool,
    kernel_log: Slot<Reading<()>>,
    xids: Mutex<XidTracker>,
    settings: Slot<(NodeFacts, Arc<Settings>)>,
    maintenance: Slot<Reading<Maintenance>>,
    /// The part of the config that a reload replaces.
    rules: Mutex<(Policy, Vec<Kind>, Limits)>,
}

impl Shared {
    /// The next multiple of `period` from the start, so that all threads sample the same windows.
    fn next_tick(&self, period: f64) -> Monotonic {
        self.started + (((clock::monotonic() - self.started) / period).floor() + 1.0) * period
    }

    fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Another thread can end the wait early.
fn park_until(monotonic: Monotonic) {
    std::thread::park_timeout(Duration::from_secs_f64((monotonic - clock::monotonic()).max(0.0)));
}

#[derive(Clone)]
pub struct Sampler {
    shared: Arc<Shared>,
    gpu_thread: std::thread::Thread,
}

impl Sampler {
    pub fn start(config: Config, privileged: Privileged) -> std::io::Result<Self> {
        let started = clock::monotonic();
        let gpu_patience = gpu::period(&config) + GRACE_SECONDS;
        let shared = Arc::new(Shared {
            started,
            stopping: AtomicBool::new(false),
            host: Slot::new(started, config.interval.as_secs_f64() + GRACE_SECONDS),
            ticks: Mutex::default(),
            ebpf: privileged
                .tracer
                .as_ref()
                .map(|tracer| tracer.as_ref().map(drop).map_err(Gap::clone)),
            inspector: Slot::new(started, inspector::PERIOD_SECONDS + GRACE_SECONDS),
            questions: Mutex::default(),
            reporter: privileged
                .reporter
                .as_ref()
                .map(|socket| socket.as_ref().map(drop).map_err(Gap::clone)),
            reporters: Mutex::default(),
            facts: Mutex::default(),
            probe: probe::Probe::new(started),
            gpu: Slot::new(started, gpu_patience),
            gpus: Mutex::new(GpuTracker::new(gpu_patience, config.gpu_max_processes)),
            gpu_worker_alive: AtomicBool::new(false),
            keeper_lost: AtomicBool::new(false),
            kernel_log: Slot::new(started, 6.0 + GRACE_SECONDS),
            xids: Mutex::default(),
            settings: Slot::new(started, settings::PERIOD_SECONDS + GRACE_SECONDS),
            maintenance: Slot::new(started, settings::PERIOD_SECONDS + GRACE_SECONDS),
            rules: Mutex::new((config.policy.clone(), config.muted.clone(), config.limits)),
            config,
        });
        let spawn = |name: &str, body: Box<dyn FnOnce(&Shared) + Send>| {
            let shared = Arc::clone(&shared);
            std::thread::Builder::new().name(name.into()).spawn(move || body(&shared))
        };
        if let Some(Ok(socket)) = privileged.reporter {
            spawn("reporter", Box::new(move |shared| reporter::run(shared, &socket)))?;
        }
        spawn("probe", Box::new(probe::run))?;
        let settings = spawn("settings", Box::new(settings::run))?.thread().clone();
        let inspector =
            spawn("workloads", Box::new(|shared| inspector::run(shared, privileged.keeper)))?
                .thread()
                .clone();
        let tracer = privileged.tracer.and_then(Result::ok);
        spawn("host", Box::new(move |shared| host::run(shared, tracer, &inspector)))?;
        spawn("kernel-log", Box::new(|shared| kernel_log::run(shared, privileged.kernel_log)))?;
        let gpu_thread =
            spawn("gpu", Box::new(move |shared| gpu::run(shared, &settings)))?.thread().clone();
        Ok(Self { shared, gpu_thread })
    }

    /// Whether every source has answered, or timed out, at least once.
    pub fn is_ready(&self) -> bool {
        let (shared, now) = (&self.shared, clock::monotonic());
        shared.host.is_settled(now)
            && shared.probe.is_settled(now)
            && shared.settings.is_settled(now)
            && shared.maintenance.is_settled(now)
            && shared.inspector.is_settled(now)
            && shared.gpu.is_settled(now)
            && shared.kernel_log.is_settled(now)
    }

    /// Only a restart can bring a keeper back: this process no longer has its capabilities.
    pub fn has_lost_keeper(&self) -> bool {
        self.shared.keeper_lost.load(Ordering::Relaxed)
    }

    /// Sleeps until the next samples are in, and for a second at most.
    pub fn wait_for_samples(&self) {
        if self.is_ready() {
            let period = self.shared.config.interval.as_secs_f64().min(1.0);
            sleep_until(self.shared.next_tick(period) + period * 0.15);
        } else {
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let (shared, at) = (&self.shared, clock::now());
        let now = at.monotonic;
        let new_ticks = std::mem::take(&mut *lock(&shared.ticks));
        let (tick, host_age) = shared.host.get(now);
        let (has_fresh_tick, tick) = (tick.is_some(), tick.unwrap_or_default());
        let (wakeups, probe_age) = shared.probe.wakeups(now);
        let mut sources: Vec<Source> = Source::of_host(&tick.host, host_age).collect();
        sources.extend([
            Source::new(SourceId::Probe, wakeups.is_none().then_some(&Gap::Stale), probe_age),
            shared.gpu.source(SourceId::Gpu, now),
            shared.kernel_log.source(SourceId::KernelLog, now),
            shared.inspector.source(SourceId::Workloads, now),
        ]);
        // The host thread reads the ring, so the ring is as fresh as the tick.
        let unread = (!has_fresh_tick).then_some(&Gap::Stale);
        sources.extend(
            shared.ebpf.iter().map(|loaded| {
                Source::new(SourceId::Ebpf, loaded.as_ref().err().or(unread), host_age)
            }),
        );
        sources.extend(
            shared
                .reporter
                .iter()
                .map(|open| Source::new(SourceId::Reporter, open.as_ref().err(), 0.0)),
        );
        let (settings, settings_age) = shared.settings.get(now);
        let gap = settings.as_ref().map_or(Some(&Gap::Stale), |(_, settings)| settings.failure());
        sources.push(Source::new(SourceId::Settings, gap, settings_age));
        let (node, settings) = settings.unwrap_or_default();
        if !node.lacks.is_empty() {
            sources.push(Source::new(
                SourceId::Host,
                Some(&Gap::Unsupported(node.lacks.join("; "))),
                settings_age,
            ));
        }
        let (maintenance, maintenance_age) = shared.maintenance.get(now);
        let maintenance = maintenance.unwrap_or(Err(Gap::Stale));
        sources.push(Source::new(SourceId::State, maintenance.as_ref().err(), maintenance_age));
        let maintenance = maintenance.unwrap_or_default();
        let (policy, muted, limits) = lock(&shared.rules).clone();
        let gpus = lock(&shared.gpus).view(now);
        let xids = lock(&shared.xids).counts(at, &gpus);
        Snapshot {
            at,
            sources,
            tick,
            has_fresh_tick,
            new_ticks,
            // The cap is not reloaded, since workloads keep their series for life.
            limits: Limits { max_workloads: shared.config.limits.max_workloads, ..limits },
            inbox: lock(&shared.reporters).take(),
            runtime_dir: shared.config.paths.own_runtime_dir().display().to_string(),
            wakeups,
            gpus,
            xids,
            own: None,
            node,
            settings,
            maintenance,
            policy,
            muted,
        }
    }

    /// Takes `[policy]` and `[findings]` from a reloaded config.
    pub fn reload(&self, config: &Config) {
        *lock(&self.shared.rules) = (config.policy.clone(), config.muted.clone(), config.limits);
    }

    /// Gives the GPU worker a moment to close NVML. One that is hung dies with this process.
    pub fn stop(&self, patience: Duration) {
        self.shared.stopping.store(true, Ordering::Relaxed);
        self.gpu_thread.unpark();
        let deadline = clock::monotonic() + patience.as_secs_f64();
        while self.shared.gpu_worker_alive.load(Ordering::Relaxed) && clock::monotonic() < deadline
        {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}
