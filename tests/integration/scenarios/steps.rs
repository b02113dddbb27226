//! Slow steps, phases, a lasting fall in pace, and hangs. A step usually takes a quarter of a second.

use crate::simulator::golden::Golden;
use steadyd::model::cause::Cause;

use crate::simulator::job::{Job, assert_rows, noise};
use crate::simulator::trainer::{Step, step};

/// With no GPU, so that slow steps are the only incidents.
fn pausing(extra: impl Fn(u64) -> f64 + 'static) -> Job {
    Job { has_gpus: false, ..Job::default() }.stepping(move |_, number| step(0.25 + extra(number)))
}

fn when(condition: bool, seconds: f64) -> f64 {
    if condition { seconds } else { 0.0 }
}

/// Loses the four seconds from 50 to 54.
fn one_pause() -> Job {
    pausing(|number| when(number == 201, 4.0))
}

#[test]
fn only_an_unusual_pause_is_an_incident() {
    let _golden = Golden::start();
    let rows = [
        ("one pause", one_pause(), "unexplained 4"),
        ("start-up and compilation", pausing(|n| when(n < 8, 9.0)), ""),
        ("a step twice as long", pausing(|n| when(n == 201, 0.25)), ""),
        ("uneven requests", pausing(|n| when(n % 3 == 0, 1.0 + noise(n))), ""),
        ("checkpoints", pausing(|n| when(n % 200 == 0, 9.0)), ""),
        ("the first checkpoint, so far", pausing(|n| when(n % 700 == 0, 9.0)), "unexplained 9"),
        ("checkpoints of a resumed run", pausing(|n| when(n % 200 == 70, 9.0)), ""),
        (
            "a pause between checkpoints",
            pausing(|n| when(n % 200 == 0, 9.0) + when(n == 333, 8.0)),
            "unexplained 8",
        ),
        (
            "rare checkpoints among frequent evaluations",
            pausing(|n| when(n % 12 == 0, 0.6) + when(n % 480 == 0, 9.0)),
            "",
        ),
        (
            "checkpoints by the clock, while the pace changes",
            pausing(|n| when([130, 330, 430].contains(&n), 9.0) + when(n > 330, 0.25)),
            "",
        ),
    ];
    assert_rows(rows.map(|(case, job, expected)| (case, job.run(340).slow_steps(), expected)));
}

#[test]
fn phases_are_summed_apart() {
    let _golden = Golden::start();
    let outcome = pausing(|number| when(number % 200 == 0, 9.0)).run(200);
    outcome
        .metrics()
        .expect(&[("phase_seconds_total", Some(27.0)), ("slow_steps_total", Some(1.0))]);
    assert_eq!((outcome.why.workloads[0].phase_seconds, outcome.why.incidents), (27.0, vec![]));
}

#[test]
fn lost_datagrams_do_not_hide_a_phase() {
    let _golden = Golden::start();
    let job = pausing(|number| when(number % 100 == 0, 2.0));
    let outcome = Job { is_heard: |at| at.second % 27 < 20 || at.second % 27 == 0, ..job }.run(130);
    assert_eq!((outcome.slow_steps().as_str(), outcome.why.workloads[0].phase_seconds), ("", 8.0));
}

#[test]
fn many_random_pauses_do_not_pass_for_a_phase() {
    let _golden = Golden::start();
    for rate in [0.004, 0.02, 0.06] {
        let is_pause = move |number| number > 10 && noise(number) < rate;
        let outcome = pausing(move |number| when(is_pause(number), 3.0)).run(1800);
        let steps = outcome.metrics().get("step_duration_seconds_count").unwrap() as u64;
        let pauses = (1..=steps).filter(|number| is_pause(*number)).count() as f64;
        let as_phases = outcome.why.workloads[0].phase_seconds / 3.0;
        assert!(pauses >= 20.0 && as_phases <= pauses / 10.0, "{as_phases} of {pauses}");
    }
}

