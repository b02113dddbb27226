//! The host thread. It reads the kernel's files and every workload's in one pass, so that they
//! share a window.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread::Thread;

use super::{Shared, lock, sleep_until};
use crate::collect::ebpf::Tracer;
use crate::collect::host::HostFiles;
use crate::collect::workload::{Wanted, WorkloadReader};
use crate::collect::{clock, node};
use crate::model::workload::Tick;

/// Ticks wait here for the report. Dropping one loses no time: the next covers its window.
const QUEUE: usize = 8;
/// From this release on, the driver gives pids of the caller's own namespace.
const LOCAL_PIDS_FROM: u32 = 595;

pub fn run(shared: &Shared, mut tracer: Option<Tracer>, inspector: &Thread) {
    let config = &shared.config;
    let (mut files, mut tracker) = (HostFiles::new(&config.paths), WorkloadReader::new(config));
    let in_host_namespace = node::in_host_pid_namespace(&config.paths);
    loop {
        let pauses = shared.probe.take_pauses();
        let at = clock::now();
        let host = files.read();
        let mut trace = tracer.as_mut().map(Tracer::drain);

        let (mut pids, complete, driver) = lock(&shared.gpus).compute_pids();
        if !in_host_namespace && driver.is_none_or(|major| major < LOCAL_PIDS_FROM) {
            pids = BTreeSet::new();
        }
        pids.extend(lock(&shared.reporters).pids(at.monotonic));
        let facts = Arc::clone(&lock(&shared.facts));
        let workloads =
            tracker.sample(&Wanted { pids: &pids, complete, facts: &facts }, at.monotonic);
        if let Some(trace) = &mut trace {
            tracker.assign(&mut trace.stalls, in_host_namespace);
        }
        let questions = tracker.questions();
        if std::mem::replace(&mut *lock(&shared.questions), questions.clone()) != questions {
            inspector.unpark();
        }

        let tick = Arc::new(Tick {
            at,
            host,
            workloads,
            pauses,
            trace,
            sees_all_processes: in_host_namespace,
        });
        let mut queue = lock(&shared.ticks);
        if queue.len() == QUEUE {
            queue.remove(0);
        }
        queue.push(Arc::clone(&tick));
        drop(queue);
        shared.host.put(tick);
        sleep_until(shared.next_tick(config.interval.as_secs_f64()));
    }
}
