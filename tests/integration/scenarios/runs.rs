//! Runs that share a workload or a GPU, and ranks that wait for each other.

use steadyd::model::cause::Cause::{self, *};
use steadyd::model::cpus::CpuSet;
use steadyd::model::finding::Kind;
use steadyd::model::gpu::GpuProcess;
use steadyd::model::look::Sleep;
use steadyd::model::measure::Measure::{self, *};
use steadyd::model::process::Lineage;
use steadyd::model::workload::{LoaderCensus, Member, WorkloadProfile};

use crate::simulator::golden::Golden;
use crate::simulator::job::assert_rows;
use crate::simulator::node::{GIB, JOB, Node, SPINNING, WORKING, idle};
use crate::simulator::tasks;

/// Two launchers started the ranks on GPUs 0 and 1, and on 2 and 3.
fn two_runs(profile: &mut WorkloadProfile) {
    for (at, member) in (0..).zip(&mut profile.members) {
        member.lineage = Lineage { parent: 50 + at / 2, launcher: 50 + at / 2, started: 0 };
    }
}

/// A job whose launcher told each rank its number, from 8 on.
fn numbered(gpus: u32) -> Node {
    let mut node = Node::training(gpus);
    node.profile(|profile| {
        (8..).zip(&mut profile.members).for_each(|(rank, member)| member.peering.rank = Some(rank))
    });
    node
}

/// A GPU that works for this share of the time, and is busy for that one.
fn working(share: f64, busy: f64) -> [(Measure, f64); 4] {
    let power = 120.0 + 480.0 * share;
    [
        (Utilization, busy),
        (Power, power),
        (TensorActivity, 0.5 * share),
        (DramActivity, 0.4 * share),
    ]
}

fn stall_rank(node: &mut Node, pid: u32, cause: Cause, share: f64, seconds: u32) {
    node.each(seconds, |node| tasks::stall(node.tasks_of(pid), 0, cause, share));
}

#[test]
fn stopping_one_run_leaves_the_other_in_its_shell_alone() {
    let _golden = Golden::start();
    let mut node = Node::training(4);
    (node.job().stopped, node.job().also_stopped) = (Some(100), vec![101]);
    node.profile(two_runs).busy(0.0).set(2, &working(0.5, 0.5)).set(3, &working(0.5, 0.5));
    assert_eq!(idle(&node.run(20).why(20.0)), "stopped 40, unexplained 20");
    let summary = &node.finding(Kind::Stopped).summary;
    assert!(summary.starts_with("The run of pid 100 in Slurm job 4412 is stopped"), "{summary}");
    assert_eq!(node.timeline(20.0).idle[&Stopped][10], Some(0.5));
}

#[test]
fn one_runs_loader_is_not_in_anothers_answer() {
    let _golden = Golden::start();
    let mut node = Node::training(4);
    let busy = LoaderCensus { workers: 2, active: 2, busy: Some(0.99), ..LoaderCensus::default() };
    node.profile(two_runs).profile(|profile| {
        (profile.allowed_cpus, profile.loader) = (Some(16), busy.clone());
        profile.members[2].loader = busy;
    });
    node.busy(0.5).each(40, |node| node.wait_for_workers(102, 0.5, 1.0));
    let why = node.why(30.0);
    assert_eq!(idle(&why), "input 15, unexplained 45");
    assert!(why.fix_first.unwrap().summary.starts_with("The run of pid 102 in Slurm job 4412: "));
}

#[test]
fn the_next_run_in_a_shell_starts_with_no_finding() {
    let mut node = Node::training(1);
    assert_eq!(node.busy(0.5).stall(DiskIo, 0.5, 60).verdicts(), "warning disk_io");
    node.end_jobs().start_job(JOB, 200, 0..1).busy(0.98).run(3);
    assert_eq!(node.verdicts(), "");
    let title = node.why(900.0).fix_first.and_then(|first| first.title);
    assert_eq!(title.as_deref(), Some("the run of pid 100 in Slurm job 4412"));
}

