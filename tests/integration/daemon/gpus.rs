//! GPUs whose driver works.

use std::time::{Duration, Instant};

use crate::support::{Metrics, Node};

const GIB: f64 = (1 << 30) as f64;

fn scrape(scenario: &str) -> Metrics {
    let metrics = Node::with_gpus(scenario).start().wait_for_value("gpu_up gpu=0", 1.0);
    assert_eq!(metrics.state("gpu"), "ok");
    metrics
}

#[test]
fn what_a_consumer_card_lacks_is_unsupported_and_not_zero() {
    let metrics = scrape("consumer");
    metrics.expect(&[
        ("gpu_utilization_ratio", Some(0.85)),
        ("gpu_persistence_enabled", Some(0.0)),
        ("gpu_ecc_errors_total", None),
        ("gpu_memory_temperature_celsius", None),
        ("gpu_nvlinks", None),
        ("gpu_activity_ratio", None),
        ("gpu_reading_state reading=ecc_corrected state=unsupported", Some(1.0)),
        // It is in both of the driver's lists, and must be in one series.
        ("gpu_process_memory_bytes pid=4100", Some(8.0 * GIB)),
        ("gpu_processes kind=compute", Some(1.0)),
        ("gpu_processes kind=graphics", Some(1.0)),
    ]);
}

#[test]
fn a_gpu_with_no_memory_of_its_own_keeps_its_other_readings() {
    scrape("gb10").expect(&[
        ("gpu_info pci_address=000f:01:00.0", Some(1.0)),
        ("gpu_memory_total_bytes", None),
        ("gpu_memory_used_bytes", None),
        ("gpu_reading_state reading=memory_total state=unsupported", Some(1.0)),
        ("gpu_process_memory_bytes pid=4100", Some(32.0 * GIB)),
        ("gpu_power_watts", Some(45.0)),
    ]);
}

#[test]
fn mig_instances_are_found_past_empty_slots() {
    let metrics = scrape("mig");
    assert_eq!(metrics.count("gpu_mig_info gpu=0"), 3);
    let slot = "mig_uuid=MIG-00000000-0000-0000-0000-000000000002";
    metrics.expect(&[
        (&format!("gpu_mig_memory_used_bytes {slot}"), Some(4.0 * GIB)),
        ("gpu_mig_enabled gpu=0", Some(1.0)),
        ("gpu_utilization_ratio gpu=0", None),
        ("gpu_busy_seconds_total gpu=0", None),
        ("gpu_mig_enabled gpu=1", Some(0.0)),
        ("gpu_utilization_ratio gpu=1", Some(0.91)),
    ]);
}

#[test]
fn an_old_driver_is_read_through_its_older_calls() {
    scrape("old-driver").expect(&[
        ("gpu_info gpu=0 driver_version=470.256.02 cuda_version=11.4", Some(1.0)),
        ("gpu_memory_total_bytes gpu=0", Some(80.0 * GIB)),
        ("gpu_memory_reserved_bytes gpu=0", None),
        ("gpu_process_memory_bytes pid=4100", Some(42_932_895_744.0)),
        ("gpu_throttle_seconds_total gpu=0 reason=power_cap", Some(1.0)),
        ("gpu_nvlinks gpu=0 state=up", Some(12.0)),
    ]);
}

#[test]
fn an_absurd_value_is_a_failed_reading_and_no_series() {
    let metrics = scrape("absurd");
    for (metric, reading) in [
        ("gpu_utilization_ratio", "utilization"),
        ("gpu_memory_used_bytes", "memory_used"),
        ("gpu_power_watts", "power"),
        ("gpu_energy_joules_total", "energy"),
        ("gpu_temperature_celsius", "temperature"),
        ("gpu_clock_hertz clock=sm", "sm_clock"),
        ("gpu_ecc_errors_total kind=corrected", "ecc_corrected"),
        ("gpu_pcie_generation", "pcie_generation"),
        ("gpu_persistence_enabled", "persistence"),
    ] {
        metrics.expect(&[
            (&format!("{metric} gpu=0"), None),
            (&format!("gpu_reading_state gpu=0 reading={reading} state=failed"), Some(1.0)),
        ]);
        assert!(metrics.get(&format!("{metric} gpu=1")).is_some(), "{metric}");
    }
    metrics.expect(&[
        ("gpu_process_memory_bytes pid=4100", None),
        ("gpu_clock_hertz gpu=0 clock=memory", Some(2.619e9)),
    ]);
}

