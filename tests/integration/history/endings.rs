//! How a run ended, each beside the nearest case in which that is not how.

use steadyd::model::cause::Cause;
use steadyd::model::gpu::GpuProcess;
use steadyd::model::trouble::{Detail, Limit, Trouble, TroubleEvent, TroubleReport};
use steadyd::model::xid::{XidEvent, XidOrigin, XidReport};

use super::rig::{Rig, empty_node, launch, text};
use crate::simulator::job::Job;
use crate::simulator::node::{GIB, Node};
use crate::simulator::parts::pci;
use crate::simulator::trainer::step;
use crate::why::job::assert_has;

pub fn kill<'a>(node: &'a mut Node, pid: u32, limit: &Limit) -> &'a mut Node {
    let detail = Some(Detail::Killed { name: "python".into(), pid, limit: limit.clone() });
    let event = TroubleEvent { trouble: Trouble::OomKill, about: String::new(), detail };
    node.pending.troubles.push(TroubleReport { at: node.tick.at.monotonic, event, times: 1 });
    node
}

fn report(node: &Node, gpu: u32, xid: u32) -> XidReport {
    let (at, event) = (node.tick.at.monotonic, XidEvent::Xid(pci(gpu), xid));
    XidReport { at, origin: XidOrigin::KernelLog, event, times: 1 }
}

pub fn xid(node: &mut Node, gpu: u32, xid: u32) -> &mut Node {
    let report = report(node, gpu, xid);
    node.pending.xids.push(report);
    node
}

fn count_a_kill(node: &mut Node) -> &mut Node {
    node.job().usage.oom_kills = Some(1);
    node
}

/// Job 7 has ranks 100 and 101 on GPUs 0 and 1 and the loader worker 150. GPU 2 is free.
fn training() -> Node {
    let mut node = empty_node(3);
    launch(&mut node, ("7", "train.py"), 100, 0..2).job().usage.oom_kills = Some(0);
    node.profile(|profile| {
        (profile.memory_limit, profile.members[0].workers) = (Some(32 * GIB), vec![150])
    });
    node.run(100);
    node
}

fn after(happen: impl FnOnce(&mut Node) -> &mut Node) -> Rig {
    let (mut rig, mut node) = (Rig::default(), training());
    rig.watch(happen(&mut node).end_jobs().run(6)).stop();
    rig
}

#[track_caller]
fn assert_ended(rig: &Rig, case: &str, expected: &str) {
    let ending = rig.run("r1").unwrap().look_back.endings.remove(0);
    let said =
        format!("{}: {}", ending.ended_by, ending.summary.replace("train.py in Slurm job 7 ", ""));
    assert!(said.starts_with(expected), "{case}: {said}");
}

#[test]
fn an_oom_kill_ends_only_the_run_that_it_hit() {
    let (own, other) = (&Limit::Of("Slurm job 7".into()), &Limit::Of("Slurm job 8".into()));
    let at_its_limit = "for lack of memory, at the memory limit of Slurm job 7 (32 GiB)";
    for (case, rig, expected) in [
        ("nothing", after(|node| node), "exit: exited"),
        (
            "its rank",
            after(|node| kill(node, 100, own)),
            &format!("oom_kill: was killed {at_its_limit}"),
        ),
        (
            "the node ran out",
            after(|node| kill(node, 100, &Limit::Node)),
            "oom_kill: was killed for lack of memory, when the whole node",
        ),
        (
            "a rank that the other waited for",
            after(|node| kill(node, 101, own).run(600)),
            "oom_kill: ended after its rank with pid 101",
        ),
        (
            "its worker",
            after(|node| kill(node, 150, own).run(20)),
            "oom_kill: ended after its loader worker 150",
        ),
        ("a worker that it did without", after(|node| kill(node, 150, own).run(90)), "exit"),
        (
            "its launcher",
            after(|node| kill(node, 99, own).run(2)),
            "oom_kill: ended just as a process there",
        ),
        ("a neighbour, earlier", after(|node| kill(node, 99, own).run(20)), "exit"),
        ("a neighbour, just after", after(|node| kill(node.end_jobs().run(2), 99, own)), "exit"),
        ("another job's rank", after(|node| kill(node, 900, other)), "exit"),
        ("a stranger, when the node ran out", after(|node| kill(node, 900, &Limit::Node)), "exit"),
        ("with no kernel log", after(|node| count_a_kill(node).run(1)), "oom_kill: ended just as"),
        ("the same, earlier", after(|node| count_a_kill(node).run(20)), "exit"),
    ] {
        assert_ended(&rig, case, expected);
    }
}

