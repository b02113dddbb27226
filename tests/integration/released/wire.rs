//! A job keeps the reporter that it was installed with, long after the daemon is upgraded.

use super::busy::{SLURM_JOB, send};
use super::pins::{Facts, assert_kept, released, without_ebpf};
use crate::support::{Node, Series};

/// The series that a datagram alone decides.
fn is_reported(series: &&Series) -> bool {
    let starts = ["step_duration_", "loader_", "allocator_", "workload_framework_"];
    starts.iter().any(|start| series.short_name().starts_with(start))
}

#[test]
fn each_released_datagram_is_accepted_and_gives_the_same_figures() {
    let mut facts = Facts::new();
    for (line, datagram) in (1..).zip(released("datagrams.jsonl").lines()) {
        let node = without_ebpf(Node::with_gpus("busy-8gpu"));
        node.process(std::process::id(), SLURM_JOB);
        node.on_gpu(1, &[std::process::id()]);
        let daemon = node.start();
        daemon.metrics_when("the job", |metrics| metrics.count("workload_gpu_info") > 0);
        // Sent again and again, as a reporter does, so that its figures stay fresh.
        let metrics = daemon.metrics_when("a verdict on the datagram", |metrics| {
            send(&node, datagram);
            metrics.get("reporter_messages_total result=malformed") > Some(0.0)
                || metrics.get("reporter_messages_total result=unknown_version") > Some(0.0)
                || metrics.0.iter().any(|series| series.label("rank").is_some())
        });
        assert!(metrics.get("reporter_messages_total result=accepted") > Some(0.0), "{datagram}");
        for series in metrics.0.iter().filter(is_reported) {
            let bound = series.label("le").map(|le| format!(" le={le}")).unwrap_or_default();
            facts.insert(format!("{line}: {}{bound} is {}", series.name, series.value));
            let labels = series.labels.iter().filter(|(label, _)| label != "le");
            facts.extend(labels.map(|(label, value)| format!("{line}: label {label} = {value}")));
        }
    }
    assert_kept("datagram-figures.txt", &facts);
}