#[test]
fn a_slow_step_is_joined_to_the_stall_that_overlaps_it() {
    let _golden = Golden::start();
    fn during(second: u64, cause: Cause, seconds: f64) -> Option<(Cause, f64)> {
        (51..=54).contains(&second).then_some((cause, seconds))
    }
    let blocked = |_, n| Step { wait: when(n == 201, 4.0), ..step(0.25 + when(n == 201, 4.0)) };
    let always_waiting = |_, n| Step { wait: 0.2, ..step(0.25 + when(n == 201, 1.0)) };
    let late_start = Job { is_alive: |at| at.second >= 45, ..one_pause() };
    let rows = [
        (
            "compaction",
            Job { stall: |s| during(s, Cause::Compaction, 1.0), ..one_pause() },
            "compaction 4",
        ),
        ("storage", Job { stall: |s| during(s, Cause::DiskIo, 0.9), ..one_pause() }, "disk_io 4"),
        (
            "too short a stall",
            Job { stall: |s| during(s, Cause::Compaction, 0.1), ..one_pause() },
            "unexplained 4",
        ),
        (
            "an earlier stall",
            Job { stall: |s| during(s + 8, Cause::Compaction, 1.0), ..one_pause() },
            "unexplained 4",
        ),
        (
            "a machine that is always busy",
            Job { stall: |_| Some((Cause::CpuContention, 0.4)), ..one_pause() },
            "unexplained 4",
        ),
        ("the loader", one_pause().stepping(blocked), "input 4"),
        ("a loader that is always slow", one_pause().stepping(always_waiting), "unexplained 1"),
        ("the same, in a young job", late_start.stepping(always_waiting), "unexplained 1"),
        (
            "a stall behind the loader",
            Job { stall: |s| during(s, Cause::Compaction, 1.0), ..one_pause().stepping(blocked) },
            "compaction 4",
        ),
        (
            "sampled every 15 s",
            Job {
                interval: 15,
                stall: |s| during(s + 4, Cause::Compaction, 1.0),
                ..pausing(|n| when(n == 185, 2.0))
            },
            "compaction 2",
        ),
    ];
    assert_rows(rows.map(|(case, job, expected)| (case, job.run(90).slow_steps(), expected)));
}

#[test]
fn a_stall_and_its_slow_step_are_one_incident() {
    let _golden = Golden::start();
    let job = Job {
        has_gpus: true,
        load: |at| if (51..=54).contains(&at.second) { (0.0, 90.0) } else { (1.0, 650.0) },
        stall: |second| (51..=54).contains(&second).then_some((Cause::Compaction, 1.0)),
        ..one_pause()
    };
    let incidents = job.run(70).why.incidents;
    let [incident] = &incidents[..] else { panic!("{incidents:#?}") };
    assert_eq!((incident.cause, incident.gpu_idle_seconds), (Cause::Compaction, 4.0));
    assert!(incident.evidence.starts_with("a step took 4.2 s, against the usual 250 ms; 4 stalls"));
}

#[test]
fn compaction_at_a_steady_interval_is_no_phase() {
    let _golden = Golden::start();
    let job = Job {
        stall: |second| {
            (second > 2 && [0, 26].contains(&(second % 27))).then_some((Cause::Compaction, 1.0))
        },
        ..pausing(|number| when(number % 100 == 0, 2.0))
    };
    assert_eq!(job.run(90).slow_steps(), "compaction 2, compaction 2, compaction 2");
}

#[test]
fn a_pause_is_one_incident_whichever_ranks_see_it() {
    let _golden = Golden::start();
    let together = Job { ranks: 4, ..one_pause() };
    let alone = Job { ranks: 4, ..one_pause() }
        .stepping(|rank, number| step(0.25 + when(rank == 3 && number == 201, 4.0)));
    assert_rows([
        ("all", together.run(70).slow_steps(), "unexplained 4"),
        ("only the last", alone.run(70).slow_steps(), "unexplained 4"),
    ]);
}

