//! Which node is named, each beside the runs in which none may be.

use steadyd::model::cause::Cause;
use steadyd::model::measure::Measure;
use steadyd::model::profile::Activity;
use steadyd::model::workload::WorkloadKind;

use crate::simulator::fleet::{At, Fleet, HEALTHY, Step, compare, hear, verdict};
use crate::simulator::job::{assert_rows, noise};
use crate::simulator::node::JOB;
use crate::simulator::sampled::{Part, SampledJob, gloo, idle, nccl, work};

const SHORT: f64 = 0.13;
const LONG: f64 = 6.3;
const SEEDS: u64 = 48;

fn on_node(node: usize, step: Step) -> impl Fn(At) -> Step {
    move |at| if at.node == node { step } else { HEALTHY }
}

fn working(work: f64) -> Step {
    Step { work, ..HEALTHY }
}

fn waiting_for_a_disk(idle: f64) -> Step {
    Step { idle, cause: Some(Cause::DiskIo), ..HEALTHY }
}

fn healthy_at_first(nodes: usize, step_seconds: f64) -> Fleet {
    Fleet::new(nodes, 1, step_seconds).run(40, |_| HEALTHY)
}

#[test]
fn a_node_that_becomes_slow_is_named_with_its_cause() {
    for (slower, step_seconds, lacks_activity) in [0.15, 0.3, 1.0]
        .into_iter()
        .flat_map(|slower| [(slower, SHORT, false), (slower, LONG, false), (slower, SHORT, true)])
    {
        for (step, expected, words) in [
            (working(1.0 + slower), "slow_node n2 unexplained", "No stall"),
            (
                Step { is_throttled: true, ..working(1.0 + slower) },
                "slow_node n2 unexplained",
                "is throttled",
            ),
            (waiting_for_a_disk(slower), "slow_node n2 disk_io", "disk_io"),
            (Step { idle: slower, ..HEALTHY }, "slow_node n2 unexplained", "Its GPU idles"),
        ] {
            let fleet =
                Fleet::new(4, 1, step_seconds).with(|it| it.lacks_activity = lacks_activity);
            let why = fleet.run(30, |_| HEALTHY).run(50, on_node(2, step)).why();
            let case =
                format!("{slower} slower, steps of {step_seconds} s, {lacks_activity}: {why:#?}");
            assert_eq!(verdict(&why), expected, "{case}");
            assert!(why.evidence.contains(words), "{case}");
            assert_eq!(why.parts[0].node, "n2");
        }
    }
}

#[test]
fn the_one_slow_rank_of_a_node_is_named() {
    let plan = |at: At| if (at.node, at.gpu) == (1, 2) { working(1.2) } else { HEALTHY };
    let why = Fleet::new(3, 4, SHORT).run(30, |_| HEALTHY).run(30, plan).why();
    let culprit = why.culprit.expect("a culprit");
    assert_eq!(
        (culprit.node.as_deref(), culprit.rank, culprit.pid, culprit.gpu),
        (Some("n1"), Some(6), 102, Some(2))
    );
    assert!((culprit.slowdown.unwrap() - 1.2).abs() < 0.05, "{culprit:?}");
}

#[test]
fn what_all_nodes_do_together_is_no_nodes_fault() {
    let lighter = |_| Step { intensity: 0.5, ..HEALTHY };
    let with_lag =
        |at: At| if at.second >= 40 + 3 * u64::from(at.node == 1) { lighter(at) } else { HEALTHY };

    let fleet = |step_seconds| healthy_at_first(4, step_seconds);
    assert_rows([
        ("healthy", fleet(SHORT).run(60, |_| HEALTHY).verdict(), "even"),
        ("5% slower", fleet(SHORT).run(60, on_node(1, working(1.05))).verdict(), "even"),
        ("a lighter phase", fleet(SHORT).run(30, lighter).verdict(), "unknown"),
        ("which one enters late", fleet(SHORT).run(9, with_lag).verdict(), "unknown"),
        (
            "all wait for storage",
            fleet(SHORT).run(30, |_| waiting_for_a_disk(0.5)).verdict(),
            "even",
        ),
        (
            "a slow node in that phase",
            fleet(SHORT)
                .run(90, lighter)
                .run(25, |at| Step { work: if at.node == 3 { 1.3 } else { 1.0 }, ..lighter(at) })
                .verdict(),
            "slow_node n3 unexplained",
        ),
    ]);
}

