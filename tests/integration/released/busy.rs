//! A node with one of everything, so that each released field and series has a value.

use std::os::unix::net::UnixDatagram;
use std::time::Instant;

use serde_json::{Value, json};

use super::pins::{released, without_ebpf};
use crate::support::{Daemon, Node, poll};

pub const SLURM_JOB: &str = "/system.slice/slurmstepd.scope/job_4412";
const ENDING_PID: u32 = 4105;

pub struct Busy {
    pub daemon: Daemon,
    pub node: Node,
    started: Instant,
}

/// This process is the one rank of Slurm job 4412, on GPU 1, which is idle for most of the time.
fn add_workloads(node: &Node) {
    let container = "ab12".repeat(16);
    node.write("etc/passwd", "ada:x:1000:1000::/:/bin/sh\n");
    for (gpu, pid, cgroup) in [
        (0, 4100, format!("/kubepods/pod1f2e3d4c-0000-4111-8222-0123456789ab/{container}")),
        (1, std::process::id(), SLURM_JOB.into()),
        (2, 4102, format!("/system.slice/docker-{container}.scope")),
        (3, 4103, "/system.slice/train.service".into()),
        (4, 4104, "/batch/a".into()),
        (5, ENDING_PID, "/batch/b".into()),
    ] {
        node.process(pid, &cgroup);
        node.on_gpu(gpu, &[pid]);
        let mount = "90 30 0:60 / /dev/shm rw,nosuid - tmpfs shm rw,size=65536k\n";
        node.write(format!("proc/{pid}/mountinfo"), mount);
        node.write(format!("proc/{pid}/root/dev/shm/file"), "");
        node.cgroup(
            &cgroup,
            &[
                ("memory.stat", "anon 1000\nfile 700\nshmem 200"),
                ("memory.swap.current", "30"),
                ("memory.max", "2147483648"),
                ("memory.events", "high 0\nmax 0\noom_kill 2"),
                ("cpu.max", "800000 100000"),
                ("cpu.stat", "nr_throttled 4\nthrottled_usec 1500000"),
            ],
        );
        ["cpu", "memory", "io"].iter().for_each(|resource| node.pressure(&cgroup, resource, 0));
    }
    node.tell_driver("gpu.*.utilization = 100\ngpu.1.utilization = 30");
}

fn add_hardware(node: &Node) {
    node.tell_driver("gpu.6.processes =\ngpu.7.processes =\ngpu.7.mig = true");
    node.tell_driver("gpu.7.mig.0.gpu_instance = 2");
    node.write("dev/shm/file", "");
    node.write("sys/bus/pci/devices/0000:10:00.0/vendor", "0x10de\n");
    node.write("sys/bus/pci/devices/0000:10:00.0/class", "0x030200\n");
    node.write("proc/meminfo", node.read("proc/meminfo") + "Zswap: 4 kB\nZswapped: 8 kB\n");
    node.write("proc/vmstat", node.read("proc/vmstat") + "zswpin 1\nzswpout 2\n");
    // One of each class.
    for xid in [13, 45, 63, 94, 48, 79, 1] {
        node.log_in_kernel(&format!("NVRM: Xid (PCI:0000:16:00): {xid}, pid=7, name=python"));
    }
}

impl Busy {
    /// Returns once the Slurm job has lost time, and another workload has ended.
    pub fn start() -> Self {
        let node = without_ebpf(Node::with_gpus("busy-8gpu"));
        add_workloads(&node);
        add_hardware(&node);
        node.write("var/lib/steadyd/status.json", released("status.json"));
        let busy = Self { daemon: node.start(), node, started: Instant::now() };
        let has = |list: &Value, holds: &dyn Fn(&Value) -> bool| {
            list.as_array().is_some_and(|items| items.iter().any(holds))
        };
        // A workload that ends before it has any GPU time is forgotten.
        busy.run_until("GPU time for the workload that will end", "/api/v1/why", |why| {
            has(&why["workloads"], &|one| {
                one["workload"] == "/batch/b" && one["gpu_seconds"].as_f64() > Some(1.0)
            })
        });
        busy.node.on_gpu(5, &[]);
        std::fs::remove_dir_all(busy.node.path(format!("proc/{ENDING_PID}"))).unwrap();
        busy.node.write("proc/sys/vm/swappiness", "33\n");
        busy.node.tell_driver("gpu.2.throttle.sw_thermal_ns = +1_000_000_000/s");
        busy.run_until("advice, an incident, events and an ended workload", "/api/v1/why", |why| {
            why["fix_first"].is_object()
                && has(&why["incidents"], &|one| one["workload"] == "4412")
                && has(&why["workloads"], &|one| one["ended"] == true)
                && ["setting", "throttling", "xid"]
                    .iter()
                    .all(|kind| has(&why["events"], &|one| one["kind"] == *kind))
        });
        busy.run_until("the slower readings", "/api/v1/report", |report| {
            report["gpus"][0]["readings"]["sm_activity"].is_number()
                && has(&report["workloads"], &|one| {
                    one["reporting"] == true && one["shm_size_bytes"].is_number()
                })
        });
        busy
    }

    pub fn get(&self, route: &str) -> Value {
        serde_json::from_str(self.daemon.get(route).text()).unwrap()
    }

    /// The job waits for its loader and for the disk, until `route` gives an answer that `holds`.
    #[track_caller]
    fn run_until(&self, what: &str, route: &str, holds: impl Fn(&Value) -> bool) {
        let mut message: Value =
            serde_json::from_str(released("datagrams.jsonl").lines().next().unwrap()).unwrap();
        // A reporter sends each recent step once, and this datagram is repeated.
        message["steps"]["recent"] = json!([]);
        let found = poll(|| {
            let waited = self.started.elapsed().mul_f64(0.6);
            self.node.pressure(SLURM_JOB, "io", waited.as_micros() as u64 / 2);
            message["loader_wait_seconds"] = json!(waited.as_secs_f64());
            message["loaders"][0]["wait_seconds"] = json!(waited.as_secs_f64());
            send(&self.node, &message.to_string());
            holds(&self.get(route)).then_some(())
        });
        assert!(found.is_some(), "gave up waiting for {what}: {:#}", self.get(route));
    }
}

pub fn send(node: &Node, datagram: &str) {
    let socket = UnixDatagram::unbound().unwrap();
    socket.send_to(datagram.as_bytes(), node.path("run/steadyd/reporter.sock")).unwrap();
}
