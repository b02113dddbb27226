//! An answer where the driver is slow, silent or shows too little.

use steadyd::model::cause::Cause::{self, DiskIo, Input, Swap};
use steadyd::model::gpu::{GpuEvent, GpuProcess, Skip};
use steadyd::model::measure::Measure::{self, MigEnabled, Utilization};
use steadyd::model::reading::Gap;
use steadyd::model::source::{Source, SourceId};
use steadyd::model::time::Monotonic;
use steadyd::model::xid::{XidEvent, XidOrigin, XidReport};
use steadyd::render::headline;

use crate::simulator::golden::Golden;
use crate::simulator::node::{JOB, Node, idle};
use crate::simulator::parts::pci;

#[test]
fn polls_that_miss_every_other_frame_change_nothing() {
    let figures = [false, true].map(|is_slow| {
        let mut node = Node::training(2);
        node.polls_late = is_slow;
        let why = node.busy(0.5).load(1.0, 40).why(30.0);
        assert_eq!(why.idle[0].cause, Input);
        (idle(&why), why.unwatched_seconds)
    });
    assert_eq!(figures[0], figures[1]);
}

#[test]
fn a_window_shorter_than_a_sample_holds_the_last_one() {
    let mut node = Node::starting(1);
    node.interval = 60;
    assert_eq!(node.run(180).why(10.0).window_seconds, 60.0);
}

#[test]
fn many_jobs_stalls_agree_with_their_totals() {
    let mut node = Node::starting(0);
    (1..64).for_each(|job| _ = node.start_job(&format!("job{job}"), 0, 0..0));
    node.run(1).each(100, |node| {
        for _ in 0..64 {
            node.count_stall(DiskIo, 0.1);
            node.count_stall(Cause::CpuLimit, 0.3);
            node.tick.workloads.rotate_left(1);
        }
    });
    for (told, counted) in node.why(900.0).workloads.iter().zip(&node.report.workloads) {
        assert_eq!([told.stalls[&DiskIo], counted.stalls[DiskIo]].map(f64::round), [10.0; 2]);
    }
}

#[test]
fn what_the_driver_hides_is_said() {
    let _golden = Golden::start();
    fn mps(node: &mut Node) -> &mut Node {
        node.processes(0).push(GpuProcess { pid: 9, memory: Some(30 << 20), compute: true });
        node.tick.mps_servers = vec![9];
        node
    }
    type Row = (&'static str, fn(&mut Node), &'static str);
    let rows: [Row; _] = [
        ("MPS beside a job", |n| _ = mps(n), "held it. An MPS server runs on GPU 0, and hides"),
        ("MPS alone", |n| _ = mps(n.end_jobs()), "no workload used the GPU. An MPS server"),
        (
            "MIG",
            |n| _ = n.set_all(&[(MigEnabled, 1.0)]).withhold(&[Utilization]),
            "observed. MIG is on for GPU 0",
        ),
        (
            "WSL2",
            |n| _ = n.end_jobs().busy(0.6),
            "unidentified processes held it. The driver lists no process",
        ),
        (
            "an empty GPU",
            |n| _ = n.end_jobs(),
            "no workload used the GPU, and there was no incident.",
        ),
    ];
    for (case, set_up, expected) in rows {
        let mut node = Node::starting(1);
        let said = headline::text(&node.with(set_up).run(700).why(60.0));
        assert!(
            said.contains(expected) && node.raised.is_empty(),
            "{case}: {said} {:?}",
            node.raised
        );
    }
}

#[test]
fn a_lost_gpu_leads_the_answer_of_its_own_job_only() {
    let _golden = Golden::start();
    let mut node = Node::starting(3);
    node.end_jobs().start_job(JOB, 100, 0..2).start_job("9", 900, 2..3).busy(0.98).run(30);
    node.gpus[1].is_lost = true;
    node.set(0, &[(Utilization, 0.5)]).stall(Swap, 0.5, 70);
    for (job, leads) in [(None, true), (Some(JOB), true), (Some("9"), false)] {
        let said = headline::text(&node.ask(60.0, job).unwrap());
        assert_eq!(said.starts_with("GPU 1 is lost. Last 60 s"), leads, "{said}");
    }
}

#[test]
fn an_xid_is_listed_only_for_the_job_on_its_gpu() {
    let mut node = Node::starting(2);
    node.end_jobs().start_job("8", 800, 0..1).start_job("9", 900, 1..2).busy(0.98).run(30);
    let event = XidEvent::Xid(pci(1), 31);
    node.pending.xids.push(XidReport {
        at: Monotonic(30.5),
        origin: XidOrigin::Nvml,
        event,
        times: 1,
    });
    node.run(5);
    assert_eq!(["8", "9"].map(|job| node.ask(60.0, Some(job)).unwrap().events.len()), [0, 1]);
}

#[test]
fn a_silent_driver_leads_the_answer_and_a_held_one_does_not() {
    for (gap, gpu, expected) in [
        (Gap::Stale, None, "The NVIDIA driver is not answering. Last"),
        (Gap::Stale, Some(1), "The NVIDIA driver is not answering for GPU 1. Last"),
        (Gap::Held, None, "Last"),
    ] {
        let mut node = Node::training(2);
        for silent in node.gpus.iter_mut().skip(gpu.unwrap_or(0) as usize) {
            silent.measures.extend(Measure::ALL.iter().map(|measure| (*measure, Err(gap.clone()))));
        }
        node.pending.gpu_events.push(GpuEvent::Withdrawn(Skip { gpu, call: None }, gap.clone()));
        node.pending.sources.push(Source::new(SourceId::Gpu, Some(&gap), 9.0));
        let said = headline::text(&node.run(1).why(60.0));
        assert!(said.starts_with(expected), "{said}");
    }
}
