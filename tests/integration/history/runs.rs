//! Which ranks are one run, for how long, and how a user names it.

use std::sync::Arc;

use steadyd::model::cause::Cause;
use steadyd::model::measure::Measure::Utilization;
use steadyd::model::process::Peering;
use steadyd::model::runs::RunRow;

use super::rig::{Rig, empty_node, launch, text};
use crate::simulator::node::{GIB, Node};
use crate::why::job::assert_has;

/// By rank.
type Ports = fn(u32) -> u16;

fn listed(rig: &Rig) -> Vec<String> {
    let line = |run: &RunRow| {
        let end = run.ended_by.map_or("running", |by| by.name());
        format!("pid {}, {} ranks, {:.0} s held, {end}", run.pid, run.ranks, run.held_seconds)
    };
    rig.runs().iter().map(line).collect()
}

/// Tells each rank of the first job its number, and the port of its run.
fn tell(node: &mut Node, port: impl Fn(u32) -> u16) -> &mut Node {
    node.profile(|profile| {
        for (rank, member) in (0..).zip(&mut profile.members) {
            member.peering =
                Peering { rank: Some(rank), world_size: Some(4), port: Some(port(rank)) };
        }
    })
}

#[test]
fn a_run_has_its_own_time_by_cause_and_its_peak_memory() {
    let (mut rig, mut node) = (Rig::default(), empty_node(4));
    launch(&mut node, ("7", "train.py"), 100, 0..2);
    launch(&mut node, ("8", "serve.py"), 200, 2..4).run(30);
    node.job().usage.anonymous = Some(50 * GIB);
    (0..2).for_each(|gpu| _ = node.set(gpu, &[(Utilization, 0.0)]));
    node.stall(Cause::Swap, 1.0, 50).job().usage.anonymous = Some(GIB);
    rig.watch(node.busy(0.98).run(20).end_jobs().run(5)).write();
    let [first, second] = &rig.runs()[..] else { panic!("{:?}", rig.runs()) };
    assert_eq!((first.name.as_deref(), first.user.as_deref()), (Some("train.py"), Some("ada")));
    assert_eq!((first.held_seconds.round(), first.gpus.clone()), (200.0, vec![0, 1]));
    assert!((first.idle[&Cause::Swap] - 100.0).abs() < 5.0, "{first:?}");
    assert_eq!((first.peak_memory_bytes, first.peak_gpu_memory_bytes), (Some(50 * GIB), Some(GIB)));
    assert_eq!((second.held_seconds.round(), second.idle.get(&Cause::Swap)), (200.0, None));
    assert_eq!(rig.log, ["start 100", "start 202", "end 100", "end 202"]);
    assert!(rig.run("serve").unwrap().incidents.is_empty());
    assert_has(&text(&rig.run("train.py").unwrap()), &["train.py in Slurm job 7 exited", "swap"]);
}

#[test]
fn runs_in_turn_in_one_workload_are_kept_apart() {
    let (mut rig, mut node) = (Rig::default(), empty_node(1));
    launch(&mut node, ("7", "a.py"), 100, 0..1).run(10).busy(0.0).stall(Cause::Swap, 1.0, 20);
    launch(node.end_jobs(), ("7", "b.py"), 200, 0..1).run(30);
    rig.watch(&mut node).write();
    assert_eq!(
        listed(&rig),
        ["pid 100, 1 ranks, 30 s held, exit", "pid 200, 1 ranks, 30 s held, running"]
    );
    let later = rig.run("b.py").unwrap();
    assert_eq!((later.incidents.len(), later.fix_first), (0, None));
}

#[test]
fn ranks_that_turn_out_to_be_one_run_or_two_are_regrouped_and_a_blip_is_not() {
    let regrouped = |first: Ports, then: Ports, seconds: u32| {
        let (mut rig, mut node) = (Rig::default(), empty_node(4));
        tell(launch(&mut node, ("7", "train.py"), 100, 0..4), first).run(60);
        tell(&mut node, then).run(seconds);
        rig.watch(tell(&mut node, if seconds < 5 { first } else { then }).run(40 - seconds))
            .write();
        listed(&rig)
    };
    let (one, two): (Ports, Ports) = (|_| 1, |rank| rank as u16 / 2);
    let whole = ["pid 100, 4 ranks, 400 s held, running"];
    let halves = [100, 102].map(|pid| format!("pid {pid}, 2 ranks, 200 s held, running"));
    assert_eq!(regrouped(two, one, 20), whole);
    assert_eq!(regrouped(one, two, 20), halves);
    assert_eq!(regrouped(one, two, 2), whole);
    assert_eq!(regrouped(two, one, 2), halves);
}

