//! The host's sources, the wake-up probe and the daemon's own cost.

use std::time::{Duration, SystemTime};

use rustix::process::Signal;

use crate::support::{Metrics, Node};

#[test]
fn values_follow_the_kernels_files() {
    let node = Node::new("6.12-idle");
    let daemon = node.start();
    node.write("proc/vmstat", "compact_stall 41\n");
    daemon.wait_for_value("compaction_stalls_total", 41.0);
    node.write("sys/kernel/mm/transparent_hugepage/enabled", "always madvise [never]\n");
    daemon.wait_for_value("thp_info enabled=never", 1.0);
    node.write("sys/kernel/mm/transparent_hugepage/khugepaged/full_scans", "3\n");
    node.write("sys/kernel/mm/transparent_hugepage/khugepaged/pages_collapsed", "5\n");
    daemon.wait_for_value("khugepaged_scans_total", 3.0);
    daemon.wait_for_value("khugepaged_collapses_total", 5.0);
}

#[test]
fn a_missing_or_garbled_file_costs_its_own_source_and_heals() {
    let sources = [
        ("vmstat", "proc/vmstat", "compaction_stalls_total"),
        ("meminfo", "proc/meminfo", "memory_available_bytes"),
        ("buddyinfo", "proc/buddyinfo", "memory_fragmentation_ratio"),
        ("stat", "proc/stat", "cpu_steal_seconds_total"),
        ("thp", "sys/kernel/mm/transparent_hugepage/enabled", "thp_info"),
    ];
    let node = Node::new("6.12-idle");
    let daemon = node.start();
    for (source, file, metric) in sources {
        let expect = |state: &str| {
            let metrics = daemon.wait_for_state(source, state);
            assert!(metrics.problem(source).contains(file), "{}", metrics.problem(source));
            for (_, _, other) in sources {
                assert_eq!(metrics.get(other).is_some(), other != metric, "{other}, no {source}");
            }
        };
        let content = node.read(file);
        std::fs::remove_file(node.path(file)).unwrap();
        expect("unsupported");
        node.write(file, b"\xff\x00 ?\n");
        expect("failed");
        node.write(file, content);
        assert!(daemon.wait_for_state(source, "ok").get(metric).is_some(), "{metric}");
    }
}

#[test]
fn a_bad_line_or_a_missing_key_costs_one_series_and_is_not_zero() {
    let node = Node::new("6.12-idle");
    node.write("proc/vmstat", "compact_stall many\nwhat\ncompact_fail 7\n");
    let metrics = node.start().metrics();
    assert_eq!(metrics.state("vmstat"), "ok");
    metrics.expect(&[
        ("compaction_failures_total", Some(7.0)),
        ("compaction_stalls_total", None),
        ("oom_kills_total", None),
    ]);
}

#[test]
fn a_kernel_without_psi_has_no_pressure_series() {
    let node = Node::new("6.1-idle");
    std::fs::remove_dir_all(node.path("proc/pressure")).unwrap();
    let metrics = node.start().metrics();
    assert_eq!(metrics.state("pressure"), "unsupported");
    assert_eq!(metrics.count("pressure_seconds_total"), 0);
}

#[test]
fn shared_memory_is_measured_where_it_is_mounted() {
    let node = Node::new("6.12-idle");
    node.write("dev/shm/batch", "x");
    let fs = rustix::fs::statvfs(node.path("dev/shm")).unwrap();
    let metrics = node.start().metrics();
    let size = (fs.f_blocks * fs.f_frsize) as f64;
    // Some filesystems change their size a little as they fill.
    assert!((metrics.get("shm_size_bytes").unwrap() / size - 1.0).abs() < 0.01);
    assert!((1.0..size).contains(&metrics.get("shm_used_bytes").unwrap()));
}

#[test]
fn a_pause_between_scrapes_is_still_seen_afterwards() {
    let node = Node::new("6.12-idle").env("STEADYD_LATENCY__SPIKE_THRESHOLD", "500ms");
    let daemon = node.start();
    let spikes = daemon.metrics().get("wakeup_spikes_total").unwrap();
    daemon.signal(Signal::STOP);
    std::thread::sleep(Duration::from_millis(1500));
    daemon.signal(Signal::CONT);

    let seen = daemon.metrics_when("the spike", |m| m.get("wakeup_spikes_total") > Some(spikes));
    let wakeups = seen.get("wakeup_delay_seconds_count").unwrap();
    let later = daemon.metrics_when("more wake-ups", |m| {
        m.get("wakeup_delay_seconds_count") > Some(wakeups + 5.0)
    });
    assert!(later.get("wakeup_delay_max_seconds") > Some(1.0));
    assert!(later.get("wakeup_spikes_total").unwrap() < spikes + 5.0);
    assert!(
        later.get("wakeup_delay_seconds_bucket le=1").unwrap()
            < later.get("wakeup_delay_seconds_count").unwrap()
    );
}

#[test]
fn a_pause_that_outlasts_every_reading_makes_no_source_stale() {
    let node = Node::new("6.12-idle");
    let daemon = node.start();
    daemon.signal(Signal::STOP);
    std::thread::sleep(Duration::from_secs(10));
    daemon.signal(Signal::CONT);
    let after = |m: &Metrics| m.get("wakeup_delay_max_seconds") > Some(9.0);
    let wakeups = daemon.metrics_when("the pause", after).get("wakeup_delay_seconds_count");
    daemon.metrics_when("the next report", |m| m.get("wakeup_delay_seconds_count") > wakeups);
    assert!(!daemon.log().contains("is stale"), "{}", daemon.log());
}

#[test]
fn the_process_metrics_describe_the_daemon() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let (node, before) = (Node::new("6.12-idle"), now());
    let daemon = node.start();
    let metrics = daemon.metrics_when("CPU", |m| m.get("process_cpu_seconds_total") > Some(0.0));
    let stat = procfs::process::Process::new(daemon.pid()).unwrap().stat().unwrap();
    let resident = (stat.rss * procfs::page_size()) as f64;
    for (name, range) in [
        ("process_start_time_seconds", before..now()),
        ("process_resident_memory_bytes", resident / 3.0..resident * 3.0),
        ("process_threads", 2.0..32.0),
        ("process_open_fds", 4.0..metrics.get("process_max_fds").unwrap()),
    ] {
        let value = metrics.get(name).unwrap();
        assert!(range.contains(&value), "{name} is {value}, outside {range:?}");
    }
}
