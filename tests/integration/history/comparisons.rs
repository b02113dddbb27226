//! `compare`, on simulated trainers.

use std::sync::Arc;

use steadyd::model::cause::Cause;
use steadyd::model::process::Launch;
use steadyd::model::runs::{Comparison, Verdict};
use steadyd::render::terminal::{self, Style};

use super::rig::Rig;
use crate::simulator::job::Job;
use crate::simulator::trainer::{Step, step};
use crate::why::job::assert_has;

struct Trial {
    job: Job,
    seconds: u64,
    script: &'static str,
    variables: Option<&'static [(&'static str, &'static str)]>,
}

fn trial(job: Job) -> Trial {
    Trial { job, seconds: 120, script: "train.py", variables: Some(&[]) }
}

fn steady(seconds: f64) -> Trial {
    trial(Job::default().stepping(move |_, _| step(seconds)))
}

/// Its steps take up to 40% more or less than `seconds`, in spells of fifty.
fn uneven(seconds: f64) -> Trial {
    let factor = |number: u64| [0.6, 1.3, 0.9, 1.4, 0.8][number as usize / 50 % 5];
    trial(Job::default().stepping(move |_, number| step(seconds * factor(number))))
}

/// Each in a boot of its own.
fn compare(trials: [Trial; 2]) -> (Comparison, String) {
    let mut rig = Rig::default();
    for Trial { job, seconds, script, variables } in trials {
        let variables =
            variables.map(|all| all.iter().map(|it| (it.0.into(), it.1.into())).collect());
        let launch = Arc::new(Launch { script: Some(script.into()), user: None, variables });
        let mut frames = job.run(seconds).frames;
        for tick in frames.iter_mut().flat_map(|frame| &mut frame.ticks) {
            let profile = Arc::make_mut(&mut Arc::make_mut(tick).workloads[0].profile);
            profile.members.iter_mut().for_each(|member| member.launch = Some(Arc::clone(&launch)));
        }
        rig.play(frames).stop().boot_after(3600.0);
    }
    let comparison = rig.compare("r1", "r2");
    let text = terminal::compare::comparison(&comparison, Style { colour: false, width: 1000 });
    (comparison, text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" "))
}

#[test]
fn a_loader_that_was_given_workers_shows_as_the_gain_its_cause_and_its_setting() {
    let starved = Job { load: |_| (0.4, 300.0), ..Job::default() }
        .stepping(|_, _| Step { seconds: 0.5, wait: 0.3, batches: 1 })
        .saying(|_, message| message.loaders[0].workers = Some(0));
    let fed = Trial { variables: Some(&[("OMP_NUM_THREADS", "1")]), ..steady(0.2) };
    let (comparison, text) = compare([trial(starved), fed]);
    assert_eq!((comparison.verdict, comparison.causes[0].cause), (Verdict::Faster, Cause::Input));
    assert_has(
        &text,
        &[
            "train.py (r2) was 2.5 times as fast as train.py (r1): 5.00 steps a second against 2.00",
            "busy 100% of the time in r2 and 40% in r1.",
            "\n num_workers 0 4\n OMP_NUM_THREADS not set 1\n\n",
        ],
    );
}

#[test]
fn a_difference_counts_only_beyond_the_runs_own_noise() {
    let slow_start =
        Job::default().stepping(|_, number| step(if number < 4 { 20.0 } else { 0.25 }));
    for (case, trials, verdict, words) in [
        ("the same", [steady(0.25), steady(0.25)], Verdict::WithinNoise, "noise of 2%"),
        ("1% apart", [steady(0.25), steady(0.2525)], Verdict::WithinNoise, "noise of 2%"),
        ("8% apart", [steady(0.25), steady(0.27)], Verdict::Slower, "was 7% slower than"),
        (
            "8% apart, and uneven",
            [uneven(0.25), uneven(0.27)],
            Verdict::WithinNoise,
            "no more than",
        ),
        ("far apart, and uneven", [uneven(0.4), uneven(0.25)], Verdict::Faster, "% faster than"),
        (
            "one compiled first",
            [steady(0.25), trial(slow_start)],
            Verdict::WithinNoise,
            "4.00 steps",
        ),
    ] {
        let (comparison, text) = compare(trials);
        assert_eq!(comparison.verdict, verdict, "{case}: {text}");
        assert_has(&text, &[words]);
    }
}

#[test]
fn steps_that_are_not_the_same_work_are_not_compared() {
    let sized =
        |bytes| trial(Job::default().saying(move |_, it| it.loaders[0].batch_bytes = Some(bytes)));
    for (trials, reason) in [
        (
            [steady(0.25), trial(Job { is_heard: |_| false, ..Job::default() })],
            "no steps of r2 were seen",
        ),
        ([Trial { seconds: 5, ..steady(0.25) }, steady(0.1)], "too few steps of r1"),
        ([steady(0.25), Trial { script: "tune.py", ..steady(0.1) }], "they are different scripts"),
        (
            [steady(0.25), trial(Job { ranks: 2, ..Job::default() })],
            "one had 1 rank and the other 2",
        ),
        ([sized(10 << 20), sized(12 << 20)], "their batches differ in size, 10 MiB against 12 MiB"),
    ] {
        let (comparison, text) = compare(trials);
        assert_eq!(comparison.verdict, Verdict::NotComparable, "{text}");
        assert_has(&text, &[&format!("cannot be compared: {reason}"), "The GPUs were busy"]);
    }
    assert_eq!(compare([sized(1000), sized(1030)]).0.verdict, Verdict::WithinNoise);
}

#[test]
fn variables_that_were_not_seen_are_not_said_to_be_unset() {
    let set = Trial {
        variables: Some(&[("PYTORCH_ALLOC_CONF", "expandable_segments:True")]),
        ..steady(0.25)
    };
    let (comparison, text) = compare([Trial { variables: None, ..steady(0.25) }, set]);
    assert_eq!(comparison.differences, []);
    assert_has(&text, &["and so not compared: kernel and variables."]);
}

#[test]
fn a_cause_whose_share_grew_only_because_the_steps_got_shorter_has_not_changed() {
    let before =
        Job { load: |_| (0.5, 300.0), stall: |_| Some((Cause::DiskIo, 0.1)), ..Job::default() }
            .stepping(|_, _| Step { seconds: 0.5, wait: 0.2, batches: 1 });
    let after =
        Job { load: |_| (0.8, 500.0), stall: |_| Some((Cause::DiskIo, 0.2)), ..Job::default() };
    let (same, text) = compare([trial(before), trial(after)]);
    let disk = same.causes.iter().find(|each| each.cause == Cause::DiskIo).unwrap().change;
    assert!(disk.b > disk.a * 1.8 && disk.within_noise, "{text}");
    assert!(same.causes[0].cause == Cause::Input && !same.causes[0].change.within_noise, "{text}");
}
