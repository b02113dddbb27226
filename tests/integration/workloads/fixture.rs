//! Processes and cgroups for a fixture tree.

use crate::support::{Daemon, Metrics, Node};

pub const CONTAINER: &str = "0123456789ab0123456789ab0123456789ab0123456789ab0123456789abcdef";
pub const POD: &str = "1f2e3d4c-0000-4111-8222-0123456789ab";
pub const GIB: f64 = (1 << 30) as f64;
const STARTED: u64 = 100;
const PF_EXITING: u32 = 0x4;

/// Two idle GPUs, and the user `ada`.
pub fn node() -> Node {
    let node = Node::with_gpus("no-driver");
    node.tell_driver("init = ok\ngpus = 2");
    node.write("etc/passwd", "root:x:0:0::/:/bin/sh\nada:x:1000:1000::/:/bin/sh\n");
    node
}

impl Node {
    /// A process of `ada` in a cgroup v2 group, or with these lines of `/proc/PID/cgroup`.
    pub fn process(&self, pid: u32, cgroup: &str) {
        self.started_at(pid, STARTED);
        let status = "Uid:\t1000\t1000\t1000\t1000\nCpus_allowed_list:\t0-3,8\n";
        self.write(format!("proc/{pid}/status"), status);
        self.environment(pid, &["HOME=/home/ada"]);
        let lines = if cgroup.starts_with('/') { format!("0::{cgroup}\n") } else { cgroup.into() };
        self.write(format!("proc/{pid}/cgroup"), lines);
    }

    pub fn started_at(&self, pid: u32, ticks: u64) {
        self.stat(pid, 'S', 0, ticks);
    }

    pub fn exiting(&self, pid: u32, state: char) {
        self.stat(pid, state, PF_EXITING, STARTED);
    }

    fn stat(&self, pid: u32, state: char, flags: u32, started: u64) {
        let fields = format!("{state} 1 1 1 0 -1 {flags} 0 0 0 0 5 5 0 0 20 0 1 0 {started} 0 0");
        self.write(format!("proc/{pid}/stat"), format!("{pid} (python) {fields}\n"));
    }

    pub fn environment(&self, pid: u32, variables: &[&str]) {
        self.write(format!("proc/{pid}/environ"), variables.join("\0") + "\0");
    }

    /// Makes these the processes of a GPU, with 1 GiB each.
    pub fn on_gpu(&self, gpu: u32, pids: &[u32]) {
        let processes = Vec::from_iter(pids.iter().map(|pid| format!("{pid}:{GIB}")));
        self.tell_driver(&format!("gpu.{gpu}.processes = {}", processes.join(",")));
    }

    /// `group` is a path below `/sys/fs/cgroup`.
    pub fn cgroup(&self, group: &str, files: &[(&str, &str)]) {
        for (name, content) in files {
            self.write(format!("sys/fs/cgroup{group}/{name}"), format!("{content}\n"));
        }
    }

    pub fn pressure(&self, group: &str, resource: &str, microseconds: u64) {
        let line = format!("some avg10=0.00 avg60=0.00 avg300=0.00 total={microseconds}");
        self.cgroup(group, &[(&format!("{resource}.pressure"), &line)]);
    }
}

impl Daemon {
    #[track_caller]
    pub fn wait_for_series(&self, selector: &str) -> Metrics {
        self.metrics_when(selector, |metrics| metrics.count(selector) > 0)
    }

    /// The first scrape with all of these values.
    #[track_caller]
    pub fn wait_for_values(&self, rows: &[(&str, f64)]) -> Metrics {
        self.metrics_when(&format!("{rows:?}"), |metrics| {
            rows.iter().all(|(selector, value)| metrics.get(selector) == Some(*value))
        })
    }
}

impl Metrics {
    /// One label of each series that matches, sorted.
    pub fn labels(&self, selector: &str, label: &str) -> Vec<&str> {
        let mut found = Vec::from_iter(self.select(selector).iter().filter_map(|s| s.label(label)));
        found.sort_unstable();
        found
    }
}