#[test]
fn a_shared_gpu_is_judged_by_the_job_that_is_trying_to_use_it() {
    for (stall, expected) in [(0.5, "disk_io 15"), (0.0, "unexplained 15")] {
        let mut node = Node::starting(1);
        node.start_job("notebook", 900, 0..1).processes(0)[1].memory = Some(30 * GIB);
        node.busy(0.5).each(40, |node| {
            *node.tasks_of(900) = tasks::rank(900, &[(Sleep::Event, 1.0)]);
            tasks::stall(node.tasks_of(100), 0, DiskIo, stall);
        });
        assert_eq!(idle(&node.ask(30.0, Some(JOB)).unwrap()), expected);
        assert_eq!(node.ask(30.0, Some("notebook")).unwrap().held_seconds, 0.0);
    }
}

#[test]
fn a_stray_context_does_not_make_its_gpu_a_stalled_ranks() {
    let mut node = Node::training(4);
    node.profile(two_runs).busy(0.5);
    node.processes(0).push(GpuProcess { pid: 102, memory: Some(GIB / 8), compute: true });
    stall_rank(&mut node, 102, DiskIo, 0.5, 40);
    assert_eq!(idle(&node.why(30.0)), "disk_io 15, unexplained 45");
}

#[test]
fn pinned_workers_are_told_from_too_few_cpus() {
    for (workers_cpus, expected) in [
        ("3", "8 loader workers are pinned to 1 of the job's 64 CPUs"),
        ("0-63", "8 loader workers on 64 CPUs"),
    ] {
        let mut node = Node::training(1);
        node.profile(|profile| {
            profile.allowed_cpus = Some(64);
            profile.loader = LoaderCensus {
                workers: 8,
                active: 8,
                cpus: CpuSet::parse(workers_cpus),
                ..LoaderCensus::default()
            };
        });
        node.busy(0.5).each(30, |node| {
            node.wait_for_workers(100, 0.5, 1.0);
            (1..=2).for_each(|at| tasks::stall(node.tasks_of(100), at, CpuContention, 0.87));
        });
        let evidence = &node.why(20.0).idle[0].evidence;
        assert!(evidence.ends_with(expected), "{evidence}");
    }
}

#[test]
fn the_rank_that_the_others_spin_for_is_the_culprit() {
    let _golden = Golden::start();
    let mut node = numbered(8);
    node.set_all(&working(0.7, 1.0)).set(0, &working(0.7, 0.7));
    stall_rank(&mut node, 100, DiskIo, 0.3, 120);
    let why = node.why(100.0);
    let culprit = why.culprit.as_ref().expect("a culprit");
    assert_eq!((culprit.rank, culprit.pid, culprit.cause), (Some(8), 100, DiskIo));
    let figures = [culprit.seconds, culprit.peer_seconds, why.waiting_seconds, why.idle[0].cost()];
    assert_eq!(figures.map(f64::round), [30.0, 210.0, 210.0, 240.0]);
    assert_eq!(node.verdicts(), "warning slow_rank, warning disk_io");
}

#[test]
fn a_gpu_that_is_merely_busy_does_not_wait_for_an_idle_one() {
    type Row = (&'static str, fn(&mut Node), &'static str);
    let rows: [Row; _] = [
        ("they get no more done", |n| _ = n.set_all(&working(0.5, 1.0)), "100"),
        (
            "by power alone",
            |n| _ = n.set_all(&working(0.5, 1.0)).withhold(&[TensorActivity, DramActivity]),
            "100",
        ),
        ("they plainly spin", |n| _ = n.set_all(&SPINNING), "100"),
        ("they work on", |n| _ = n.set_all(&WORKING).busy(1.0), ""),
        ("they are lighter jobs", |n| _ = n.set_all(&working(0.3, 1.0)).start_again(), ""),
        (
            "a sweep's jobs happen to do as much",
            |n| {
                _ = n
                    .set_all(&working(0.5, 1.0))
                    .profile(|job| job.members.iter_mut().for_each(|it| it.peering.rank = None))
            },
            "",
        ),
        ("they idle as much", |n| _ = n.set_all(&working(0.5, 0.5)), ""),
        (
            "they spin for another run",
            |n| _ = n.set_all(&SPINNING).profile(|job| job.members[0].peering.port = Some(9)),
            "",
        ),
    ];
    assert_rows(rows.map(|(case, peers, expected)| {
        let mut node = numbered(4);
        peers(&mut node);
        node.set(0, &working(0.5, 0.5)[..2]);
        if node.gpus[0].get(DramActivity).is_some() {
            node.set(0, &working(0.5, 0.5));
        }
        stall_rank(&mut node, 100, DiskIo, 0.5, 60);
        (
            case,
            node.why(50.0).culprit.map(|culprit| culprit.pid.to_string()).unwrap_or_default(),
            expected,
        )
    }));
}

