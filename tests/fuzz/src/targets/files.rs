//! The collectors, on a tree whose files the input rewrites between samples.

use std::collections::BTreeMap;
use std::sync::Arc;

use steadyd::collect::host::HostFiles;
use steadyd::collect::kmsg::KernelLog;
use steadyd::collect::nfs::NfsStats;
use steadyd::collect::nvswitch::SwitchWatch;
use steadyd::collect::sockets::SocketTraffic;
use steadyd::collect::waits::Watcher;
use steadyd::collect::workload::{
    Holdings, PodDevices, Privileged, Wanted, WorkloadReader, inspect, pod_devices,
};
use steadyd::collect::{node, owners, pci, rdma, settings, state};
use steadyd::model::frame::Frame;
use steadyd::model::gpu::{GpuEvent, MAX_GPUS};
use steadyd::model::kmsg::KernelEvent;
use steadyd::model::look::LookQuery;
use steadyd::model::policy::Profile;
use steadyd::model::process::{Details, Facts, ProcessKey, ProcessQuery};
use steadyd::model::rdma::PortReading;
use steadyd::model::reading::Reading;
use steadyd::model::setting::Settings;
use steadyd::model::source::{Source, SourceId};
use steadyd::model::state::Maintenance;
use steadyd::model::tick::Tick;

use crate::check;
use crate::daemon::{CONFIG, Daemon, PIDS};
use crate::tree::{self, PATHS};
use steadyd::model::time::Monotonic;
use steadyd::model::trouble::TroubleReport;
use steadyd::model::xid::{XidOrigin, XidReport};

pub const HOST: &[&str] = &[
    "proc/buddyinfo",
    "proc/meminfo",
    "proc/pressure/",
    "proc/stat",
    "proc/vmstat",
    "sys/kernel/mm/transparent_hugepage/*",
    "sys/kernel/mm/transparent_hugepage/enabled",
    "sys/kernel/mm/transparent_hugepage/hpage_pmd_size",
    "sys/kernel/mm/transparent_hugepage/khugepaged/full_scans",
];

pub fn host(input: &[u8]) {
    let (mut daemon, mut files) = (Daemon::new(), None);
    tree::edit(input, HOST, || {
        let host = files.get_or_insert_with(|| HostFiles::new(&PATHS)).read();
        daemon.sample(|_, tick| tick.host = host);
    });
    daemon.check();
}

/// The files of every tick, without the cost of diagnosing. Each gets the text before a NUL, and
/// then the text after it.
pub fn counters(input: &[u8]) {
    let mut kept = HostFiles::new(&PATHS);
    for text in input.splitn(2, |byte| *byte == 0) {
        for file in ["buddyinfo", "meminfo", "pressure/memory", "stat", "vmstat"] {
            std::fs::write(PATHS.procfs.join(file), text).unwrap();
        }
        let host = kept.read();
        let ratios = host.fragmentation.iter().flatten().map(|node| node.ratio);
        ratios.for_each(|ratio| assert!((0.0..=1.0).contains(&ratio), "{ratio}"));

        // No other line, and no earlier reading, changes what a sound line says.
        let text = String::from_utf8_lossy(text);
        if let Some(stalls) = only_value(&text, "compact_stall", "") {
            assert_eq!(host.vmstat.unwrap().compaction_stalls, Some(stalls));
        }
        if let Some(kilobytes) = only_value(&text, "MemFree:", " kB") {
            assert_eq!(host.memory.unwrap().free, Some(kilobytes * 1024));
        }
    }
}

/// The value of a key that comes once, on a whole line as the kernel writes it.
fn only_value(text: &str, key: &str, unit: &str) -> Option<u64> {
    let name = key.trim_end_matches(':');
    let mut lines = text.split_inclusive('\n').filter(|line| line.contains(name));
    let line = lines.next().filter(|_| lines.next().is_none())?.strip_suffix('\n')?;
    let digits = line.strip_prefix(key)?.strip_prefix(' ')?.trim_start_matches(' ');
    let digits = digits.strip_suffix(unit)?;
    digits.parse().ok().filter(|_| digits.len() < 16 && !digits.starts_with('+'))
}

