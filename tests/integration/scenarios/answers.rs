//! What `why` is given to say.

use crate::simulator::golden::Golden;
use crate::simulator::node::{JOB, Node, idle};
use steadyd::model::cause::Cause::{self, Compaction, DiskIo, Swap};
use steadyd::model::measure::Measure::{self, Utilization};
use steadyd::model::reading::Gap;
use steadyd::model::time::Wall;

#[test]
fn busy_and_idle_make_up_the_time_observed() {
    let _golden = Golden::start();
    let mut node = Node::training(2);
    node.busy(0.48).stall(Compaction, 0.5, 40).stall(DiskIo, 0.25, 40);
    node.with(|node| node.job().usage.frozen = true).busy(0.0).run(5).end_jobs().run(15);
    // Time without a reading is neither busy nor idle.
    node.withhold(&[Utilization]);
    let why = node.run(20).why(120.0);
    let total: f64 = why.idle.iter().map(|share| share.seconds).sum();
    assert_eq!(idle(&why), "compaction 39, disk_io 20, stopped 10, unexplained 24, no_workload 30");
    let sums = [why.busy_seconds + total, why.observed_seconds, why.held_seconds];
    assert_eq!(sums.map(f64::round), [200.0, 200.0, 170.0]);
}

#[test]
fn a_gpu_that_only_a_desktop_uses_is_held_by_nobody() {
    let _golden = Golden::start();
    let mut node = Node::starting(4);
    let why = node.end_jobs().busy(0.05).run(30).why(20.0);
    assert_eq!((why.gpus, why.held_gpus, why.held_seconds), (4, 0, 0.0));
    let why = node.start_job(JOB, 100, 0..1).run(30).why(20.0);
    assert_eq!((why.gpus, why.held_gpus, why.held_seconds.round()), (4, 1, 20.0));
}

#[test]
fn neighbouring_stalls_are_one_incident_which_is_logged_once() {
    let _golden = Golden::start();
    let mut node = Node::training(2);
    for gap in [3, 30, 30] {
        node.busy(0.48).stall(Swap, 0.5, 4).busy(0.98).run(gap);
    }
    let incidents = node.why(900.0).incidents;
    let figures: Vec<_> = (incidents.iter())
        .map(|each| {
            [each.start.0 - 1.7e9, each.length_seconds, each.seconds, each.gpu_idle_seconds]
                .map(f64::round)
        })
        .collect();
    assert_eq!(figures, [[61.0, 10.0, 4.0, 7.0], [101.0, 4.0, 2.0, 4.0]]);
    assert_eq!((node.logged_incidents, incidents[0].workload.as_deref()), (2, Some(JOB)));
    assert!(incidents[0].evidence.contains("swap") && incidents[0].fix.contains("swap = \"off\""));
}

#[test]
fn an_ended_workload_can_be_asked_about_for_a_day() {
    let _golden = Golden::start();
    let mut node = Node::training(1);
    node.busy(0.48).stall(Cause::CpuLimit, 0.5, 60).end_jobs().run(5);
    node.start_job("5000", 500, 0..1).busy(0.48).stall(Swap, 0.5, 20).busy(0.98).run(1800);
    let why = node.ask(60.0, Some(JOB)).expect("an answer");
    assert_eq!(idle(&why), "cpu_limit 30, unexplained 2");
    assert_eq!(why.workloads[0].ended_at, Some(Wall(1.7e9 + 120.0)));
    assert!(why.fix_first.is_some_and(|first| first.fix.contains("--cpus-per-task")));
    assert_eq!(why.reporter_hint, None);

    let why = node.run(1900).ask(60.0, Some(JOB)).expect("an answer");
    assert_eq!((why.observed_seconds, why.history_seconds, why.incidents.len()), (0.0, 3600.0, 1));
    assert_eq!(why.fix_first.map(|first| first.cause), Some(Cause::CpuLimit));

    let refusal = node.ask(60.0, Some("1")).expect_err("no such job");
    assert_eq!(refusal, "no workload 1 is known; the latest are 5000 and 4412");
}

#[test]
fn asking_about_one_workload_leaves_the_others_out() {
    let _golden = Golden::start();
    let mut node = Node::starting(2);
    node.end_jobs().start_job("8", 800, 0..1).start_job("9", 900, 1..2).busy(0.98).run(30);
    node.set(0, &[(Utilization, 0.48)]).stall(Swap, 0.5, 30).throttle(0, 0.5, 30);
    for (job, expected) in [("8", [2, 1, 1]), ("9", [0, 0, 0])] {
        let why = node.ask(900.0, Some(job)).expect("an answer");
        assert_eq!([why.findings.len(), why.incidents.len(), why.events.len()], expected, "{job}");
    }
}

#[test]
fn nothing_is_ruled_out_that_was_not_measured() {
    let _golden = Golden::start();
    let mut without_psi = Node::starting(1);
    without_psi.tick.host.pressure = Err(Gap::Unsupported("psi=0".into()));
    (without_psi.job().has_pressure, without_psi.job().usage.pressure) = (false, None);
    without_psi.shows_tasks = false;
    let why = without_psi.busy(0.5).run(60).why(60.0);
    assert_eq!(why.ruled_out, [Cause::MachinePause]);
    assert!(why.not_examined.iter().any(|blind| blind.contains("psi=1")));

    let mut silent_driver = Node::training(1);
    silent_driver.withhold(Measure::ALL);
    let why = silent_driver.stall(DiskIo, 0.5, 20).why(60.0);
    assert!(why.ruled_out.contains(&Swap) && !why.ruled_out.contains(&DiskIo));
    assert_eq!(why.unwatched_seconds, 20.0);

    let mut half_seen = Node::starting(2);
    half_seen.profile(|profile| profile.members.truncate(1));
    let why = half_seen.set(1, &[(Utilization, 0.3)]).run(60).why(60.0);
    assert_eq!(why.ruled_out, []);
    assert!(why.not_examined.iter().any(|blind| blind.contains("--pid=host")));
}