#[test]
fn a_job_killed_at_its_limit_does_not_have_that_ruled_out() {
    let own = &Limit::Of("Slurm job 7".into());
    let (mut rig, mut node) = (Rig::default(), training());
    rig.watch(kill(count_a_kill(&mut node), 100, own).run(1).end_jobs().run(6));
    assert_eq!(rig.log.len(), 3, "a line each for the start, the kill and the end: {:?}", rig.log);
    for why in [rig.why(900.0), rig.run("last").unwrap(), rig.stop().why(900.0)] {
        assert!(
            text(&why)
                .starts_with("At 2023-11-14 22:15:11 UTC, train.py in Slurm job 7 was killed"),
            "{}",
            text(&why)
        );
        assert_has(
            &text(&why),
            &["Ask for more memory with --mem", "The kernel killed python (pid 100)"],
        );
        assert!(
            !why.ruled_out.contains(&Cause::MemoryLimit) && why.ruled_out.contains(&Cause::Swap)
        );
    }
    assert!(after(|node| node).run("last").unwrap().ruled_out.contains(&Cause::MemoryLimit));
}

#[test]
fn a_gpu_fault_ends_only_the_run_that_had_the_gpu() {
    fn shared(node: &mut Node) -> &mut Node {
        node.processes(0).push(GpuProcess { pid: 900, memory: Some(GIB), compute: true });
        node.run(2)
    }
    fn lose(node: &mut Node) -> &mut Node {
        node.gpus[1].is_lost = true;
        node
    }
    for (case, rig, expected) in [
        (
            "a fall from the bus",
            after(|node| xid(node, 1, 79).run(5)),
            "gpu_fault: ended 5.0 s after Xid 79 on GPU 1",
        ),
        (
            "and its consequences",
            after(|node| xid(xid(node, 1, 48).run(2), 1, 45).run(2)),
            "gpu_fault: ended 4.0 s after Xid 48",
        ),
        (
            "a bad address",
            after(|node| xid(node, 0, 31).run(1)),
            "gpu_fault: ended 1.0 s after Xid 31",
        ),
        (
            "a GPU that it hung on",
            after(|node| lose(node).run(600)),
            "gpu_fault: ended 10 min after the loss of GPU 1",
        ),
        (
            "an Xid, and then the loss",
            after(|node| lose(xid(node, 1, 79).run(2)).run(600)),
            "gpu_fault: ended 10 min after Xid 79",
        ),
        ("a bad address, long before", after(|node| xid(node, 0, 31).busy(0.0).run(90)), "exit"),
        ("a bad address on a shared GPU", after(|node| xid(shared(node), 0, 31).run(1)), "exit"),
        ("Ctrl-C, which logs Xid 45", after(|node| xid(node, 0, 45).run(1)), "exit"),
        ("a remapped row", after(|node| xid(node, 0, 63).run(1)), "exit"),
        ("a bad address that it worked on after", after(|node| xid(node, 0, 31).run(20)), "exit"),
        (
            "one that it stood still after",
            after(|node| xid(node, 0, 31).busy(0.0).run(20)),
            "gpu_fault",
        ),
        ("one just after it had gone", after(|node| xid(node.end_jobs().run(2), 0, 31)), "exit"),
        (
            "a GPU that came back",
            after(|node| lose(node).run(5).with(|it| it.gpus[1].is_lost = false).run(60)),
            "exit",
        ),
        ("another GPU", after(|node| xid(node, 2, 79).run(1)), "exit"),
    ] {
        assert_ended(&rig, case, expected);
    }
}

#[test]
fn a_run_that_stepped_on_after_a_fault_did_not_die_of_it() {
    for (steps_on, expected) in [(true, "exit"), (false, "gpu_fault")] {
        let job = Job { is_alive: |at| at.second < 200, ..Job::default() };
        let seconds = move |number| if steps_on || number < 200 { 0.25 } else { 1e6 };
        let mut frames = job.stepping(move |_, number| step(seconds(number))).run(210).frames;
        let (at, event) = (frames[50].at.monotonic, XidEvent::Xid(pci(0), 48));
        frames[50].xids.push(XidReport { at, origin: XidOrigin::KernelLog, event, times: 1 });
        assert_ended(Rig::default().play(frames).stop(), "", expected);
    }
}

