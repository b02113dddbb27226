//! What the daemon logs, and how much.

use std::time::Duration;

use rustix::process::Signal;

use crate::support::{Node, wait_until};

#[test]
fn a_machine_with_no_gpu_gets_one_line_about_it() {
    for library in ["libnvidia-ml.so.1", "libnot-installed.so.1"] {
        let node = Node::new("6.12-idle").env("STEADYD_NVML__LIBRARY", library);
        std::fs::remove_file(node.path("dev/kmsg")).unwrap();
        let mut daemon = node.start();
        // The driver is tried again after one second and after three.
        std::thread::sleep(Duration::from_millis(3500));
        assert_eq!(daemon.metrics().state("gpu"), "unsupported");
        daemon.stop(Signal::TERM);

        let log = daemon.log();
        let is_about_gpus = |line: &&str| {
            ["source gpu", "GPU", "NVML", "kmsg"].iter().any(|word| line.contains(word))
        };
        let lines: Vec<_> = log.lines().filter(is_about_gpus).collect();
        assert!(matches!(lines[..], [line] if line.contains(" INFO ")), "{log}");
    }
}

#[test]
fn every_line_of_a_json_log_is_json() {
    let node = Node::with_gpus("absurd").env("STEADYD_LOG__FORMAT", "json");
    let mut daemon = node.start();
    wait_until("the GPUs' lines", || daemon.log().contains("GPU 1 is up"));
    daemon.stop(Signal::TERM);

    let parse = |line| serde_json::from_str::<serde_json::Value>(line).unwrap();
    let log = daemon.log();
    let lines: Vec<_> = log.lines().map(parse).collect();
    for field in ["timestamp", "level", "message"] {
        assert!(lines.iter().all(|line| line[field].is_string()), "{field}");
    }
    let up = lines.iter().find(|line| line["message"] == "GPU 0 is up").unwrap();
    assert_eq!(up["name"], r#"NVIDIA "H100" \ {x="y"} <b>é</b>"#);
}

#[test]
fn a_flood_is_counted_in_full_and_logged_in_part() {
    let node = Node::with_gpus("busy-8gpu");
    for xid in 1000..1200 {
        node.log_in_kernel(&format!("NVRM: Xid (PCI:0000:13:00): {xid}, pid=7"));
    }
    let mut daemon = node.start();
    daemon.metrics_when("the flood", |m| {
        m.count("gpu_xid_errors_total") == 200 && m.get("log_lines_dropped_total") > Some(100.0)
    });
    daemon.stop(Signal::TERM);
    let lines = daemon.log().matches("Xid 1").count();
    assert!((1..100).contains(&lines), "{lines}");
}
