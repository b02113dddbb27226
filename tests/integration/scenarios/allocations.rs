//! GPUs that a scheduler gave to a job.

use std::sync::Arc;

use steadyd::model::allocation::{Device, Order};
use steadyd::model::cause::Cause;
use steadyd::model::finding::Kind;
use steadyd::model::measure::Measure::Utilization;

use crate::simulator::job::assert_rows;
use crate::simulator::node::{JOB, Node, idle};
use crate::simulator::parts::workload;

fn uuids(gpus: std::ops::Range<u32>) -> Vec<Device> {
    gpus.map(|index| Device::Uuid(format!("GPU-{index}"))).collect()
}

/// Four GPUs, and a job with ranks on the first `used`.
fn node(used: u32, given: Vec<Device>) -> Node {
    let mut node = Node::starting(4);
    node.end_jobs().busy(0.0).start_job(JOB, 100, 0..used).profile(|it| it.devices = given);
    (0..used as usize).for_each(|gpu| _ = node.set(gpu, &[(Utilization, 1.0)]));
    node
}

#[test]
fn a_gpu_with_no_process_is_charged_only_to_the_job_that_was_given_it() {
    let shares = |node: &mut Node| idle(&node.run(11).why(900.0));
    let shared = |node: &mut Node| {
        let mut other = workload("7", &[]);
        Arc::make_mut(&mut other.profile).devices = uuids(3..4);
        node.tick.workloads.push(other);
    };
    assert_rows([
        ("it was given all", shares(&mut node(1, uuids(0..4))), "unused 30"),
        ("it was given two", shares(&mut node(1, uuids(0..2))), "unused 10, no_workload 20"),
        ("nothing is known", shares(&mut node(1, Vec::new())), "no_workload 30"),
        (
            "it has no process at all",
            shares(&mut node(0, uuids(0..1))),
            "unused 10, no_workload 30",
        ),
        ("two share the last", shares(node(3, uuids(0..4)).with(shared)), "no_workload 10"),
        (
            "it computes on a GPU that it was not given",
            shares(&mut node(1, vec![Device::Slurm(2, Order::Bus)])),
            "no_workload 30",
        ),
    ]);
}

#[test]
fn a_job_that_uses_one_gpu_of_four_is_told_to_ask_for_one() {
    let mut node = node(1, uuids(0..4));
    let why = node.run(590).why(900.0);
    let first = why.fix_first.expect("advice");
    assert_eq!((first.cause, first.title.as_deref()), (Cause::Unused, Some("Slurm job 4412")));
    assert!(first.fix.contains("--gpus-per-node=1"), "{}", first.fix);
    assert_eq!(node.verdicts(), "");
    assert!(node.run(20).finding(Kind::GpuUnused).evidence.contains("GPUs 1, 2 and 3"));
}

#[test]
fn a_job_that_uses_all_it_was_given_is_not_blamed_for_the_free_gpus_beside_it() {
    let mut node = node(1, uuids(0..1));
    assert!(node.run(610).why(900.0).fix_first.is_none_or(|first| first.cause != Cause::Unused));
    assert_eq!(node.verdicts(), "");
}

#[test]
fn a_job_that_is_only_starting_is_not_told_to_change() {
    let advice = |seconds| {
        let mut node = node(0, uuids(0..4));
        node.run(seconds)
            .end_jobs()
            .start_job(JOB, 100, 0..4)
            .profile(|it| it.devices = uuids(0..4));
        let why = node.busy(1.0).run(100).why(900.0);
        why.fix_first.map(|first| first.summary).unwrap_or_default()
    };
    assert_rows([
        ("40 s of imports", advice(40), ""),
        (
            "5 min of downloads",
            advice(300),
            "The job holds its GPUs for long stretches with no process on them.",
        ),
    ]);
}
