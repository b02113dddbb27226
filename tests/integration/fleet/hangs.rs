//! Who has not joined the collective, when each node sees only its own ranks.

use steadyd::model::fleet::Heard;
use steadyd::model::measure::Measure;
use steadyd::model::profile::Activity;

use crate::simulator::fleet::{Fleet, HEALTHY, Step, compare, hear, verdict};
use crate::simulator::job::assert_rows;
use crate::simulator::node::{Node, SPINNING, WORKING};
use crate::simulator::sampled::{FOR_EVER, Part, SampledJob, gloo, idle, work};

/// With no reporter. All spin, but for what happens to the last node.
fn standstill(change: impl Fn(&mut Node)) -> Vec<Heard> {
    standstill_for(130, change)
}

fn standstill_for(seconds: u32, change: impl Fn(&mut Node)) -> Vec<Heard> {
    let mut fleet = Fleet::new(3, 2, 0.2).run(30, |_| HEALTHY);
    for node in &mut fleet.nodes {
        node.set_all(&SPINNING)
            .set_all(&[(Measure::MemoryUtilization, 0.0), (Measure::SmActivity, 0.1)]);
    }
    change(&mut fleet.nodes[2]);
    fleet.nodes.iter_mut().for_each(|node| _ = node.run(seconds));
    hear(&fleet.nodes, 900.0)
}

#[test]
fn the_rank_whose_gpu_does_not_spin_is_named() {
    let why = compare(standstill(|node| _ = node.set(1, &[(Measure::Utilization, 0.0)])), 900.0);
    assert_eq!(verdict(&why), "hung n2 unexplained");
    assert!(
        why.headline.contains("rank 5 (pid 101, GPU 1) on n2 has not joined"),
        "{}",
        why.headline
    );
    let gone = compare(standstill(|node| _ = node.end_jobs()), 900.0);
    assert!(gone.headline.contains("on n2 has gone"), "{}", gone.headline);
}

#[test]
fn a_rank_that_ended_as_the_others_stopped_is_named_before_they_count_as_hung() {
    let why = compare(standstill_for(15, |node| _ = node.end_jobs()), 900.0);
    assert_eq!(verdict(&why), "hung n2 unexplained");
    assert!(why.headline.contains("ended on n2"), "{}", why.headline);
    assert_eq!(verdict(&compare(standstill_for(15, |_| ()), 900.0)), "unknown");
}

#[test]
fn a_node_that_finishes_first_is_not_named_while_the_others_wind_down() {
    let judge = |seconds| {
        let mut fleet = Fleet::new(3, 2, 0.2).run(30, |_| HEALTHY);
        fleet.nodes[2].end_jobs();
        let at_rest = Step { idle: 1.0, work: 0.0, ..HEALTHY };
        fleet.run(seconds, |_| at_rest).why()
    };
    for why in [judge(15), judge(130)] {
        assert_eq!(why.culprit, None, "{}", why.headline);
    }
}

#[test]
fn a_helper_that_came_and_went_is_not_a_rank_that_has_gone() {
    for inherited_rank in [None, Some(4)] {
        let mut heard = standstill(|_| ());
        let ranks = &mut heard[2].reply.as_mut().unwrap().parts[0].ranks;
        let mut helper = ranks[0].clone();
        (helper.name.pid, helper.name.rank, helper.position) = (200, inherited_rank, None);
        ranks.push(helper);
        let why = compare(heard, 900.0);
        assert_eq!(verdict(&why), "hung", "{}", why.headline);
    }
}

#[test]
fn a_kernel_that_never_ends_is_found_by_the_others_spinning() {
    let works_on = [(Measure::MemoryUtilization, 0.4), (Measure::SmActivity, 0.85)];
    let why = compare(standstill(|node| _ = node.set_all(&WORKING).set_all(&works_on)), 900.0);
    assert_eq!(verdict(&why), "hung n2 unexplained");
}

#[test]
fn when_all_spin_nobody_is_named() {
    let mut heard = standstill(|_| ());
    let why = compare(heard.clone(), 900.0);
    assert_eq!(verdict(&why), "hung");
    assert!(why.headline.contains("does not know"), "{}", why.headline);
    heard[2].reply = Err("no answer".into());
    let why = compare(heard, 900.0);
    assert_eq!((verdict(&why), &why.unreachable[..]), ("hung".into(), &["n2".to_owned()][..]));
    assert!(why.headline.contains("no word from n2"), "{}", why.headline);
}

#[test]
fn reporters_tell_where_the_late_rank_is() {
    let judge = |last: Part| {
        let job = |rank: u32| {
            let end = if rank == 2 { last.clone() } else { gloo("all_reduce", FOR_EVER) };
            let plan = move |step| if step < 40 { vec![work(0.2)] } else { vec![end.clone()] };
            let told = SampledJob::alone(plan)
                .saying(move |_, _, it| (it.rank, it.world_size) = (Some(rank), Some(3)));
            told.without_gpus().run(140)
        };
        let jobs = Vec::from_iter((0..3).map(job));
        compare(hear(jobs.iter().map(|job| &job.node), 900.0), 900.0)
    };
    let (stuck, other) =
        (judge(idle(Activity::HostCode, FOR_EVER).at("save", 7)), judge(gloo("barrier", FOR_EVER)));
    assert!(stuck.evidence.contains("train.py:7"), "{}", stuck.evidence);
    assert!(other.headline.contains("different collectives"), "{}", other.headline);
    assert_rows([
        ("in its own code", verdict(&stuck), "hung n2 host_code"),
        ("in another collective", verdict(&other), "hung"),
    ]);
}
