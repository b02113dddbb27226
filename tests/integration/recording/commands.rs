//! The two commands, with and without a daemon.

use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use steadyd::diagnose::Diagnoser;
use steadyd::render::json;
use steadyd::store::recording::replay_file;

use crate::support::{Node, wait_until};
use crate::why::job::{
    SLURM_JOB, assert_has, block_ranks, each, node_with_job, said, wait_for_finding,
};

const FILE: &str = "node.rec";

fn file(node: &Node) -> String {
    node.path(FILE).to_str().unwrap().into()
}

fn frames_so_far(node: &Node) -> u64 {
    replay_file(&node.path(FILE), |_, _| {}).map_or(0, |recording| recording.frames)
}

/// Returns once it has saved a few frames.
fn start_recording(node: &Node) -> Child {
    let mut command = node.command(&["record", &file(node), "--for=1h"]);
    let recorder = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("some frames", || frames_so_far(node) >= 8);
    recorder
}

fn interrupt(recorder: Child) -> std::process::Output {
    kill_process(Pid::from_child(&recorder), Signal::INT).unwrap();
    recorder.wait_with_output().unwrap()
}

/// From a node that has no GPU and no daemon.
fn answer_elsewhere(node: &Node) -> Value {
    let output = Node::new("6.12-idle").run(&["why", "--from", &file(node), "--json"]);
    assert_eq!(output.code, Some(0), "{output:?}");
    serde_json::from_str(&output.stdout).unwrap()
}

/// Running totals that start at different times round differently.
#[track_caller]
fn assert_close(replayed: &Value, live: &Value) {
    match (replayed, live) {
        (Value::Number(a), Value::Number(b)) => {
            assert!((a.as_f64().unwrap() - b.as_f64().unwrap()).abs() < 1e-4, "{a} is not {b}")
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).for_each(|(a, b)| assert_close(a, b))
        }
        (Value::Object(a), Value::Object(b)) if a.len() == b.len() => {
            a.iter().for_each(|(name, a)| assert_close(a, &b[name]))
        }
        _ => assert_eq!(replayed, live),
    }
}

#[test]
fn replay_gives_the_answer_that_the_daemon_gave_at_the_same_frame() {
    // History joins faster ticks into seconds, which the two would begin at different ticks.
    let node = node_with_job(SLURM_JOB).env("STEADYD_SAMPLING__INTERVAL", "1s");
    let daemon = node.start();
    let recorder = start_recording(&node);
    node.tell_driver("gpu.*.utilization = 40");
    block_ranks(&node, "submit_bio_wait");
    let mut live = Value::Null;
    wait_until("an incident", || {
        live = serde_json::from_str(daemon.get("/api/v1/why?since=4s").text()).unwrap();
        each(&live["incidents"], "cause").contains(&"disk_io")
    });
    wait_until("that frame to be saved", || {
        replay_file(&node.path(FILE), |_, _| {}).unwrap().end.0 >= live["time"].as_f64().unwrap()
    });
    assert_eq!(interrupt(recorder).status.code(), Some(0));

    let (mut diagnoser, mut replayed) = (Diagnoser::default(), Value::Null);
    let recording = replay_file(&node.path(FILE), |frame, rules| {
        diagnoser.step(frame, rules);
        if live["time"] == frame.at.wall.0 {
            replayed =
                serde_json::to_value(json::answer(&diagnoser.why(4.0, None).unwrap())).unwrap();
        }
    });
    assert!(recording.unwrap().complete);
    // These also speak of the time before the recording.
    for field in ["history_seconds", "incident_history_seconds", "findings"] {
        replayed[field] = live[field].clone();
    }
    assert_close(&replayed, &live);
}

#[test]
fn a_recording_from_the_daemon_has_what_happened_before_it_and_still_stands() {
    let node = node_with_job(SLURM_JOB);
    node.log_in_kernel("NVRM: Xid (PCI:0000:10:00): 48, pid=7, name=python");
    let daemon = node.start();
    wait_for_finding(&daemon, "gpu_xid");
    let output = node.run(&["record", &file(&node), "--for=2s"]);
    assert_eq!(output.code, Some(0), "{output:?}");
    assert_has(&output.stderr, &["for 2.0 s", "from the daemon"]);
    assert_has(&output.stdout, &["Saved 2.", "steadyd why --from ROOT/node.rec"]);

    let why = answer_elsewhere(&node);
    // The daemon's own configuration mutes the fixture's drifted settings.
    assert_eq!(each(&why["findings"], "id"), ["gpu_xid"]);
    assert_eq!((&why["gpus"], &why["recording"]["complete"]), (&4.into(), &true.into()));
    assert_eq!(each(&why["recording"]["earlier_findings"], "id"), [""; 0]);
    assert_eq!(daemon.get("/api/v1/frames").status, 404, "frames are not served over TCP");
}

