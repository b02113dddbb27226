//! The real worker on a rank's tasks, mounts and relatives in a fixture tree.

use serde_json::Value;

use crate::support::Node;
use crate::why::job::{PIDS, SLURM_JOB, block_ranks, each, node_with_job, why_when};

const MOUNTS: &str = "20 1 259:1 / / rw - ext4 /dev/nvme0n1p1 rw\n\
                      21 20 0:40 / /data rw - lustre 10.0.0.1@o2ib:/fs rw\n";

fn half_idle() -> Node {
    let node = node_with_job(SLURM_JOB);
    node.tell_driver("gpus = 4\ngpu.0.utilization = 50");
    node
}

/// A process with one thread, which never runs.
fn sleeper(node: &Node, pid: u32, name: &str, parent: u32, channel: &str) {
    let stat =
        format!("{pid} ({name}) S {parent} 7 7 0 -1 64 5 0 0 0 30 12 0 0 20 0 1 0 999 1 2\n");
    node.write(format!("proc/{pid}/stat"), &stat);
    node.write(format!("proc/{pid}/task/{pid}/stat"), &stat);
    node.write(format!("proc/{pid}/task/{pid}/schedstat"), "1000 1000 1\n");
    node.write(format!("proc/{pid}/task/{pid}/wchan"), channel);
}

fn answer_after_a_while(node: &Node) -> Value {
    why_when(&node.start(), "6 s", |why| why["window_seconds"].as_f64() > Some(6.0))
}

#[test]
fn the_descriptor_tells_a_remote_page_from_a_local_one() {
    for (mount, cause, evidence) in
        [(20, "disk_io", "disk reads"), (21, "network_storage", "/data (lustre)")]
    {
        let (node, pid) = (half_idle(), PIDS[0]);
        block_ranks(&node, "folio_wait_bit_common");
        node.write(format!("proc/{pid}/mountinfo"), MOUNTS);
        node.write(
            format!("proc/{pid}/task/{pid}/syscall"),
            format!("{} 0x5 0x0\n", libc::SYS_read),
        );
        node.write(
            format!("proc/{pid}/task/{pid}/fdinfo/5"),
            format!("pos:\t0\nmnt_id:\t{mount}\n"),
        );
        let why = answer_after_a_while(&node);
        assert_eq!(why["fix_first"]["cause"], cause, "{why:#}");
        assert!(each(&why["idle"], "evidence")[0].contains(evidence), "{why:#}");
    }
}

#[test]
fn a_forkservers_worker_is_the_ranks_and_a_strangers_is_not() {
    for (server_parent, expected) in [(PIDS[0], Value::from("disk_io")), (1, Value::Null)] {
        let node = half_idle();
        block_ranks(&node, "do_sys_poll");
        sleeper(&node, 5000, "python", server_parent, "ep_poll");
        sleeper(&node, 5001, "pt_data_worker", 5000, "submit_bio_wait");
        node.write(
            format!("sys/fs/cgroup{SLURM_JOB}/cgroup.procs"),
            "4100\n4101\n4102\n4103\n5000\n5001\n",
        );
        let why = answer_after_a_while(&node);
        assert_eq!(why["fix_first"]["cause"], expected, "{why:#}");
    }
}

#[test]
fn an_mps_server_is_no_workload() {
    let node = node_with_job(SLURM_JOB);
    sleeper(&node, 77, "nvidia-cuda-mps", 1, "ep_poll");
    node.write("proc/77/cgroup", "0::/system.slice/mps.service\n");
    node.tell_driver("gpu.0.processes = 4100:82_000_000_000,77:30_000_000");
    let why = answer_after_a_while(&node);
    assert_eq!(
        (each(&why["workloads"], "workload"), each(&why["findings"], "id")),
        (vec!["4412"], vec![])
    );
    assert!(why["headline"].as_str().unwrap().contains("An MPS server runs on GPU 0"), "{why:#}");
}