fn workloads(input: &[u8], files: &[&str], learn: fn() -> BTreeMap<ProcessKey, Facts>) {
    let (mut daemon, mut tracker) = (Daemon::new(), WorkloadReader::new(&CONFIG));
    tree::edit(input, files, || {
        let wanted = Wanted { pids: &PIDS, complete: true, facts: &learn() };
        daemon.sample(|_, tick| tick.workloads = tracker.sample(&wanted, tick.at.monotonic));
    });
    daemon.check();
}

pub const CGROUP: &[&str] = &["sys/fs/cgroup/"];

pub fn cgroup(input: &[u8]) {
    workloads(input, CGROUP, BTreeMap::new);
}

pub const PROCESS: &[&str] =
    &["proc/7/", "proc/8/", "proc/9/", "etc/passwd", "var/lib/docker/", "var/log/"];

pub fn process(input: &[u8]) {
    workloads(input, PROCESS, || {
        let process = ProcessKey { pid: 7, started: 100 };
        let pod = Some("1f2e3d4c-0000-4111-8222-0123456789ab".into());
        let question = ProcessQuery {
            with_disks: true,
            process,
            pod,
            container: Some("a".repeat(64)),
            thorough: true,
            only_peering: false,
        };
        let facts = inspect(&PATHS, &question);
        check::json(&serde_json::to_value(&facts).unwrap());
        for name in facts.details.environment.iter().flat_map(BTreeMap::keys) {
            let starts = ["RANK", "SLURM_", "CUDA_", "PYTORCH_", "FLAGS_"];
            assert!(starts.iter().any(|start| name.starts_with(start)), "{name} got out");
        }
        [(process, facts)].into()
    });
}

pub const WAITS: &[&str] =
    &["proc/7/task/", "proc/7/mount", "proc/7/maps", "proc/diskstats", "proc/self/"];

pub fn waits(input: &[u8]) {
    let (mut daemon, mut tracker) = (Daemon::new(), WorkloadReader::new(&CONFIG));
    let mut watcher = Watcher::new(PATHS.clone(), Arc::default());
    tree::edit(input, WAITS, || {
        let wanted = Wanted { pids: &PIDS, complete: true, facts: &BTreeMap::new() };
        let until = steadyd::collect::clock::monotonic() + 0.0002;
        let look = watcher.look(&LookQuery { pids: vec![7], all_ranks: vec![7], until });
        daemon.sample(|frame, tick| {
            tick.workloads = tracker.sample(&wanted, tick.at.monotonic);
            frame.looks.push(look);
            frame.nfs = NfsStats::open(&PATHS).read().unwrap_or_default().into();
        });
    });
    daemon.check();
}

pub const SETTINGS: &[&str] = &[
    "etc/fstab",
    "etc/hostname",
    "etc/sysctl",
    "etc/tuned/",
    "proc/cmdline",
    "proc/swaps",
    "proc/sys/kernel/random/boot_id",
    "proc/sys/vm/dirty_bytes",
    "proc/sys/vm/swappiness",
    "proc/uptime",
    "sys/devices/system/cpu/",
    "sys/kernel/mm/transparent_hugepage/*",
    "sys/kernel/mm/transparent_hugepage/defrag",
    "var/lib/steadyd/",
];

pub fn settings(input: &[u8]) {
    let mut daemon = Daemon::new();
    daemon.rules.policy.profile = Profile::Strict;
    tree::edit(input, SETTINGS, || {
        let (observed, claims) = (settings::observe(&PATHS), owners::claims(&PATHS));
        node::name(&PATHS).inspect(|name| check::label(name));
        daemon.sample(|frame, _| {
            let boot_id = node::boot_id(&PATHS);
            let maintenance = state::orders(&PATHS).and_then(|orders| {
                Ok(Maintenance {
                    held_until: orders.held_until(frame.at.wall),
                    paused: orders.is_paused(&boot_id),
                    enforcer: state::status(&PATHS, &boot_id)?,
                })
            });
            frame.sources.push(Source::new(SourceId::State, maintenance.as_ref().err(), 0.0));
            frame.maintenance = maintenance.unwrap_or_default();
            frame.node = node::read_node(&PATHS);
            frame.settings = Some(Arc::new(Settings { observed, claims }));
        });
    });
    daemon.check();
}

