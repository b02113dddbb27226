//! Threads, workers and deadlines. Each source that can hang has a thread of its own, and the
//! sampler gathers what they have read into frames.

mod feed;
pub mod footprint;
pub mod gpu;
mod host;
mod kernel_log;
mod nfs;
pub mod privileges;
mod probe;
pub mod rdma;
mod reporter;
mod settings;
mod slot;
pub mod supervisor;
pub mod worker;
pub mod workloads;
mod xids;

use std::os::unix::net::UnixDatagram;
use std::sync::Arc;
use std::time::Duration;

use self::feed::{Context, Feed, Running};
use self::gpu::GpuFeed;
use self::host::HostFeed;
use self::probe::Probe;
use self::reporter::ReporterFeed;
use self::supervisor::Supervisor;
use self::workloads::WorkloadFeed;
use self::xids::XidQueue;
use crate::collect::clock;
use crate::collect::ebpf::Tracer;
use crate::collect::kmsg::KernelLog;
use crate::collect::nfs::NfsStats;
use crate::collect::rdma::ProductData;
use crate::config::Config;
use crate::model::frame::Frame;
use crate::model::reading::Reading;
use crate::model::report::Report;

/// The share of a tick that the sources have to answer in. By default it ends on the probe's beat.
const FRAME_LAG: f64 = 0.125;
/// A frame that wakes this late has been through a pause.
const PAUSED_SECONDS: f64 = 2.0;
const CATCHING_UP: Duration = Duration::from_millis(500);

/// What has to be opened before privileges are dropped.
pub struct Privileged {
    kernel_log: Reading<KernelLog>,
    /// `None` for a command that is too brief to need it.
    tracer: Option<Reading<Tracer>>,
    nfs: NfsStats,
    adapters: ProductData,
    keeper: Option<Supervisor>,
    reporter: Option<Reading<UnixDatagram>>,
}

impl Privileged {
    pub fn for_a_glance(config: &Config) -> Self {
        Self {
            kernel_log: KernelLog::open(&config.paths),
            nfs: NfsStats::open(&config.paths),
            adapters: ProductData::open(&config.paths.sysfs),
            tracer: None,
            keeper: None,
            reporter: None,
        }
    }

    pub fn for_the_daemon(config: &Config, reporter: Reading<UnixDatagram>) -> Self {
        let keeper = workloads::processes::start_keeper(&config.paths);
        Self {
            keeper,
            reporter: Some(reporter),
            tracer: Some(Tracer::load(config)),
            ..Self::for_a_glance(config)
        }
    }
}

pub struct Sampler {
    context: Arc<Context>,
    feeds: Vec<Arc<dyn Feed>>,
    host: Running<HostFeed>,
    probe: Running<Probe>,
    gpu: Running<GpuFeed>,
    workloads: Running<WorkloadFeed>,
    reporters: Running<ReporterFeed>,
}

impl Sampler {
    pub fn start(config: Config, privileged: Privileged) -> std::io::Result<Self> {
        let (context, xids) = (Arc::new(Context::new(config)), Arc::new(XidQueue::default()));
        let reporters = reporter::start(&context, privileged.reporter)?;
        let probe = probe::start(&context)?;
        let settings = settings::start(&context)?;
        let workloads = workloads::start(&context, privileged.keeper)?;
        let host = host::start(&context, privileged.tracer, &probe, &reporters, &workloads)?;
        let kernel_log = kernel_log::start(&context, privileged.kernel_log, &xids)?;
        let gpu = gpu::start(&context, &settings, &xids)?;
        let nfs = nfs::start(&context, privileged.nfs)?;
        let rdma = rdma::start(&context, privileged.adapters)?;
        let feeds = vec![
            host.feed(),
            probe.feed(),
            gpu.feed(),
            kernel_log.feed(),
            xids,
            workloads.feed(),
            nfs.feed(),
            rdma.feed(),
            reporters.feed(),
            settings.feed(),
        ];
        Ok(Self { context, feeds, host, probe, gpu, workloads, reporters })
    }

    /// Sleeps until the next samples are in, and for a second at most.
    pub fn next_frame(&self) -> Frame {
        if self.is_ready() {
            let period = self.context.config.interval.as_secs_f64().min(1.0);
            let due = self.context.next_tick(period) + period * FRAME_LAG;
            self.probe.sleep_until(due);
            // The sources were paused too, and would look stale if they had no time to catch up.
            if clock::monotonic() - due > PAUSED_SECONDS {
                std::thread::sleep(CATCHING_UP);
            }
        } else {
            std::thread::sleep(Duration::from_millis(20));
        }
        let mut frame = Frame { ready: self.is_ready(), at: clock::now(), ..Frame::default() };
        self.feeds.iter().for_each(|feed| feed.fill(&mut frame));
        frame.sources.sort_by_key(|source| source.id);
        frame
    }

    /// Says what to sample from now on: the workloads of the processes on the report's GPUs, and
    /// the tasks of its ranks that are losing time.
    pub fn follow(&self, report: &Report) {
        self.host.follow(&report.snapshot.gpus);
        let all_ranks = report.snapshot.runs.iter().flat_map(|run| run.pids()).collect();
        let has_found_gpus = self.workloads.note_gpus(!report.snapshot.gpus.devices.is_empty());
        if self.workloads.look_at(report.closer_look.clone(), all_ranks) || has_found_gpus {
            self.workloads.wake();
        }
    }

    pub fn hear_reporters_on(&self, socket: Reading<UnixDatagram>) {
        self.reporters.replace_socket(socket);
    }

    fn is_ready(&self) -> bool {
        let now = clock::monotonic();
        self.feeds.iter().all(|feed| feed.is_settled(now))
    }

    /// Only a restart can bring a keeper back: this process no longer has its capabilities.
    pub fn has_lost_keeper(&self) -> bool {
        self.workloads.has_lost_keeper()
    }

    /// Gives the GPU worker a moment to close NVML. One that is hung dies with this process.
    pub fn stop(&self, patience: Duration) {
        self.context.stop();
        self.gpu.wake();
        let deadline = clock::monotonic() + patience.as_secs_f64();
        while self.gpu.has_worker() && clock::monotonic() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}