#[test]
fn uneven_data_names_no_node_and_hides_no_slow_one() {
    let mut named = Vec::new();
    for seed in 0..SEEDS {
        let (nodes, step_seconds) = (2 + seed as usize % 4, [SHORT, 1.1, LONG][seed as usize % 3]);
        let uneven = |at: At| working(1.0 + noise(seed << 32 | at.step << 8 | at.node as u64));
        let mut fleet = Fleet::new(nodes, 1, step_seconds).run(30, uneven);
        for _ in 0..8 {
            fleet = fleet.run(13, uneven);
            named.extend(fleet.why().culprit.map(|it| (step_seconds, seed, it.evidence)));
        }
        if step_seconds < LONG {
            let slower = |at: At| working(uneven(at).work * if at.node == 1 { 2.0 } else { 1.0 });
            assert_eq!(fleet.run(120, slower).verdict(), "slow_node n1 unexplained", "seed {seed}");
        }
    }
    // In a run of a dozen long steps, one node can be the slowest in nearly all by chance.
    assert!(
        named.iter().all(|it| it.0 == LONG) && named.len() as u64 <= SEEDS * 8 / 100,
        "{named:#?}"
    );
}

#[test]
fn a_weaker_node_or_a_heavier_stage_is_named_only_once_it_becomes_slower() {
    let weaker = |fleet: &mut Fleet| _ = fleet.nodes[0].set_all(&[(Measure::PowerLimit, 650.0)]);
    let stages = |at: At| working([0.6, 0.7, 0.8, 1.0][at.node]);
    for step_seconds in [SHORT, LONG, 25.0] {
        let mut unequal =
            Fleet::new(4, 1, step_seconds).with(weaker).run(60, on_node(0, working(1.4)));
        let mut pipeline = Fleet::new(4, 1, step_seconds).run(60, stages);
        for _ in 0..8 {
            (unequal, pipeline) =
                (unequal.run(5, on_node(0, working(1.4))), pipeline.run(5, stages));
            assert_eq!(
                [unequal.why().culprit, pipeline.why().culprit],
                [None, None],
                "{step_seconds} s"
            );
        }
        // Against waits of 10 s in every step, a change takes many minutes to show.
        let seconds = if step_seconds > LONG { 600 } else { 0 };
        (unequal, pipeline) =
            (unequal.run(seconds, on_node(0, working(1.4))), pipeline.run(seconds, stages));
        let slower_stage = |at: At| if at.node == 1 { working(1.3) } else { stages(at) };
        assert_rows([
            (
                &*format!("the weaker node, {step_seconds} s"),
                unequal.run(120 + seconds, on_node(0, working(1.8))).verdict(),
                "slow_node n0 unexplained",
            ),
            (
                "a light stage",
                pipeline.run(120 + seconds, slower_stage).verdict(),
                "slow_node n1 unexplained",
            ),
        ]);
    }
}

#[test]
fn a_node_that_was_slow_from_the_start_is_named_only_with_a_reason() {
    let from_the_start =
        |step_seconds, step| Fleet::new(4, 1, step_seconds).run(60, on_node(1, step));
    let heavier = from_the_start(SHORT, working(1.3)).why();
    assert!(heavier.headline.contains("The one that works hardest is n1"), "{}", heavier.headline);
    assert_rows([
        ("no reason", verdict(&heavier), "unknown"),
        (
            "a disk",
            from_the_start(SHORT, waiting_for_a_disk(0.15)).verdict(),
            "slow_node n1 disk_io",
        ),
        (
            "heat",
            from_the_start(SHORT, Step { is_throttled: true, ..working(1.15) }).verdict(),
            "slow_node n1 unexplained",
        ),
        ("plain spins", from_the_start(LONG, working(2.0)).verdict(), "slow_node n1 unexplained"),
    ]);
}

#[test]
fn one_rank_of_sixteen_is_too_few_to_be_a_stage() {
    let heavier = |is_heavy: fn(At) -> bool| {
        Fleet::new(4, 4, SHORT)
            .run(40, move |at| working(if is_heavy(at) { 1.3 } else { 1.0 }))
            .verdict()
    };
    assert_rows([
        ("one rank", heavier(|at| (at.node, at.gpu) == (0, 0)), "slow_node n0 unexplained"),
        ("the last rank", heavier(|at| (at.node, at.gpu) == (3, 3)), "unknown"),
        ("a quarter of them", heavier(|at| at.node == 0), "unknown"),
    ]);
}

