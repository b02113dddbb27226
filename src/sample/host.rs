//! The host thread. It reads the kernel's files and every workload's in one pass, so that they
//! share a window.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::feed::{Context, Feed, GRACE_SECONDS, Running};
use super::probe::Probe;
use super::reporter::ReporterFeed;
use super::slot::Slot;
use super::workloads::WorkloadFeed;
use crate::collect::clock;
use crate::collect::ebpf::Tracer;
use crate::collect::host::HostFiles;
use crate::collect::node;
use crate::collect::workload::{Wanted, WorkloadReader};
use crate::lock::lock;
use crate::model::frame::Frame;
use crate::model::gpu::{Driver, Gpu, Gpus};
use crate::model::reading::{Gap, Reading};
use crate::model::source::{Source, SourceId};
use crate::model::tick::Tick;
use crate::model::time::Monotonic;

/// Ticks wait here for a frame. Dropping one loses no time: the next covers its window.
const QUEUE: usize = 8;
/// From this release on, the driver gives pids of the caller's own namespace.
const LOCAL_PIDS_FROM: u32 = 595;

pub struct HostFeed {
    latest: Slot<Arc<Tick>>,
    queue: Mutex<Vec<Arc<Tick>>>,
    /// `None` for a command that does not load it.
    ebpf: Option<Reading<()>>,
    gpu_users: Mutex<GpuUsers>,
}

#[derive(Clone, Default)]
struct GpuUsers {
    pids: BTreeSet<u32>,
    /// Some GPU's list is unknown.
    is_partial: bool,
    are_local_pids: bool,
}

pub fn start(
    context: &Arc<Context>,
    tracer: Option<Reading<Tracer>>,
    probe: &Running<Probe>,
    reporters: &Running<ReporterFeed>,
    workloads: &Running<WorkloadFeed>,
) -> std::io::Result<Running<HostFeed>> {
    let feed = HostFeed {
        latest: Slot::new(context.started, context.config.interval.as_secs_f64() + GRACE_SECONDS),
        queue: Mutex::default(),
        ebpf: tracer.as_ref().map(|tracer| tracer.as_ref().map(drop).map_err(Gap::clone)),
        gpu_users: Mutex::default(),
    };
    let (probe, reporters, workloads) = (probe.clone(), reporters.clone(), workloads.clone());
    Running::start("host", context, feed, move |feed, context| {
        feed.run(context, tracer.and_then(Result::ok), &probe, &reporters, &workloads);
    })
}

impl HostFeed {
    pub fn follow(&self, gpus: &Gpus) {
        let is_unknown = |gpu: &Gpu| !matches!(gpu.processes, Ok(_) | Err(Gap::Unsupported(_)));
        let release = gpus.driver.as_ref().and_then(Driver::release);
        *lock(&self.gpu_users) = GpuUsers {
            pids: gpus
                .devices
                .iter()
                .flat_map(Gpu::compute_processes)
                .map(|process| process.pid)
                .collect(),
            is_partial: gpus.devices.iter().any(is_unknown),
            are_local_pids: release.is_some_and(|(major, _)| major >= LOCAL_PIDS_FROM),
        };
    }

    fn run(
        &self,
        context: &Context,
        mut tracer: Option<Tracer>,
        probe: &Probe,
        reporters: &ReporterFeed,
        details: &Running<WorkloadFeed>,
    ) {
        let config = &context.config;
        let (mut files, mut reader) = (HostFiles::new(&config.paths), WorkloadReader::new(config));
        let in_host_namespace = node::in_host_pid_namespace(&config.paths);
        loop {
            let pauses = probe.take_pauses();
            let at = clock::now();
            let host = files.read();
            let mut trace = tracer.as_mut().map(Tracer::drain);

            let GpuUsers { mut pids, is_partial, are_local_pids } = lock(&self.gpu_users).clone();
            if !in_host_namespace && !are_local_pids {
                pids.clear();
            }
            pids.extend(reporters.pids(at.monotonic));
            if let Some(holdings) = details.new_holdings() {
                reader.hold(holdings);
            }
            let wanted = Wanted { pids: &pids, complete: !is_partial, facts: &details.facts() };
            let workloads = reader.sample(&wanted, at.monotonic);
            if let Some(trace) = &mut trace {
                reader.assign(&mut trace.stalls, in_host_namespace);
            }
            let (sees_all_processes, mps_servers) = (in_host_namespace, reader.mps_servers());
            let tick = Tick { at, host, workloads, pauses, trace, sees_all_processes, mps_servers };
            if details.ask_about(reader.queries(), &tick) {
                details.wake();
            }
            self.put(Arc::new(tick));
            probe.sleep_until(context.next_tick(config.interval.as_secs_f64()));
        }
    }

    fn put(&self, tick: Arc<Tick>) {
        let mut queue = lock(&self.queue);
        if queue.len() == QUEUE {
            queue.remove(0);
        }
        queue.push(Arc::clone(&tick));
        self.latest.put(tick);
    }
}

impl Feed for HostFeed {
    fn is_settled(&self, now: Monotonic) -> bool {
        self.latest.is_settled(now)
    }

    fn fill(&self, frame: &mut Frame) {
        // Held for both, so that the sources describe the last tick that frames have carried.
        let mut queue = lock(&self.queue);
        let (tick, age) = self.latest.get(frame.at.monotonic);
        (frame.ticks, frame.has_fresh_tick) = (std::mem::take(&mut *queue), tick.is_some());
        drop(queue);
        frame.sources.extend(Source::of_host(&tick.unwrap_or_default().host, age));
        if let Some(loaded) = &self.ebpf {
            // This thread reads the ring, so the ring is as fresh as the tick.
            let unread = (!frame.has_fresh_tick).then_some(&Gap::Stale);
            frame.sources.push(Source::new(SourceId::Ebpf, loaded.as_ref().err().or(unread), age));
        }
    }
}
