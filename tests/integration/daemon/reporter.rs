//! The real binary, with this test process as the reporter.

use std::os::unix::net::UnixDatagram;

use serde_json::{Value, json};

use crate::simulator::job::assert_distinct;
use crate::support::{Daemon, Metrics, Node};

const GPU_3: &str = "GPU-00000000-0000-0000-0000-000000000003";

struct Reporter {
    daemon: Daemon,
    socket: UnixDatagram,
    node: Node,
}

impl Reporter {
    /// The fixture's `/proc` puts this process in Slurm job 4412.
    fn on(node: Node) -> Self {
        let cgroup = "0::/system.slice/slurmstepd.scope/job_4412/step_0/user/task_0\n";
        node.write(format!("proc/{}/cgroup", std::process::id()), cgroup);
        let (daemon, socket) = (node.start(), UnixDatagram::unbound().unwrap());
        socket.connect(node.path("run/steadyd/reporter.sock")).unwrap();
        Self { daemon, socket, node }
    }

    fn send(&self, datagram: &[u8]) {
        self.socket.send(datagram).unwrap();
    }

    /// Repeats `message`, as a reporter does, until a scrape has the series.
    #[track_caller]
    fn report_until(&self, message: &Value, selector: &str) -> Metrics {
        let metrics = self.daemon.metrics_when(selector, |metrics| {
            self.send(message.to_string().as_bytes());
            metrics.count(selector) > 0
        });
        assert_distinct(&metrics);
        metrics
    }
}

fn documented_message() -> Value {
    let page = std::fs::read_to_string(crate::support::in_repository("docs/reporter.md")).unwrap();
    serde_json::from_str(page.split_once("```json").unwrap().1.split_once("```").unwrap().0)
        .unwrap()
}

#[test]
fn a_datagram_becomes_metrics_joined_by_uuid() {
    let mut message = documented_message();
    message["rank"] = json!(5);
    message["allocator"] =
        json!({"backend": "native", "config": "max_split_size_mb:64", "pinned_bytes": 9});
    message["devices"] = json!([{
        "index": 0, "uuid": GPU_3, "allocated_bytes": 1, "reserved_bytes": 2, "peak_allocated_bytes": 3,
        "inactive_split_bytes": 4, "retries": 5, "ooms": 6, "mallocs": 7, "frees": 8, "oom_largest_free_bytes": 10,
    }]);
    let pool = format!("allocator_allocated_bytes workload=4412 rank=5 gpu=3 uuid={GPU_3}");
    Reporter::on(Node::with_gpus("busy-8gpu")).report_until(&message, &pool).expect(&[
        (&pool, Some(1.0)),
        ("allocator_reserved_bytes", Some(2.0)),
        ("allocator_peak_allocated_bytes", Some(3.0)),
        ("allocator_inactive_split_bytes", Some(4.0)),
        ("allocator_retries_total", Some(5.0)),
        ("allocator_ooms_total", Some(6.0)),
        ("allocator_device_mallocs_total", Some(7.0)),
        ("allocator_device_frees_total", Some(8.0)),
        ("allocator_pinned_bytes", Some(9.0)),
        ("allocator_oom_largest_free_bytes", Some(10.0)),
        ("allocator_info backend=native config=max_split_size_mb:64", Some(1.0)),
        ("step_duration_seconds_bucket le=0.25", Some(0.0)),
        ("step_duration_seconds_bucket le=0.5", Some(119.0)),
        ("step_duration_seconds_count workload=4412 rank=5", Some(120.0)),
        ("step_duration_seconds_sum", Some(49.2)),
        ("loader_wait_seconds_total", Some(3.1)),
        ("loader_workers", Some(4.0)),
        ("workload_framework_info workload=4412 framework=torch version=2.6.0", Some(1.0)),
    ]);
}