#[test]
fn a_power_cut_is_told_from_a_reboot_and_from_a_stopped_daemon() {
    let went_down = "node_down: was running when the node went down without a shutdown, 1.0 s after Xid 79 on GPU 0";
    for (is_cut, down, expected) in [
        (true, 7200.0, went_down),
        (false, 40.0, "node_down: was running when steadyd was stopped"),
        (false, 7200.0, "unknown: was last seen"),
    ] {
        let (mut rig, mut node) = (Rig::default(), training());
        rig.watch(xid(node.run(4), 0, 79).run(3));
        if is_cut {
            rig.vanish()
        } else {
            rig.stop()
        };
        rig.boot_after(down);
        assert_ended(&rig, "before the daemon starts", expected);
        rig.watch(&mut empty_node(3));
        assert_ended(&rig, "after", expected);
        let story = text(&rig.why(86_400.0));
        assert_has(
            &story,
            &["Xid 79 (reboot) on GPU 0, 1 time in all", "steadyd was not watching"],
        );
        assert_eq!(story.contains("without a shutdown, and booted 2.0 h later"), is_cut, "{story}");
        assert_eq!(rig.status.unclean_reboot, is_cut.then_some(rig.booted));
        assert_eq!(rig.stop().watch(empty_node(3).run(20)).status.unclean_reboot.is_some(), is_cut);
    }
}

#[test]
fn a_run_that_ended_while_no_daemon_ran_is_not_said_to_have_exited() {
    for (was_killed, expected) in [(false, "unknown"), (true, "oom_kill")] {
        let (mut rig, mut node) = (Rig::default(), training());
        rig.watch(&mut node).stop();
        node.run(100).end_jobs().frames.clear();
        // The kernel's log is read from its beginning.
        kill(&mut node, if was_killed { 100 } else { 900 }, &Limit::Node);
        assert_ended(rig.watch(node.run(20)), "", expected);
        assert_eq!(rig.status.unclean_reboot, None);
    }
}

#[test]
fn the_next_jobs_xid_is_not_in_a_runs_story() {
    let (mut rig, mut node) = (Rig::default(), training());
    launch(node.end_jobs().run(10), ("8", "next.py"), 200, 0..2).run(10);
    rig.watch(xid(&mut node, 0, 31).run(1).end_jobs().run(6)).write();
    assert_eq!(
        ["r1", "r2"].map(|run| text(&rig.run(run).unwrap()).contains("Xid 31")),
        [false, true]
    );
}

#[test]
fn a_run_that_outlives_a_killed_rank_does_not_read_as_well() {
    let (mut rig, mut node) = (Rig::default(), training());
    rig.watch(kill(&mut node, 101, &Limit::Of("Slurm job 7".into())).run(80)).write();
    for why in [rig.run("r1").unwrap(), rig.why(900.0)] {
        assert_has(text(&why).lines().next().unwrap(), &["The kernel killed python (pid 101)"]);
        assert!(!why.ruled_out.contains(&Cause::MemoryLimit));
    }
    assert!(rig.why(60.0).ruled_out.contains(&Cause::MemoryLimit));
}

#[test]
fn a_killed_daemon_tells_of_a_crash_only_if_the_node_booted_right_after() {
    for (down, expected) in [(5.0, true), (120.0, false)] {
        let mut rig = Rig::default();
        rig.watch(&mut training()).kill().boot_after(down).watch(&mut empty_node(3));
        assert_eq!(rig.status.unclean_reboot.is_some(), expected, "{down}");
    }
}

#[test]
fn another_machines_boot_says_nothing_about_a_copied_store() {
    for (reader, expected) in [(None, "node_down"), (Some("laptop"), "unknown")] {
        let mut rig = Rig::default();
        rig.watch(&mut training()).vanish().boot_after(60.0).clock.node = reader.map(str::to_owned);
        assert_ended(&rig, "", expected);
    }
}

#[test]
fn a_question_about_now_points_to_a_crash_of_the_last_day() {
    let (mut rig, mut node) = (Rig::default(), empty_node(3));
    rig.watch(&mut training()).vanish().boot_after(60.0);
    for (hours, expected) in [(8.0, true), (25.0, false)] {
        node.frames.clear();
        node.tick.at.monotonic.0 = hours * 3600.0;
        let said = text(&rig.watch(node.run(30)).why(20.0));
        assert_eq!(
            said.contains("Before this window, the node booted after a crash"),
            expected,
            "{said}"
        );
    }
}