#[test]
fn of_two_nodes_the_one_that_recovers_does_not_make_its_peer_a_culprit() {
    let slow = on_node(0, Step { idle: 0.0, ..working(1.3) });
    assert_rows([
        (
            "it becomes slow",
            healthy_at_first(2, SHORT).run(30, &slow).verdict(),
            "slow_node n0 unexplained",
        ),
        (
            "its host does",
            healthy_at_first(2, SHORT).run(30, on_node(0, Step { idle: 0.3, ..HEALTHY })).verdict(),
            "slow_node n0 unexplained",
        ),
    ]);
    let recovered = Fleet::new(2, 1, SHORT).run(60, &slow).run(40, |_| HEALTHY);
    assert_eq!(verdict(&compare(hear(&recovered.nodes, 30.0), 30.0)), "even");
}

#[test]
fn a_wait_that_is_over_is_told_as_past_unless_it_was_brief() {
    let after = |seconds| {
        healthy_at_first(4, SHORT).run(seconds, on_node(3, working(1.5))).run(80, |_| HEALTHY)
    };
    let why = after(40).why();
    assert_eq!(verdict(&why), "slow_node n3 unexplained");
    assert!(why.headline.contains("waited for n3") && why.evidence.contains("ago"), "{why:#?}");
    assert_eq!(after(3).verdict(), "even");
}

#[test]
fn a_first_rank_that_stands_still_may_only_be_saving() {
    let stops = |node: usize| {
        let plan = move |at: At| {
            if (at.node, at.step) == (node, 400) {
                waiting_for_a_disk(30.0 / SHORT)
            } else {
                HEALTHY
            }
        };
        Fleet::new(4, 1, SHORT).run(110, plan).verdict()
    };
    assert_rows([("rank 0", stops(0), "phase"), ("rank 2", stops(2), "slow_node n2 disk_io")]);
}

#[test]
fn a_first_rank_that_works_alone_may_only_be_evaluating() {
    let alone = |node: usize| {
        let plan = move |at: At| {
            working(if (at.node, at.step) == (node, 400) { 30.0 / SHORT } else { 1.0 })
        };
        Fleet::new(4, 1, SHORT).run(110, plan).verdict()
    };
    assert_rows([("rank 0", alone(0), "phase"), ("rank 2", alone(2), "slow_node n2 unexplained")]);
}

#[test]
fn a_wait_is_in_the_present_tense_for_just_as_long_as_it_goes_on() {
    let mut fleet = healthy_at_first(4, LONG).run(200, on_node(1, working(1.3)));
    for _ in 0..12 {
        fleet = fleet.run(1, on_node(1, working(1.3)));
        assert!(fleet.why().headline.contains("wait for n1"), "{}", fleet.why().headline);
    }
    let headline = fleet.run(30, |_| HEALTHY).why().headline;
    assert!(headline.contains("waited for n1"), "{headline}");
}

#[test]
fn when_all_that_are_seen_wait_the_one_that_is_not_is_the_suspect() {
    let heard = hear(&healthy_at_first(4, SHORT).run(30, on_node(3, working(1.3))).nodes, 900.0);
    let (mut silent, mut old) = (heard.clone(), heard.clone());
    silent[3].reply = Err("refused".into());
    old[3].reply.as_mut().unwrap().parts[0].ranks[0].slices.clear();
    for (heard, words) in [
        (silent, "n3 (no answer)"),
        (old, "n3 (it tells only sums)"),
        (heard[..3].to_vec(), "1 rank on nodes that were not asked"),
    ] {
        let why = compare(heard, 900.0);
        assert!(verdict(&why) == "unknown" && why.headline.contains(words), "{}", why.headline);
    }
}

#[test]
fn what_only_came_and_went_does_not_hide_or_invent_a_slow_node() {
    let one_then_another =
        healthy_at_first(4, SHORT).run(35, on_node(1, working(1.5))).run(15, |_| HEALTHY);
    let falls_least = |at: At| Step { intensity: if at.node == 0 { 0.62 } else { 0.5 }, ..HEALTHY };
    let starts_late = |at: At| Step {
        idle: if (at.node, at.step) == (3, 0) { 30.0 / SHORT } else { 0.0 },
        ..HEALTHY
    };
    assert_rows([
        (
            "another was slow before",
            one_then_another.run(45, on_node(3, working(1.5))).verdict(),
            "slow_node n3 unexplained",
        ),
        (
            "one falls least in a phase",
            healthy_at_first(4, SHORT).run(80, falls_least).verdict(),
            "unknown",
        ),
        ("one started late", Fleet::new(4, 1, SHORT).run(120, starts_late).verdict(), "even"),
    ]);
}