#[test]
fn a_spin_that_every_poll_misses_shows_in_the_energy() {
    for (peers_watts, waiting) in [(460.0, 45.0), (600.0, 0.0)] {
        let mut node = numbered(4);
        node.busy(1.0).gpus[0].mean_utilization = Some(0.7);
        node.each(60, |node| {
            for (gpu, watts) in
                [456.0, peers_watts, peers_watts, peers_watts].into_iter().enumerate()
            {
                let joules = node.gpus[gpu].get(Energy).unwrap_or(0.0) + watts;
                node.set(gpu, &[(Energy, joules)]);
            }
        });
        let found = node.why(50.0).waiting_seconds;
        assert!((found - waiting).abs() <= 4.0, "{found}");
    }
}

#[test]
fn energy_overrules_the_polls_only_once_one_of_them_has_seen_a_spin() {
    for (spin_is_seen, waiting) in [(true, 20.0), (false, 0.0)] {
        let mut node = numbered(2);
        node.set(0, &working(0.6, 0.6));
        for second in 0..60 {
            match spin_is_seen && second % 8 == 0 {
                true => node.set(1, &SPINNING).set(1, &[(MemoryUtilization, 0.0)]),
                false => node.set(1, &working(1.0, 1.0)),
            };
            let joules = [(Energy, 410.0 * f64::from(second))];
            node.set(0, &joules).set(1, &joules).run(1);
        }
        let found = node.why(50.0).waiting_seconds;
        assert!((found - waiting).abs() <= 2.0, "{found}");
    }
}

#[test]
fn peers_that_work_half_of_the_time_wait_only_for_the_other_half() {
    let mut node = numbered(2);
    node.set(0, &working(0.4, 0.4)).set(1, &working(0.4, 1.0));
    stall_rank(&mut node, 100, DiskIo, 0.6, 60);
    assert_eq!(node.why(50.0).waiting_seconds.round(), 30.0);
}

#[test]
fn ranks_that_take_turns_at_being_late_have_no_culprit() {
    let mut node = Node::training(4);
    for turn in 0..12 {
        node.set_all(&SPINNING).set(turn % 4, &working(0.0, 0.0));
        stall_rank(&mut node, 100 + turn as u32 % 4, DiskIo, 1.0, 5);
    }
    let why = node.why(60.0);
    assert!(why.culprit.is_none() && why.idle[0].peer_seconds > 150.0, "{why:#?}");
}

#[test]
fn a_job_that_spins_from_its_first_second_is_probably_hung() {
    for (memory, expected) in [(0.0, "warning probable_hang"), (0.07, "")] {
        let mut node = Node::starting(2);
        node.set_all(&SPINNING).set_all(&[(MemoryUtilization, memory)]);
        assert_eq!(node.run(125).verdicts(), expected);
    }
}

#[test]
fn ranks_that_a_shell_started_are_peers_only_if_they_plainly_spin() {
    let from_shell =
        |member: &mut Member| member.lineage = Lineage { parent: 50, launcher: 1, started: 0 };
    for (peers, is_found) in [(&SPINNING[..], true), (&working(0.7, 1.0), false)] {
        let mut node = Node::training(2);
        node.profile(|profile| profile.members.iter_mut().for_each(from_shell));
        stall_rank(node.set_all(peers).set(0, &working(0.7, 0.7)), 100, DiskIo, 0.3, 60);
        assert_eq!(node.why(50.0).culprit.is_some(), is_found);
    }
}
