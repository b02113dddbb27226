//! Stalls that cost GPU time, starved GPUs and stopped jobs.

use super::expect;
use crate::simulator::golden::Golden;
use crate::simulator::node::{GIB, Node, idle};
use crate::simulator::tasks;
use steadyd::model::cause::Cause::{self, *};
use steadyd::model::finding::Kind;

#[test]
fn each_stall_is_blamed_when_the_gpu_waits_and_only_measured_when_it_does_not() {
    let _golden = Golden::start();
    for cause in Cause::stalls() {
        let mut waiting = Node::training(1);
        // The first second of a stall is what makes steadyd look.
        waiting.busy(0.48).stall(cause, 0.5, 61);
        let why = waiting.why(60.0);
        assert_eq!(waiting.verdicts(), format!("warning {cause}"));
        assert_eq!(idle(&why), format!("{cause} 30, unexplained 1"));
        assert_eq!(why.fix_first.map(|first| first.cause), Some(cause));
        assert_eq!(why.ruled_out.len(), Cause::stalls().count() - 1, "{cause}");

        let mut hidden = Node::training(1);
        let why = hidden.stall(cause, 0.5, 60).why(60.0);
        assert_eq!((hidden.raised.len(), why.incidents.len()), (0, 0), "{cause}");
        assert_eq!((idle(&why).as_str(), why.fix_first), ("unexplained 1", None));
        // Nobody looks at a fed rank, and pressure cannot tell one storage from another.
        let counted = if cause == NetworkStorage { DiskIo } else { cause };
        assert_eq!(why.workloads[0].stalls[&counted].round(), 30.0, "{cause}");
    }
}

#[test]
fn a_finding_follows_what_a_cause_costs() {
    let _golden = Golden::start();
    expect(&[
        ("one hiccup", |n| _ = n.busy(0.5).stall(Swap, 0.5, 1), ""),
        ("3% of the time", |n| _ = n.busy(0.5).stall(Swap, 0.5, 4), "info swap"),
        ("11% of the time", |n| _ = n.busy(0.5).stall(Swap, 0.5, 20), "warning swap"),
        ("long past", |n| _ = n.busy(0.5).stall(Swap, 0.5, 20).busy(0.98).run(300), ""),
        ("idle without a stall", |n| _ = n.busy(0.5).run(60), ""),
        ("a bystander's stall", |n| _ = n.busy(0.6).bystander(Swap, 0.5, 60), ""),
        ("a neighbour's stall", |n| _ = n.with(neighbour).busy(0.5).stall(Swap, 0.5, 60), ""),
    ]);
}

/// Puts a job without a GPU first, so that the stalls are its own.
fn neighbour(node: &mut Node) {
    node.start_job("9", 900, 0..0).tick.workloads.reverse();
}

#[test]
fn a_pause_of_the_jobs_own_is_told_from_a_starved_gpu() {
    let _golden = Golden::start();
    fn disk<const SECONDS: u32>(node: &mut Node) -> &mut Node {
        node.stall(DiskIo, 0.9, SECONDS)
    }
    expect(&[
        ("10 s of saving each minute", |n| _ = n.cycle(5, 50, disk::<10>), ""),
        ("half of the time saving", |n| _ = n.cycle(3, 50, disk::<50>), "warning disk_io"),
        ("reads that come in bursts", |n| _ = n.cycle(20, 4, disk::<2>), "warning disk_io"),
        ("a disk that has stopped", |n| _ = disk::<130>(n.run(600).busy(0.0)), "warning disk_io"),
        (
            "no phase compacts memory",
            |n| _ = n.cycle(5, 50, |n| n.stall(Compaction, 0.9, 10)),
            "warning compaction",
        ),
        ("a sawtooth", |n| _ = n.cycle(20, 2, |n| n.run(1)), "warning gpu_starved"),
        ("an evaluation twice a minute", |n| _ = n.cycle(4, 22, |n| n.run(8)), ""),
        ("dips that cost little", |n| _ = n.cycle(20, 8, |n| n.busy(0.4).run(1)), ""),
    ]);
}

#[test]
fn a_loader_is_blamed_only_when_it_is_saturated_and_the_gpu_waits() {
    let _golden = Golden::start();
    expect(&[
        ("it cannot keep up", |n| _ = n.busy(0.5).load(0.98, 60), "warning input"),
        ("it just keeps up", |n| _ = n.load(0.98, 60), ""),
        ("it has time in hand", |n| _ = n.busy(0.5).load(0.4, 60), ""),
    ]);
}

#[test]
fn more_memory_is_advised_only_when_it_would_help() {
    let _golden = Golden::start();
    fn at_limit(node: &mut Node, cache: u64, refaults: u64) {
        node.job().usage.cache = Some(cache);
        node.busy(0.5).each(60, |node| {
            node.count_stall(MemoryLimit, 0.4);
            (100..104).for_each(|pid| tasks::stall(node.tasks_of(pid), 0, MemoryLimit, 0.4));
            let thrashed = &mut node.job().usage.thrashed_pages;
            *thrashed = thrashed.map(|pages| pages + refaults);
        });
    }
    expect(&[
        ("anonymous memory fills it", |n| at_limit(n, GIB, 0), "warning memory_limit"),
        ("its cache thrashes", |n| at_limit(n, 90 * GIB, 9000), "warning memory_limit"),
        ("it streams through clean cache", |n| at_limit(n, 90 * GIB, 0), ""),
    ]);
}

#[test]
fn a_stopped_job_is_told_how_to_go_on() {
    let _golden = Golden::start();
    for (stopped, frozen, fix) in [(Some(100), false, "kill -CONT 100"), (None, true, "Thaw")] {
        let mut node = Node::training(1);
        (node.job().stopped, node.job().usage.frozen) = (stopped, frozen);
        assert_eq!(node.busy(0.0).run(700).verdicts(), "warning stopped");
        assert!(node.finding(Kind::Stopped).fix.contains(fix));
        assert_eq!(idle(&node.why(20.0)), "stopped 20");

        (node.job().stopped, node.job().usage.frozen) = (None, false);
        assert_eq!(node.busy(0.98).run(1).verdicts(), "");
    }
}