#[test]
fn a_finding_that_rests_on_the_time_before_the_recording_is_not_lost() {
    let node = node_with_job(SLURM_JOB).env("STEADYD_FINDINGS__IDLE_AFTER", "4s");
    node.tell_driver("gpu.*.utilization = 0");
    let daemon = node.start();
    wait_for_finding(&daemon, "gpu_held_idle");
    assert_eq!(node.run(&["record", &file(&node), "--for=1s"]).code, Some(0));
    let text = said(&node, &["--from", &file(&node)]);
    assert_has(&text, &["the daemon also said this", "- Slurm job 4412 holds 4 GPUs that it does"]);
}

#[test]
fn a_recording_goes_on_until_it_has_two_ticks() {
    let node = node_with_job(SLURM_JOB).env("STEADYD_SAMPLING__INTERVAL", "4s");
    assert_eq!(node.run(&["record", &file(&node), "--for=1s"]).code, Some(0));
    assert!(answer_elsewhere(&node)["window_seconds"].as_f64() > Some(3.0));
}

#[test]
fn a_recorder_that_was_suspended_stops_before_it_blames_the_machine() {
    let node = node_with_job(SLURM_JOB);
    let recorder = start_recording(&node);
    for signal in [Signal::STOP, Signal::CONT] {
        kill_process(Pid::from_child(&recorder), signal).unwrap();
    }
    let output = recorder.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_has(str::from_utf8(&output.stderr).unwrap(), &["it was suspended", "is saved"]);
}

#[test]
fn with_no_daemon_it_records_by_itself() {
    let node = node_with_job(SLURM_JOB);
    let output = node.run(&["record", &file(&node), "--for=3s"]);
    assert_eq!(output.code, Some(0), "{output:?}");
    assert_has(&output.stderr, &["No daemon is running"]);
    let text = said(&Node::new("6.12-idle"), &["--from", &file(&node), "--workload=4412"]);
    assert_has(&text, &["4 GPUs were busy", "Slurm job 4412", "From a recording of 3."]);
    assert!(!text.contains("cut short"), "{text}");
}

#[test]
fn a_recorder_that_is_killed_leaves_what_it_had_and_the_answer_says_so() {
    let node = node_with_job(SLURM_JOB);
    let mut recorder = start_recording(&node);
    recorder.kill().unwrap();
    recorder.wait().unwrap();
    assert_has(&said(&node, &["--from", &file(&node)]), &["Slurm job 4412", "It was cut short"]);
    assert_eq!(answer_elsewhere(&node)["recording"]["complete"], false);
}

#[test]
fn when_the_daemon_stops_the_command_fails_and_the_recording_is_cut_short() {
    let node = node_with_job(SLURM_JOB);
    let mut daemon = node.start();
    let recorder = start_recording(&node);
    daemon.stop(Signal::TERM);
    let output = recorder.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_has(str::from_utf8(&output.stderr).unwrap(), &["the daemon", "is saved"]);
    assert_eq!(answer_elsewhere(&node)["recording"]["complete"], false);
}

#[test]
fn a_mistake_is_named_and_loses_nothing() {
    let node = Node::new("6.12-idle");
    node.write(FILE, "precious");
    let path = |name: &str| node.path(name).to_str().unwrap().to_owned();
    std::fs::File::create(path("huge")).unwrap().set_len((512 << 20) + 1).unwrap();
    for (arguments, expected) in [
        (["record", &path(FILE), "--for=1s"], "ROOT/node.rec exists, and is left as it is"),
        (["record", &path("no/dir"), "--for=1s"], "ROOT/no/dir cannot be written: No such file"),
        (["record", &path("new"), "--for=25h"], "use a duration from 1s to 1day"),
        (["why", "--from", &path(FILE)], "ROOT/node.rec is not a steadyd recording"),
        (["why", "--from", &path("new")], "ROOT/new cannot be read: No such file"),
        (["why", "--from", &path("proc")], "ROOT/proc cannot be read: Is a directory"),
        (["why", "--from", &path("huge")], "ROOT/huge is over the limit of 512 MiB"),
    ] {
        let output = node.run(&arguments);
        assert_eq!((output.code, output.stdout.as_str()), (Some(2), ""), "{arguments:?}");
        assert_has(&output.stderr, &[expected]);
    }
    assert_eq!(node.read(FILE), "precious");
}
