//! The table of targets. `README.md` says which parsers each one reaches.

mod files;
pub mod history;
mod messages;
pub mod recording;
pub mod remote;
mod text;

use crate::{edits, numbers};

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// How the paths start that it rewrites in the tree.
    pub files: &'static [&'static str],
    /// Where below `src` its dictionary comes from.
    pub sources: &'static [&'static str],
    /// A mutation of its own. `None` leaves the turn to libFuzzer.
    pub mutate: fn(data: &mut [u8], size: usize, seed: u32) -> Option<usize>,
}

type Paths = &'static [&'static str];

const fn row(name: &'static str, run: fn(&[u8]), files: Paths, sources: Paths) -> Target {
    Target { name, run, files, sources, mutate: numbers::swap }
}

/// One whose input is a list of edits.
const fn edited(name: &'static str, run: fn(&[u8])) -> Target {
    Target { mutate: edits::draw, ..row(name, run, &[], &[]) }
}

#[rustfmt::skip]
pub const TARGETS: &[Target] = &[
    row("host", files::host, files::HOST, &["collect/vmstat.rs", "collect/meminfo.rs", "collect/thp.rs"]),
    row("counters", files::counters, &[], &["collect/vmstat.rs", "collect/meminfo.rs"]),
    row("cgroup", files::cgroup, files::CGROUP, &["collect/workload"]),
    row("process", files::process, files::PROCESS, &["collect/workload"]),
    row("waits", files::waits, files::WAITS, &["collect/waits", "collect/nfs.rs"]),
    row("settings", files::settings, files::SETTINGS, &["collect/owners.rs", "model/setting.rs"]),
    row("devices", files::devices, files::DEVICES, &["collect/kmsg/mod.rs", "model/kmsg.rs", "collect/pci.rs"]),
    row("network", files::network, files::NETWORK, &["collect/rdma.rs", "model/rdma.rs"]),
    row("allocations", files::allocations, files::ALLOCATIONS, &["collect/workload/slurm.rs", "collect/workload/kubelet.rs"]),
    row("reporter", messages::reporter, &[], &["advice/allocator"]),
    row("ebpf", messages::ebpf, &[], &[]),
    row("gpu", messages::gpu, &[], &["model/measure.rs"]),
    row("worker", messages::worker, &[], &["model/measure.rs"]),
    row("http", messages::http, &[], &["web/mod.rs", "api/routes.rs"]),
    row("recording", recording::file, &[], &[]),
    edited("frames", recording::frames),
    edited("nodes", remote::nodes),
    row("prometheus", remote::prometheus, &[], &["api/remote/prometheus.rs"]),
    row("hosts", remote::hosts, &[], &["api/remote/hosts.rs"]),
    edited("rows", history::rows),
    row("figures", history::figures, &[], &["model/profile.rs"]),
    row("run-names", history::run_names, &[], &["store/history/listing.rs"]),
    row("times", history::times, &[], &["cli/when.rs"]),
    row("explain", text::explain, &[], &["explain"]),
    row("allocator", text::allocator, &[], &["advice/allocator"]),
    row("config", text::config, &[], &["config", "model/setting.rs"]),
    row("variables", text::variables, &[], &["config"]),
    row("web-config", text::web_config, &[], &["web/guard"]),
    row("journal", text::journal, &[], &["model/setting.rs"]),
    row("placement", text::placement, &[], &["collect/workload/memberships.rs", "model/placement.rs"]),
    row("values", text::values, &[], &[]),
];
