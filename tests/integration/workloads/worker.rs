//! The worker that reads a process's environment.

use rustix::process::{Pid, Signal, kill_process};

use super::fixture::node;
use crate::support::{Daemon, Node, poll, wait_until};

const SECRET: &str = "hunter2";

fn worker_of(daemon: &Daemon) -> Pid {
    let found = poll(|| {
        let mut all = procfs::process::all_processes().ok()?.filter_map(|p| p.ok()?.stat().ok());
        all.find(|stat| stat.ppid == daemon.pid() && stat.comm == "steadyd-jobs")
    });
    Pid::from_raw(found.expect("there is no workload worker").pid).unwrap()
}

fn watched() -> (Node, Daemon) {
    let node = node();
    node.process(100, "/first");
    node.on_gpu(0, &[100]);
    node.tell_driver("gpu.*.utilization = 98");
    let daemon = node.start();
    daemon.wait_for_series("workload_info workload=/first user=ada");
    (node, daemon)
}

#[test]
fn a_secret_in_the_environment_reaches_no_route_and_no_log() {
    let node = node().env("STEADYD_LOG__LEVEL", "debug");
    node.process(100, "/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0");
    let secrets = ["HF_TOKEN=", "RANK_TOKEN=", "X=RANK=", "PYTORCH_KEY=", ""];
    let secrets = secrets.map(|start| format!("{start}{SECRET}")).join("\0");
    node.environment(100, &[&secrets, "SLURM_JOB_ID=4412"]);
    node.on_gpu(0, &[100]);
    let daemon = node.start();
    // The number proves that the environment was read.
    daemon.wait_for_series("workload_info workload=4412 user=ada");
    for route in ["/", "/metrics", "/api/v1/report", "/-/healthy", "/-/ready"] {
        let response = daemon.get(route);
        assert_eq!(response.status, 200, "{route}");
        assert!(!response.text().contains(SECRET), "{route}");
    }
    assert!(!daemon.log().contains(SECRET));
}

#[test]
fn an_unreadable_environment_is_said_to_be_unknown() {
    let (node, daemon) = watched();
    daemon.wait_for_state("workloads", "ok");
    node.process(101, "/second");
    std::fs::remove_file(node.path("proc/101/environ")).unwrap();
    node.on_gpu(1, &[101]);
    let metrics = daemon.wait_for_state("workloads", "unsupported");
    assert!(metrics.problem("workloads").contains("CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"));
    daemon.wait_for_series("workload_info workload=/second user=ada");
}

#[test]
fn a_hung_worker_is_replaced_and_holds_up_no_reading() {
    let (node, daemon) = watched();
    let hung = worker_of(&daemon);
    let threads =
        || procfs::process::Process::new(hung.as_raw_pid()).unwrap().stat().unwrap().num_threads;
    wait_until("a look at the new rank", || threads() == 2);
    wait_until("its end", || threads() == 1);
    kill_process(hung, Signal::STOP).unwrap();
    node.process(101, "/second");
    node.cgroup("/second", &[("memory.stat", "anon 5")]);
    node.on_gpu(1, &[101]);
    let metrics = daemon.wait_for_value("workload_memory_bytes kind=anonymous", 5.0);
    assert_eq!(metrics.labels("workload_info workload=/second", "user"), [""]);
    wait_until("the warning", || daemon.log().contains("hung; it will not be read again"));

    node.process(102, "/third");
    node.on_gpu(1, &[101, 102]);
    daemon.wait_for_series("workload_info workload=/third user=ada");
    assert_ne!(worker_of(&daemon), hung);
    assert!(procfs::process::Process::new(hung.as_raw_pid()).is_err(), "it was not reaped");
}

#[test]
fn a_killed_worker_is_reported_and_replaced() {
    let (node, daemon) = watched();
    kill_process(worker_of(&daemon), Signal::KILL).unwrap();
    let metrics = daemon.wait_for_state("workloads", "failed");
    assert!(metrics.problem("workloads").contains("SIGKILL"), "{metrics}");
    node.process(101, "/second");
    node.on_gpu(1, &[101]);
    daemon.wait_for_series("workload_info workload=/second user=ada");
    daemon.wait_for_state("workloads", "ok");
}