#[test]
fn a_reporter_without_a_gpu_is_a_workload() {
    let reporter = Reporter::on(Node::new("6.12-idle"));
    let before = reporter.node.run(&["why"]).stdout;
    assert!(
        before.contains("STEADYD_WATCH=1") && before.contains("-v ROOT/run/steadyd:"),
        "{before}"
    );
    assert_eq!(reporter.daemon.metrics().count("workload_info"), 0);

    let message = json!({"v": 1, "pid": 1, "workload": "another", "loader_wait_seconds": 2});
    reporter.report_until(&message, "loader_wait_seconds_total").expect(&[
        ("workload_info workload=4412 kind=slurm", Some(1.0)),
        ("loader_wait_seconds_total workload=4412 rank=0", Some(2.0)),
        ("step_duration_seconds_count", None),
        ("allocator_allocated_bytes", None),
    ]);
    let after = reporter.node.run(&["why"]).stdout;
    assert!(!after.contains("STEADYD_WATCH"), "{after}");
}

#[test]
fn bad_datagrams_are_counted_and_dropped() {
    let reporter = Reporter::on(Node::new("6.12-idle"));
    let padded = |length: usize| {
        let mut datagram = br#"{"v":1,"loader_wait_seconds":1}"#.to_vec();
        datagram.resize(length, b' ');
        datagram
    };
    let deep = [&br#"{"v":1,"steps":"#[..], &[b'['; 16_000]].concat();
    let malformed: [&[u8]; _] =
        [b"", b"\xff\xfe", b"null", br#"{"v":1"#, br#"{"v":1,"loader_wait_seconds":-1}"#, &deep];
    malformed.iter().for_each(|datagram| reporter.send(datagram));
    reporter.send(br#"{"v":2,"loader_wait_seconds":1}"#);
    reporter.send(&padded(16_385));
    reporter.daemon.wait_for_value("reporter_messages_total result=too_large", 1.0).expect(&[
        ("reporter_messages_total result=malformed", Some(6.0)),
        ("reporter_messages_total result=unknown_version", Some(1.0)),
        ("reporter_messages_total result=accepted", Some(0.0)),
        ("workload_info", None),
    ]);
    reporter.send(&padded(16_384));
    reporter.daemon.wait_for_value("loader_wait_seconds_total", 1.0);
}

#[test]
fn a_flood_is_counted_and_leaves_the_scrape_whole() {
    const SENT: u32 = 12_000;
    let (reporter, started) = (Reporter::on(Node::new("6.12-idle")), std::time::Instant::now());
    for number in 0..SENT {
        let message = json!({"v": 1, "rank": number, "devices": [{"index": number, "ooms": 1}]});
        reporter.send(message.to_string().as_bytes());
    }
    let metrics = reporter.daemon.metrics_when("every datagram to be counted", |metrics| {
        let results = metrics.select("reporter_messages_total");
        results.iter().map(|series| series.value).sum::<f64>() == f64::from(SENT)
    });
    let seconds = started.elapsed().as_secs_f64();
    let [accepted, limited] = ["accepted", "rate_limited"]
        .map(|result| metrics.get(&format!("reporter_messages_total result={result}")).unwrap());
    assert!(
        accepted <= 25.0 * (seconds + 1.0) && accepted + limited == f64::from(SENT),
        "{accepted}"
    );
    assert_distinct(&metrics);
    assert_eq!((metrics.count("allocator_ooms_total"), metrics.state("vmstat")), (1, "ok"));
    reporter.report_until(&documented_message(), "step_duration_seconds_count");
}

#[test]
fn no_claim_makes_a_duplicate_series_or_breaks_a_label() {
    let pool = |index: u32, uuid: &str| json!({"index": index, "uuid": uuid, "reserved_bytes": 1, "ooms": u64::MAX});
    let message = json!({
        "v": 1, "framework": "a\"}\\\n", "rank": u32::MAX,
        "steps": {"count": u64::MAX, "seconds": 1e9, "buckets": [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, u64::MAX],
                  "recent": vec![(1e9, 1e9); 64]},
        "devices": [pool(0, GPU_3), pool(1, GPU_3), pool(2, &GPU_3[4..]), pool(3, "cuda:1"), pool(4, "")],
    });
    let metrics = Reporter::on(Node::with_gpus("busy-8gpu"))
        .report_until(&message, "allocator_reserved_bytes gpu=3");
    assert_eq!(metrics.count("allocator_reserved_bytes gpu=unknown"), 4);
    assert_eq!(
        metrics.select("workload_framework_info")[0].label("framework"),
        Some("a\"}\\\u{fffd}")
    );
}