pub const DEVICES: &[&str] = &["dev/kmsg", "sys/bus/pci/", "proc/1/comm", "proc/12/"];

pub fn read_devices(frame: &mut Frame) {
    let now = frame.at.monotonic;
    let found = |at: Option<Monotonic>, event| {
        let at = at.map_or(now, |at| at.min(now));
        match event {
            KernelEvent::Xid(event) => {
                frame.xids.push(XidReport { at, origin: XidOrigin::KernelLog, event, times: 1 })
            }
            KernelEvent::Trouble(event) => {
                frame.troubles.push(TroubleReport { at, event, times: 1 })
            }
        }
    };
    KernelLog::open(&PATHS).unwrap().drain(found).unwrap();
    frame.node.sees_every_gpu = true;
    frame.node.switches = SwitchWatch::default().read(&PATHS);
    frame.gpu_events.push(GpuEvent::BusScanned(pci::nvidia_gpus(&PATHS.sysfs)));
}

pub fn devices(input: &[u8]) {
    let mut daemon = Daemon::new();
    tree::edit(input, DEVICES, || daemon.sample(|frame, _| read_devices(frame)));
    daemon.check();
}

pub const NETWORK: &[&str] = &["sys/class/", "proc/net/dev"];

pub fn read_network(frame: &mut Frame, traffic: &mut SocketTraffic) {
    let product_data = rdma::ProductData::default();
    let read = |files: rdma::PortFiles| {
        let port = files.describe();
        let (link, counters) = (files.link(&port.link_layer), files.counters(&mut Vec::new()));
        let is_wanted = !product_data.is_for_switch_management(&files);
        is_wanted.then(|| Arc::new(PortReading { link, counters, ..port }))
    };
    frame.ports = Some(rdma::ports(&PATHS.sysfs).into_iter().filter_map(read).collect());
    frame.socket_bytes = traffic.read();
}

pub fn network(input: &[u8]) {
    let (mut daemon, mut traffic) = (Daemon::new(), SocketTraffic::new(&PATHS.procfs));
    tree::edit(input, NETWORK, || daemon.sample(|frame, _| read_network(frame, &mut traffic)));
    daemon.check();
    assert!(daemon.diagnoser.answerer().parts(Vec::new()).is_plausible());
}

pub const ALLOCATIONS: &[&str] = &[
    "etc/slurm/",
    "proc/10/",
    "proc/11/",
    "sys/fs/cgroup/freezer/kubepods/",
    "sys/fs/cgroup/freezer/slurm/",
    "var/lib/kubelet/",
];

/// What the workload worker would do, without its process.
struct InPlace;

impl Privileged for InPlace {
    fn details(&mut self, process: ProcessKey) -> Reading<Details> {
        let question = ProcessQuery::only_peering(process);
        Ok(inspect(&PATHS, &question).details)
    }

    fn pod_devices(&mut self) -> Reading<PodDevices> {
        pod_devices(&PATHS.rootfs)
    }
}

pub fn read_allocations(frame: &mut Frame, tick: &mut Tick, reader: &mut WorkloadReader<'_>) {
    // Afresh, since a job that is known is not read again.
    let (holdings, state) = Holdings::default().survey(&PATHS, &mut InPlace);
    assert!(holdings.iter().all(|it| it.devices.len() <= 2 * MAX_GPUS as usize));
    let source = |state: Reading<()>| Source::new(SourceId::Allocations, state.err().as_ref(), 0.0);
    frame.sources.extend(state.map(source));
    reader.hold(holdings);
    let wanted = Wanted { pids: &PIDS, complete: true, facts: &BTreeMap::new() };
    tick.workloads = reader.sample(&wanted, tick.at.monotonic);
}

pub fn allocations(input: &[u8]) {
    let (mut daemon, mut reader) = (Daemon::new(), WorkloadReader::new(&CONFIG));
    tree::edit(input, ALLOCATIONS, || {
        daemon.sample(|frame, tick| read_allocations(frame, tick, &mut reader));
    });
    daemon.check();
}