#[test]
fn a_run_outlasts_a_restart_of_the_daemon_and_a_reused_pid_is_another() {
    for (started, expected) in [
        (0, &["pid 100, 1 ranks, 99 s held, running"][..]),
        (75, &["pid 100, 1 ranks, 50 s held, unknown", "pid 100, 1 ranks, 49 s held, running"]),
    ] {
        let (mut rig, mut node) = (Rig::default(), empty_node(1));
        rig.watch(launch(&mut node, ("7", "train.py"), 100, 0..1).run(50)).stop();
        node.run(20).frames.clear();
        Arc::make_mut(&mut node.job().profile).members[0].lineage.started = started;
        assert_eq!(listed(rig.watch(node.run(50)).write()), expected);
    }
}

#[test]
fn a_run_does_not_end_because_it_could_not_be_seen_for_a_while() {
    let (mut rig, mut node) = (Rig::default(), empty_node(1));
    rig.watch(launch(&mut node, ("7", "train.py"), 100, 0..1).run(20));
    node.run(30)
        .frames
        .iter_mut()
        .for_each(|frame| (frame.has_fresh_tick, frame.ticks) = (false, vec![]));
    rig.watch(node.run(10)).write();
    assert_eq!((rig.runs().len(), &rig.log[..]), (1, &["start 100".to_owned()][..]));

    rig.watch(launch(node.end_jobs().run(30), ("7", "train.py"), 100, 0..1).run(10)).write();
    assert_eq!(Vec::from_iter(rig.runs().iter().map(|run| run.ended_by)), [None], "it came back");
}

#[test]
fn a_run_is_named_in_several_ways_and_an_ambiguous_name_lists_the_candidates() {
    let (mut rig, mut node) = (Rig::default(), empty_node(1));
    for (job, script, pid) in
        [("7", "train.py", 100), ("8", "train.py", 200), ("100", "eval.py", 300)]
    {
        launch(&mut node, (job, script), pid, 0..1).run(10).busy(0.0).stall(Cause::Swap, 1.0, 9);
        node.end_jobs().run(30);
    }
    rig.watch(&mut node).write();
    let found = |name: &str| match rig.run(name) {
        Ok(why) => why.look_back.run.unwrap().row.id,
        Err(refusal) => refusal.to_string(),
    };
    let links = rig.why(900.0).incidents.into_iter().map(|incident| found(&incident.run.unwrap()));
    assert_eq!(Vec::from_iter(links), ["r1", "r2", "r3"]);
    let names =
        ["r2", "eval.py", "eval", "./src/eval.py", "200", "7", "last", "last~2", "train.py~1"];
    assert_eq!(names.map(found), ["r2", "r3", "r3", "r3", "r2", "r1", "r3", "r1", "r1"]);
    assert_has(&found("train.py"), &["fits 2 runs", "\n  train.py (r2) in Slurm job 8", "(r1)"]);
    assert_has(&found("100"), &["fits 2 runs", "(r3)", "(r1)"]);
    for name in ["r4", "rain.py", "%", "20", "last~3", "' OR 1 --", "100@5", ""] {
        assert_has(&found(name), &["is known; `steadyd runs` lists them"]);
    }
}

#[test]
fn a_new_daemon_does_not_part_a_run_before_it_knows_the_ranks_numbers() {
    let (mut rig, mut node) = (Rig::default(), empty_node(4));
    rig.watch(tell(launch(&mut node, ("7", "train.py"), 100, 0..4), |_| 1).run(30)).stop();
    tell(&mut node, |rank| rank as u16).run(2);
    rig.watch(tell(&mut node, |_| 1).run(20)).write();
    assert_eq!(listed(&rig), ["pid 100, 4 ranks, 204 s held, running"]);
    assert_eq!(rig.log, ["start 100"]);
}

#[test]
fn a_run_that_was_first_taken_for_anothers_rank_has_its_own_start() {
    let (mut rig, mut node) = (Rig::default(), empty_node(2));
    tell(launch(&mut node, ("7", "train.py"), 100, 0..1), |_| 1).run(100);
    tell(launch(node.end_jobs(), ("7", "train.py"), 100, 0..2), |_| 1).run(2);
    rig.watch(tell(&mut node, |rank| rank as u16).run(28)).write();
    assert_eq!(Vec::from_iter(rig.runs().iter().map(|run| run.seconds)), [129.0, 29.0]);
}
