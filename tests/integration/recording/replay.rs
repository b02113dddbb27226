//! Replay equals live, on the simulated node.

use steadyd::diagnose::Diagnoser;
use steadyd::model::cause::Cause;
use steadyd::model::frame::Frame;
use steadyd::model::gpu::GpuEvent;
use steadyd::model::question::Question;
use steadyd::model::rules::Rules;
use steadyd::model::xid::{XidEvent, XidOrigin, XidReport};
use steadyd::render::{catalogue, json};
use steadyd::store::recording::{Writer, redact, replay};

use crate::simulator::job::Job;
use crate::simulator::node::{Node, SPINNING};
use crate::simulator::parts::pci;
use crate::simulator::trainer::{Step, step};

/// All that any route would say now.
fn said(diagnoser: &mut Diagnoser, frame: &Frame, rules: &Rules) -> [String; 4] {
    let report = diagnoser.step(frame, rules);
    [
        catalogue::exposition(&report).unwrap(),
        json::report(&report, None).to_string(),
        serde_json::to_string(&json::answer(&diagnoser.why(900.0, None).unwrap())).unwrap(),
        serde_json::to_string(&diagnoser.answerer().timeline(
            &diagnoser.answerer().period(&Question { since: 60.0, ..Question::default() }, None),
            None,
        ))
        .unwrap(),
    ]
}

/// Gives the last answer.
fn assert_replay_equals_live(frames: &[Frame]) -> String {
    let (mut file, rules) = (Vec::new(), Rules::default());
    let mut writer = Writer::new(&mut file).unwrap();
    frames.iter().for_each(|frame| writer.write(&redact(frame.clone()), &rules).unwrap());
    writer.finish().unwrap();

    let (mut live, mut replayed) = (Diagnoser::default(), Diagnoser::default());
    let (mut originals, mut last) = (frames.iter(), Default::default());
    let recording = replay(&file[..], |frame, recorded_rules| {
        last = said(&mut replayed, frame, recorded_rules);
        assert_eq!(last, said(&mut live, originals.next().unwrap(), &rules));
    });
    assert_eq!(recording.unwrap().frames, frames.len() as u64);
    let [_, _, answer, _] = last;
    answer
}

fn log_xid(node: &mut Node, event: XidEvent) {
    let at = node.tick.at.monotonic;
    node.pending.xids.push(XidReport { at, origin: XidOrigin::KernelLog, event, times: 1 });
}

#[test]
fn a_node_in_trouble_says_the_same_at_every_frame() {
    let mut node = Node::starting(2);
    node.run(10).busy(0.48).stall(Cause::Swap, 0.5, 10).stall(Cause::MachinePause, 0.4, 3);
    log_xid(&mut node, XidEvent::Xid(pci(1), 48));
    node.set_all(&SPINNING).throttle(0, 0.5, 15).end_jobs().run(8);
    let answer = assert_replay_equals_live(&node.frames);
    for part in ["\"swap\"", "machine_pause", "Xid 48", "throttled", "(ended)"] {
        assert!(answer.contains(part), "no {part} in {answer}");
    }
}

#[test]
fn a_reporting_job_says_the_same_at_every_frame() {
    let job = Job {
        ranks: 2,
        stall: |second| (21..=23).contains(&second).then_some((Cause::Compaction, 1.0)),
        load: |at| (if (21..=23).contains(&at.second) { 0.0 } else { 0.6 }, 400.0),
        ..Job::default()
    };
    let job = job
        .stepping(|_, number| Step { wait: 0.1, ..step(if number == 81 { 3.25 } else { 0.25 }) })
        .saying(|_, message| {
            let variables = [("PYTORCH_CUDA_ALLOC_CONF", "max_split_size_mb:5"), ("RANK", "0")];
            message.allocator.environment =
                Some(variables.map(|(name, value)| (name.into(), value.into())).into());
        });
    let answer = assert_replay_equals_live(&job.run(40).frames);
    for part in ["pt_data_worker", "a step took", "num_workers", "max_split_size_mb"] {
        assert!(answer.contains(part), "no {part} in {answer}");
    }
}

#[test]
fn a_recording_that_starts_late_knows_what_still_stands() {
    let mut node = Node::training(3);
    for event in [XidEvent::Xid(pci(0), 48), XidEvent::Recovered(pci(0)), XidEvent::Xid(pci(1), 79)]
    {
        log_xid(node.run(1), event);
    }
    node.gpus.pop();
    node.pending.gpu_events.push(GpuEvent::BusScanned(Some(Vec::new())));
    let (mut live, mut late, rules) =
        (Diagnoser::default(), Diagnoser::default(), Rules::default());
    let earlier = node.run(10).frames.len();
    node.frames.iter().for_each(|frame| _ = live.step(frame, &rules));
    late.step(&live.recap(), &rules);

    for frame in &node.run(5).frames[earlier..] {
        let [live, late] = [&mut live, &mut late].map(|diagnoser| diagnoser.step(frame, &rules));
        assert_eq!(json::report(&late, None)["gpus"], json::report(&live, None)["gpus"]);
        assert_eq!((&late.findings, &late.snapshot.xids), (&live.findings, &live.snapshot.xids));
    }
    assert_eq!(node.verdicts(), "critical gpu_lost, critical gpu_xid");
    let [live, late] = [live, late].map(|diagnoser| diagnoser.why(5.0, None).unwrap());
    assert_eq!((late.observed_seconds, late.idle), (live.observed_seconds, live.idle));
}

#[test]
fn a_name_from_a_recording_cannot_steer_the_terminal_through_an_error() {
    let mut node = Node::starting(0);
    let refusal = node.start_job("a\x1b[2J", 7, 0..0).run(2).ask(60.0, Some("b")).unwrap_err();
    assert!(refusal.contains("a\u{fffd}[2J"), "{refusal:?}");
}

#[test]
fn a_recording_of_more_than_an_hour_is_answered_whole() {
    let mut node = Node::training(1);
    node.busy(0.48).stall(Cause::DiskIo, 0.5, 300).busy(0.98).run(3700);
    let elsewhere = crate::support::Node::new("6.12-idle");
    let file = elsewhere.path("long.rec");
    let mut writer = Writer::new(std::fs::File::create(&file).unwrap()).unwrap();
    node.frames.iter().for_each(|frame| writer.write(frame, &Rules::default()).unwrap());
    writer.finish().unwrap();
    let text = crate::why::job::said(&elsewhere, &["--from", file.to_str().unwrap()]);
    crate::why::job::assert_has(&text, &["Last 68 min", "Fix first: The job waits for storage"]);
}