#[test]
fn a_node_with_no_rank_of_the_run_is_no_peer() {
    let serves = |fleet: &mut Fleet| {
        for node in &mut fleet.nodes {
            node.profile(|it| it.members[0].peering.world_size = Some(3));
        }
        fleet.nodes[3].profile(|it| it.members[0].peering = Default::default());
    };
    let evaluate = |at: At| Step { intensity: if at.node < 3 { 0.5 } else { 1.0 }, ..HEALTHY };
    let why = Fleet::new(4, 1, SHORT).with(serves).run(30, |_| HEALTHY).run(30, evaluate).why();
    assert_eq!((verdict(&why), why.parts.len()), ("unknown".into(), 3));
}

#[test]
fn a_slowdown_is_still_measured_against_a_short_start_long_ago() {
    let fleet = Fleet::new(3, 1, SHORT).run(25, |_| HEALTHY).run(1100, on_node(0, working(1.15)));
    assert_eq!(fleet.verdict(), "slow_node n0 unexplained");
    assert_eq!(verdict(&compare(hear(&fleet.nodes, 60.0), 60.0)), "slow_node n0 unexplained");
}

#[test]
fn the_gauge_for_prometheus_shows_a_slowdown_and_not_a_long_step() {
    let mean_fall = |mut fleet: Fleet, step: Step| {
        let mut sum = 0.0;
        fleet = fleet.run(60, on_node(0, step));
        for _ in 0..30 {
            fleet = fleet.run(4, on_node(0, step));
            sum += fleet.nodes[1].report.standings[JOB].fall.unwrap();
            assert!(fleet.nodes[0].report.standings[JOB].fall.unwrap() < 0.03);
        }
        sum / 30.0
    };
    for step_seconds in [SHORT, 2.7, LONG] {
        let became_slow = mean_fall(healthy_at_first(2, step_seconds), working(1.15));
        let always_weaker = mean_fall(Fleet::new(2, 1, step_seconds), working(1.8));
        assert!(
            became_slow > 0.1 && always_weaker < 0.05,
            "{step_seconds} s: {became_slow}, {always_weaker}"
        );
    }
}

#[test]
fn several_slow_nodes_are_all_told() {
    let plan = |at: At| working(if at.node % 4 == 1 { 1.3 } else { 1.0 });
    let half =
        healthy_at_first(4, SHORT).run(30, |at| working(if at.node < 2 { 1.3 } else { 1.0 })).why();
    assert!(["n0", "n1"].iter().all(|node| half.headline.contains(node)), "{}", half.headline);
    let why = healthy_at_first(8, SHORT).run(30, plan).why();
    assert!(["n1", "n5"].iter().all(|node| why.headline.contains(node)), "{}", why.headline);
}

#[test]
fn where_waiting_gpus_idle_the_one_that_does_not_is_named() {
    let gloo = || Fleet::new(4, 1, SHORT).with(|it| it.waits_idle = true).run(40, |_| HEALTHY);
    assert_rows([
        (
            "its GPU is slow",
            gloo().run(30, on_node(1, working(1.3))).verdict(),
            "slow_node n1 unexplained",
        ),
        (
            "its disk is",
            gloo().run(30, on_node(1, waiting_for_a_disk(0.3))).verdict(),
            "slow_node n1 disk_io",
        ),
        (
            "all idle alike",
            gloo().run(30, on_node(1, Step { idle: 0.3, ..HEALTHY })).verdict(),
            "unknown",
        ),
    ]);
    let most_are_late = |at: At| Step { idle: if at.node == 0 { 0.0 } else { 0.3 }, ..HEALTHY };
    assert_eq!(healthy_at_first(4, SHORT).run(30, most_are_late).why().culprit, None);
}

