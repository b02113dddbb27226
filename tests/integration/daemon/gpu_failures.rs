//! Each failure of the driver is visible, costs only what it touches, and heals with no restart.
//! Healing after a quarantine is tested in `sample/gpu/tests.rs`, on a clock that needs no waiting.

use std::time::{Duration, Instant};

use crate::support::{Daemon, Metrics, Node};

fn wait_for_all_gpus(daemon: &Daemon) -> Metrics {
    daemon.metrics_when("eight healthy GPUs", |m| {
        m.state("gpu") == "ok" && m.count("gpu_power_watts") == 8
    })
}

fn assert_host_is_fresh(node: &Node, daemon: &Daemon) {
    node.write("proc/vmstat", "compact_stall 41\n");
    daemon.wait_for_value("compaction_stalls_total", 41.0);
    assert_eq!(daemon.get("/-/healthy").status, 200);
}

#[test]
fn a_driver_that_cannot_start_is_named_and_retried() {
    for (scenario, reason) in [("no-driver", "not loaded"), ("version-mismatch", "version")] {
        let node = Node::with_gpus(scenario);
        let daemon = node.start();
        let metrics = daemon.wait_for_state("gpu", "failed");
        assert!(metrics.problem("gpu").contains(reason), "{}", metrics.problem("gpu"));
        assert_eq!(metrics.count("gpu_up"), 0);
        assert_host_is_fresh(&node, &daemon);

        node.tell_driver("include = busy-8gpu.scenario\ninit = ok");
        assert_eq!(wait_for_all_gpus(&daemon).problem("gpu"), "");
    }
}

#[test]
fn a_missing_library_is_a_failure_when_the_bus_has_a_gpu() {
    let node = Node::with_gpus("busy-8gpu");
    let device = "sys/bus/pci/devices/0000:10:00.0";
    node.write(format!("{device}/vendor"), "0x10de\n");
    node.write(format!("{device}/class"), "0x030200\n");
    std::os::unix::fs::symlink("../../drivers/nvidia", node.path(device).join("driver")).unwrap();
    let library = node.path("lib/installed-later.so");
    let node = node.env("STEADYD_NVML__LIBRARY", library.to_str().unwrap());
    let daemon = node.start();
    assert_eq!(daemon.wait_for_state("gpu", "failed").get("bus_gpus"), Some(1.0));

    std::fs::rename(node.path("lib/libnvidia-ml.so.1"), library).unwrap();
    wait_for_all_gpus(&daemon);
}

#[test]
fn a_lost_gpu_costs_only_itself() {
    let node = Node::with_gpus("lost-gpu");
    let daemon = node.start();
    // It is lost first before it could name itself, then after.
    for uuid in ["unknown", "GPU-00000000-0000-0000-0000-000000000003"] {
        let metrics = daemon.wait_for_value(&format!("gpu_up gpu=3 uuid={uuid}"), 0.0);
        assert_eq!(metrics.count("gpu_power_watts"), 7);
        metrics.expect(&[
            ("gpu_temperature_celsius gpu=3", None),
            ("gpu_reading_state gpu=3 reading=all state=failed", Some(1.0)),
        ]);
        node.tell_driver("gpu.3.lost = false");
        assert_eq!(wait_for_all_gpus(&daemon).get("gpu_up gpu=3"), Some(1.0));
        node.tell_driver("gpu.3.lost = true");
    }
}

#[test]
fn a_bad_reading_costs_only_itself() {
    let node = Node::with_gpus("busy-8gpu");
    let daemon = node.start();
    for (answer, state) in
        [("error:UNKNOWN", "failed"), ("unsupported", "unsupported"), ("0xffffffff", "failed")]
    {
        node.tell_driver(&format!("gpu.2.power_mw = {answer}"));
        let selector = format!("gpu_reading_state gpu=2 reading=power state={state}");
        let metrics = daemon.wait_for_value(&selector, 1.0);
        assert_eq!((metrics.state("gpu"), metrics.count("gpu_power_watts")), ("ok", 7));
        assert_eq!(metrics.get("gpu_power_limit_watts gpu=2"), Some(700.0));

        node.tell_driver("gpu.2.power_mw = 123000");
        assert_eq!(daemon.wait_for_value("gpu_power_watts gpu=2", 123.0).get(&selector), None);
    }
}

#[test]
fn a_gpu_that_hangs_costs_only_itself() {
    let node = Node::with_gpus("hang");
    let daemon = node.start();
    let metrics = daemon.metrics_when("the other GPUs", |m| m.count("gpu_power_watts") == 7);
    assert_eq!(metrics.state("gpu"), "stale");
    metrics.expect(&[
        ("gpu_up gpu=3", None),
        ("gpu_reading_state gpu=3 reading=all state=stale", Some(1.0)),
    ]);
    assert_eq!(daemon.gpu_workers().len(), 1);
}

#[test]
fn a_call_that_crashes_costs_only_its_own_readings() {
    let node = Node::with_gpus("crash");
    let daemon = node.start();
    let metrics = daemon.metrics_when("the rest", |m| m.count("gpu_temperature_celsius") == 8);
    assert_eq!((metrics.state("gpu"), metrics.count("gpu_power_watts")), ("failed", 0));
    assert!(metrics.problem("gpu").contains("SIGSEGV"), "{}", metrics.problem("gpu"));
    assert!(metrics.get("nvml_worker_restarts_total") >= Some(1.0));
}

#[test]
fn a_hung_driver_loses_its_values_within_15_s_and_leaves_host_metrics_fresh() {
    let node = Node::with_gpus("busy-8gpu");
    let daemon = node.start();
    wait_for_all_gpus(&daemon);
    node.tell_driver("fault.* = hang");
    let hung = Instant::now();
    let metrics = daemon.metrics_when("withdrawal", |m| m.count("gpu_temperature_celsius") == 0);
    assert!(hung.elapsed() < Duration::from_secs(15), "{:?}", hung.elapsed());
    assert_eq!(metrics.state("gpu"), "stale");
    assert_eq!(metrics.count("gpu_up") + metrics.count("gpu_memory_used_bytes"), 0);
    assert_host_is_fresh(&node, &daemon);
}