#[test]
fn each_sign_of_damage_reaches_its_own_series() {
    let rows = [
        ("ecc.uncorrected = 2", "gpu_ecc_errors_total kind=uncorrected", 2.0),
        ("remapped.corrected = 5", "gpu_remapped_rows kind=correctable", 5.0),
        ("remapped.uncorrected = 6", "gpu_remapped_rows kind=uncorrectable", 6.0),
        ("remapped.pending = true", "gpu_row_remap_pending", 1.0),
        ("remapped.failed = false", "gpu_row_remap_failed", 0.0),
        ("recovery_action = 4", "gpu_recovery_action", 4.0),
        ("pcie.generation = 3", "gpu_pcie_generation", 3.0),
        ("pcie.width = 8", "gpu_pcie_width_lanes", 8.0),
        ("nvlink.17.up = false", "gpu_nvlinks state=down", 1.0),
        ("nvlink.1.recovery_errors = 7", "gpu_nvlink_errors_total kind=recovery", 7.0),
        ("nvlink.4.crc_flit_errors = 9", "gpu_nvlink_errors_total kind=crc", 9.0),
    ];
    let node = Node::with_gpus("busy-8gpu");
    rows.iter().for_each(|(line, ..)| node.tell_driver(&format!("gpu.5.{line}")));
    let metrics = node.start().wait_for_value("gpu_up gpu=5", 1.0);
    for (line, selector, value) in rows {
        assert_eq!(metrics.get(&format!("{selector} gpu=5")), Some(value), "{line}");
    }
}

#[test]
fn a_memory_peak_outlasts_the_allocation() {
    let node = Node::with_gpus("consumer");
    let daemon = node.start();
    for bytes in [20.0 * GIB, GIB] {
        node.tell_driver(&format!("gpu.0.memory_used = {bytes}"));
        let metrics = daemon.wait_for_value("gpu_memory_used_bytes", bytes);
        assert_eq!(metrics.get("gpu_memory_peak_bytes"), Some(20.0 * GIB));
    }
}

#[test]
fn busy_time_accrues_at_the_rate_of_utilization() {
    let node = Node::with_gpus("consumer");
    let started = Instant::now();
    let metrics =
        node.start().metrics_when("2 s", |m| m.get("gpu_observed_seconds_total") > Some(2.0));
    let observed = metrics.get("gpu_observed_seconds_total").unwrap();
    assert!(observed < started.elapsed().as_secs_f64());
    let share = metrics.get("gpu_busy_seconds_total").unwrap() / observed;
    assert!((share - 0.85).abs() < 0.01, "{share}");
}

#[test]
fn only_the_largest_processes_get_a_series_and_only_while_they_live() {
    let node = Node::with_gpus("gb10").env("STEADYD_GPU__MAX_PROCESSES", "2");
    node.tell_driver("gpu.0.processes = 11:100,12:400,13:200,14:300");
    let daemon = node.start();
    let metrics = daemon.wait_for_value("gpu_processes kind=compute", 4.0);
    let shown = metrics.select("gpu_process_memory_bytes");
    assert_eq!(shown.iter().map(|s| s.label("pid").unwrap()).collect::<Vec<_>>(), ["12", "14"]);

    node.tell_driver("gpu.0.processes =");
    let metrics = daemon.wait_for_value("gpu_processes kind=compute", 0.0);
    assert_eq!(metrics.count("gpu_process_memory_bytes"), 0);
}

#[test]
fn work_that_ended_between_two_polls_still_counts_as_busy() {
    let node = Node::with_gpus("consumer").env("STEADYD_SAMPLING__INTERVAL", "5s");
    let daemon = node.start();
    std::thread::sleep(Duration::from_secs(1));
    node.tell_driver("gpu.0.utilization = 0");
    let metrics = daemon.wait_for_value("gpu_utilization_ratio", 0.0);
    let [busy, observed] = ["gpu_busy_seconds_total", "gpu_observed_seconds_total"]
        .map(|name| metrics.get(name).unwrap());
    assert!(0.3 < busy && busy < 0.85 * observed, "{busy} of {observed}");
}

#[test]
fn scrapes_do_not_call_the_driver() {
    let node = Node::with_gpus("consumer").recording_calls();
    let (node, started) = (node.env("STEADYD_SAMPLING__INTERVAL", "5s"), Instant::now());
    let daemon = node.start();
    (0..50).for_each(|_| drop(daemon.wait_for_value("gpu_power_watts", 380.0)));
    let polls = node.read("calls").matches("nvmlDeviceGetPowerUsage").count() as u64;
    assert!((1..=2 + started.elapsed().as_secs() / 5).contains(&polls), "{polls}");
}

#[test]
fn with_gpus_turned_off_the_library_is_never_loaded() {
    let node = Node::with_gpus("busy-8gpu").recording_calls().env("STEADYD_GPU__ENABLED", "false");
    node.log_in_kernel("NVRM: Xid (PCI:0000:10:00): 48, pid=7, name=python");
    let daemon = node.start();
    let metrics = daemon.metrics();
    assert_eq!((metrics.state("gpu"), metrics.state("vmstat")), ("unsupported", "ok"));
    assert!(metrics.problem("gpu").contains("gpu.enabled"));
    assert_eq!(metrics.count("gpu_up") + metrics.count("gpu_xid_errors_total"), 0);
    assert!(daemon.gpu_workers().is_empty());
    assert_eq!(node.read("calls"), "");
}