#[test]
fn of_pods_that_only_share_an_owner_the_busiest_holds_nobody_up() {
    let judge = |world_size: Option<u32>| {
        let mut pods = Fleet::new(4, 1, SHORT).with(|it| it.waits_idle = true);
        for node in &mut pods.nodes {
            node.job().kind = WorkloadKind::Kubernetes;
            node.profile(|it| it.members[0].peering.world_size = world_size);
        }
        pods.run(40, |_| HEALTHY).run(30, on_node(1, working(1.3))).why()
    };
    let (ranks, servers) = (judge(Some(4)), judge(None));
    assert_eq!(verdict(&ranks), "slow_node n1 unexplained");
    assert_eq!(servers.culprit, None, "{}", servers.headline);
}

#[test]
fn a_node_that_tells_only_sums_is_compared_by_them() {
    let with_old = |old: usize, fleet: Fleet| {
        let mut heard = hear(&fleet.nodes, 40.0);
        heard[old].reply.as_mut().unwrap().parts[0].ranks[0].slices.clear();
        verdict(&compare(heard, 40.0))
    };
    let then = |plan: &dyn Fn(At) -> Step| healthy_at_first(4, SHORT).run(40, plan);
    assert_rows([
        (
            "it is slow",
            with_old(1, then(&on_node(1, waiting_for_a_disk(0.3)))),
            "slow_node n1 disk_io",
        ),
        ("another is", with_old(0, then(&on_node(1, working(1.3)))), "slow_node n1 unexplained"),
        ("a lighter phase", with_old(1, then(&|_| Step { intensity: 0.8, ..HEALTHY })), "unknown"),
    ]);
}

/// One rank on each of three nodes. The last has the second plan.
pub fn reporting(
    others: Vec<Part>,
    last: Vec<Part>,
    change: fn(SampledJob, u32) -> SampledJob,
) -> Vec<SampledJob> {
    let job = |rank: u32| {
        let plan = if rank == 2 { last.clone() } else { others.clone() };
        let job = SampledJob::alone(move |_| plan.clone());
        change(
            job.saying(move |_, _, told| (told.rank, told.world_size) = (Some(rank), Some(3))),
            rank,
        )
        .run(40)
    };
    (0..3).map(job).collect()
}

#[test]
fn reporters_tell_a_slow_rank_from_a_stage_and_a_checkpoint() {
    let judge = |jobs: Vec<SampledJob>| {
        verdict(&compare(hear(jobs.iter().map(|job| &job.node), 900.0), 900.0))
    };
    let (plain, no_gpu): (fn(_, _) -> _, fn(_, _) -> _) =
        (|job, _| job, |job: SampledJob, _| job.without_gpus());
    let staged = |job: SampledJob, rank: u32| {
        job.saying(move |_, _, told| {
            (told.rank, told.world_size) = (Some(rank), Some(3));
            told.profile.as_mut().unwrap().stage = Some(rank.into());
        })
    };
    let (spinning, blocked) =
        (vec![work(0.2), nccl(0.06)], vec![work(0.2), gloo("all_reduce", 0.06)]);
    let late = |activity| vec![work(0.2), idle(activity, 0.06).at("main", 12)];
    assert_rows([
        (
            "more work",
            judge(reporting(spinning.clone(), vec![work(0.26)], plain)),
            "slow_node n2 unexplained",
        ),
        ("a stage", judge(reporting(spinning.clone(), vec![work(0.26)], staged)), "even"),
        (
            "its own code",
            judge(reporting(blocked.clone(), late(Activity::HostCode), plain)),
            "slow_node n2 host_code",
        ),
        (
            "with no GPU",
            judge(reporting(blocked.clone(), late(Activity::Input), no_gpu)),
            "slow_node n2 input",
        ),
        ("it saves", judge(reporting(spinning, late(Activity::Checkpoint), plain)), "phase"),
        ("all wait", judge(reporting(blocked.clone(), blocked, plain)), "unknown"),
    ]);
}

#[test]
fn nodes_that_each_have_a_run_of_their_own_are_not_compared() {
    let alone = |fleet: &mut Fleet| {
        fleet
            .nodes
            .iter_mut()
            .for_each(|node| _ = node.profile(|it| it.members[0].peering.world_size = Some(1)));
    };
    let why = Fleet::new(4, 1, SHORT)
        .with(alone)
        .run(30, |_| HEALTHY)
        .run(30, on_node(1, working(1.5)))
        .why();
    assert_eq!(verdict(&why), "even");
    assert!(why.headline.contains("no peers"), "{}", why.headline);
}
