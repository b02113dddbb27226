//! Workloads that come and go, and too many of them.

use std::fs;

use super::fixture::{GIB, node};

#[test]
fn past_the_cap_the_rest_are_summed_and_counted() {
    let node = node();
    node.write("etc/steadyd/steadyd.toml", "workloads.max = 2");
    for (pid, group) in [(100, "/y"), (101, "/z"), (102, "/a"), (103, "/b")] {
        node.process(pid, group);
        node.cgroup(group, &[("memory.stat", &format!("anon {pid}"))]);
        node.pressure(group, "io", 0);
    }
    node.on_gpu(0, &[100, 101]);
    let daemon = node.start();
    daemon.metrics_when("the first two", |metrics| metrics.count("workload_info") == 2);
    node.on_gpu(0, &[100, 101, 102, 103]);
    let metrics = daemon.wait_for_values(&[
        ("workloads_overflowing", 2.0),
        ("workloads_overflowed_total", 2.0),
        ("workload_memory_bytes workload=other kind=anonymous", 205.0),
        ("workload_gpu_memory_bytes workload=other", 2.0 * GIB),
    ]);
    assert_eq!(metrics.labels("workload_info", "workload"), ["/y", "/z"]);
    let mut waited = 0;
    let metrics = daemon.metrics_when("a stall past the cap", |metrics| {
        waited += 1_000_000;
        node.pressure("/a", "io", waited);
        metrics.get("workload_stall_seconds_total workload=other cause=disk_io") > Some(0.0)
    });
    assert_eq!(metrics.get("workload_stall_seconds_total workload=/y cause=disk_io"), Some(0.0));
}

#[test]
fn a_reused_pid_brings_nothing_of_its_last_owner() {
    let node = node();
    node.process(100, "/old");
    node.on_gpu(0, &[100]);
    let daemon = node.start();
    daemon.wait_for_series("workload_info workload=/old user=ada");
    fs::remove_file(node.path("proc/100/cgroup")).unwrap();
    daemon.metrics_when("its end", |metrics| metrics.count("workload_gpu_info") == 0);
    node.started_at(100, 999);
    node.write("proc/100/status", "Uid:\t0\t0\t0\t0\n");
    node.write("proc/100/cgroup", "0::/new\n");
    let metrics = daemon.wait_for_series("workload_info workload=/new user=root");
    assert_eq!(metrics.labels("workload_gpu_info", "workload"), ["/new"]);
    assert_eq!(metrics.labels("workload_info workload=/old", "user"), ["ada"]);
}

#[test]
fn a_pid_reused_between_two_samples_is_read_afresh() {
    let node = node();
    node.process(100, "/job");
    node.on_gpu(0, &[100]);
    let daemon = node.start();
    daemon.wait_for_series("workload_info user=ada");
    node.write("proc/100/status", "Uid:\t0\t0\t0\t0\n");
    node.started_at(100, 999);
    daemon.wait_for_series("workload_info user=root");
}

#[test]
fn an_oom_kill_outlasts_its_cgroup_and_a_restart_of_its_unit() {
    let (node, unit) = (node(), "/system.slice/train.service");
    let state = |kills: u32, anonymous: u32| {
        node.cgroup(unit, &[("memory.events", &format!("high 0\nmax 0\noom_kill {kills}"))]);
        node.cgroup(unit, &[("memory.stat", &format!("anon {anonymous}"))]);
    };
    state(2, 1);
    node.process(100, unit);
    node.on_gpu(0, &[100]);
    let daemon = node.start();
    daemon.wait_for_value("workload_oom_kills_total", 2.0);
    fs::remove_dir_all(node.path("proc/100")).unwrap();
    fs::remove_dir_all(node.path(format!("sys/fs/cgroup{unit}"))).unwrap();
    let ended = daemon.metrics_when("its end", |m| m.count("workload_memory_bytes") == 0);
    assert_eq!(ended.get("workload_oom_kills_total"), Some(2.0));

    state(0, 2);
    node.process(101, unit);
    node.on_gpu(0, &[101]);
    let restarted = daemon.wait_for_value("workload_memory_bytes kind=anonymous", 2.0);
    assert_eq!(restarted.get("workload_oom_kills_total"), Some(2.0));
    state(1, 2);
    daemon.wait_for_value("workload_oom_kills_total", 3.0);
}

#[test]
fn a_process_that_exits_on_cgroup_v1_is_not_taken_for_one_that_moved_to_the_root() {
    let node = node();
    let start_exiting = |pid: u32, cgroup: &str| {
        node.exiting(pid, 'R');
        node.write(format!("proc/{pid}/cgroup"), cgroup);
    };
    let (known, first_seen, on_v2, mover) = (100, 101, 102, 200);
    node.process(known, "4:memory:/job\n");
    node.process(mover, "4:memory:/job\n");
    start_exiting(first_seen, "4:memory:/\n");
    start_exiting(on_v2, "0::/other\n");
    node.on_gpu(0, &[known, first_seen, on_v2]);
    node.on_gpu(1, &[mover]);
    let daemon = node.start();
    daemon.wait_for_series("workload_gpu_info workload=/job gpu=0");

    start_exiting(known, "4:memory:/\n");
    node.write(format!("proc/{mover}/cgroup"), "4:memory:/\n");
    let metrics = daemon.wait_for_series("workload_gpu_info workload=/ gpu=1");
    assert_eq!(metrics.labels("workload_gpu_info gpu=0", "workload"), ["/job", "/other"]);

    node.exiting(known, 'Z');
    daemon.metrics_when("its end", |metrics| metrics.count("workload_gpu_info workload=/job") == 0);
}