#[test]
fn a_step_that_cannot_have_happened_is_no_incident() {
    let _golden = Golden::start();
    let claiming = |claim: (f64, f64)| {
        pausing(|_| 0.0).saying(move |at, message| {
            if (30..33).contains(&at.second) {
                message
                    .steps
                    .as_mut()
                    .unwrap()
                    .recent
                    .push((claim.0, claim.1 + (at.second - 30) as f64));
            }
        })
    };
    assert_rows([
        ("longer than the run", claiming((1e9, 0.0)).run(40).slow_steps(), ""),
        ("before the run", claiming((5.0, 1e8)).run(40).slow_steps(), ""),
    ]);
    claiming((5.0, 0.0)).run(40).metrics().expect(&[("slow_steps_total", Some(1.0))]);
}

#[test]
fn a_lasting_fall_in_pace_is_told_from_a_change_of_work() {
    let _golden = Golden::start();
    // With no GPU to show that slower steps hold more work.
    let paced = |plan: fn(u64) -> Step| pausing(|_| 0.0).stepping(move |_, number| plan(number));
    fn accumulating(batches: u64) -> Step {
        Step { batches, ..step(0.25 * batches as f64) }
    }
    fn evaluating(number: u64, usual: Step) -> Step {
        if number.is_multiple_of(100) { Step { batches: 500, ..step(3.0) } } else { usual }
    }
    const FELL: &str = "warning step_rate_fell";
    let rows = [
        ("30% slower, with no spike", paced(|n| step(if n > 500 { 0.325 } else { 0.25 })), FELL),
        ("10% slower", paced(|n| step(if n > 500 { 0.275 } else { 0.25 })), ""),
        ("slower for 15 s", paced(|n| step(if (500..530).contains(&n) { 0.5 } else { 0.25 })), ""),
        ("noisy steps", paced(|n| step(0.225 + 0.05 * noise(n))), ""),
        ("accumulation ramps up", paced(|n| accumulating(1 + n / 250)), ""),
        ("evaluation takes many batches", paced(|n| evaluating(n, step(0.25))), ""),
        ("both", paced(|n| evaluating(n, accumulating(1 + n / 250))), ""),
        (
            "slower between evaluations",
            paced(|n| evaluating(n, step(if n > 500 { 0.325 } else { 0.25 }))),
            FELL,
        ),
    ];
    assert_rows(rows.map(|(case, job, expected)| (case, job.run(300).verdicts(), expected)));
}

#[test]
fn steps_that_stop_under_a_busy_gpu_confirm_a_hang() {
    let _golden = Golden::start();
    let stopping = |batches| {
        Job::default()
            .stepping(move |_, n| if n > 240 { Step { batches, ..step(1e6) } } else { step(0.25) })
    };
    let spinning =
        |job| Job { load: |at| (1.0, if at.second > 60 { 130.0 } else { 650.0 }), ..job };
    let idle =
        Job { load: |at| if at.second > 60 { (0.0, 70.0) } else { (1.0, 650.0) }, ..stopping(0) };
    let rows = [
        ("a collective spins", spinning(stopping(0)), 200, "hang"),
        ("not yet for long", spinning(stopping(0)), 150, ""),
        (
            "the reporter's thread is stuck too",
            Job { is_heard: |at| at.second < 60, ..spinning(stopping(0)) },
            200,
            "hang",
        ),
        ("no reporter", Job { is_heard: |_| false, ..spinning(stopping(0)) }, 200, "probable_hang"),
        ("steps go on at low power", spinning(Job::default()), 200, ""),
        ("an evaluation takes batches", spinning(stopping(1_000_000)), 200, ""),
        ("at full power, for minutes", stopping(0), 400, ""),
        ("at full power, for over ten", stopping(0), 700, "hang"),
        ("a long checkpoint, with the GPU idle", idle, 400, ""),
    ];
    assert_rows(rows.map(|(case, job, seconds, expected)| {
        (
            case,
            job.run(seconds).findings.into_keys().filter(|id| id.ends_with("hang")).collect(),
            expected,
        )
    }));
}
