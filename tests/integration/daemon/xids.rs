//! Xids, from NVML's events and the kernel log.

use std::time::SystemTime;

use crate::support::{Daemon, Metrics, Node};

fn log_xid(node: &Node, xid: u32) {
    node.log_in_kernel(&format!("NVRM: Xid (PCI:0000:13:00): {xid}, pid=7, name=python"));
}

fn signal_xid(node: &Node, xid: u32) {
    node.tell_driver(&format!("gpu.3.xid = {xid}"));
}

/// Each origin keeps its order, so once a later Xid from both shows, all earlier ones are in.
fn settle(node: &Node, daemon: &Daemon, marker: u32) -> Metrics {
    log_xid(node, marker);
    signal_xid(node, marker + 1);
    daemon.wait_for_value(&format!("gpu_xid_errors_total xid={marker}"), 1.0);
    daemon.wait_for_value(&format!("gpu_xid_errors_total xid={}", marker + 1), 1.0)
}

#[test]
fn each_xid_counts_once_whichever_origins_report_it_and_across_a_restart() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let node = Node::with_gpus("busy-8gpu");
    let daemon = node.start();
    daemon.wait_for_value("gpu_up gpu=3", 1.0);
    let began = now();
    for xid in [48, 13, 13] {
        log_xid(&node, xid);
        signal_xid(&node, xid);
    }
    log_xid(&node, 119);
    signal_xid(&node, 94);
    let logged = [
        ("gpu_xid_errors_total gpu=3 xid=48 class=reset", Some(1.0)),
        ("gpu_xid_errors_total gpu=3 xid=13 class=application", Some(2.0)),
        ("gpu_xid_errors_total gpu=3 xid=119 class=reset", Some(1.0)),
    ];
    let metrics = settle(&node, &daemon, 1000);
    metrics.expect(&logged);
    metrics.expect(&[("gpu_xid_errors_total gpu=3 xid=94 class=contained", Some(1.0))]);
    let last_seen = |m: &Metrics| m.get("gpu_xid_last_seen_timestamp_seconds xid=48").unwrap();
    let first = last_seen(&metrics);
    assert!((began - 0.1..now()).contains(&first), "{first}");

    drop(daemon);
    let daemon = node.start();
    daemon.wait_for_value("gpu_up gpu=3", 1.0);
    let metrics = settle(&node, &daemon, 2000);
    metrics.expect(&logged);
    // The replayed line has the kernel's stamp, which is earlier than our reading of it.
    assert!((began - 0.1..first + 0.1).contains(&last_seen(&metrics)));
}

#[test]
fn an_xid_that_needs_a_reset_stands_until_the_driver_is_reloaded() {
    let node = Node::with_gpus("busy-8gpu");
    log_xid(&node, 48);
    let daemon = node.start();
    daemon.wait_for_value("gpu_xid_unrepaired gpu=3 xid=48", 1.0);
    node.log_in_kernel("NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64");
    let metrics = daemon.wait_for_value("gpu_xid_unrepaired gpu=3 xid=48", 0.0);
    assert_eq!(metrics.get("gpu_xid_errors_total xid=48"), Some(1.0));
}

#[test]
fn an_xid_is_reported_by_its_address_when_nvml_cannot_start() {
    let node = Node::with_gpus("no-driver");
    log_xid(&node, 79);
    node.log_in_kernel("NVRM: GPU 0000:13:00.0: GPU has fallen off the bus.");
    log_xid(&node, 13);
    let metrics = node.start().wait_for_value("gpu_xid_errors_total xid=13", 1.0);
    metrics.expect(&[("gpu_xid_errors_total uuid=0000:13:00.0 xid=79 class=reboot", Some(1.0))]);
}

#[test]
fn without_the_kernel_log_nvml_still_reports_xids() {
    let node = Node::with_gpus("busy-8gpu");
    std::fs::remove_file(node.path("dev/kmsg")).unwrap();
    let daemon = node.start();
    assert_eq!(daemon.wait_for_value("gpu_up gpu=3", 1.0).state("kmsg"), "unsupported");
    signal_xid(&node, 31);
    daemon.wait_for_value("gpu_xid_errors_total gpu=3 xid=31", 1.0);
}
