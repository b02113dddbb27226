//! Blame follows a rank's own wait, and stops where that cannot be seen.

use steadyd::model::answer::Answer;
use steadyd::model::cause::Cause::{self, *};
use steadyd::model::look::{MountLook, RankLook, Role, Sleep, Throttling};
use steadyd::model::reading::Gap;
use steadyd::model::tick::{Trace, TracedStall};
use steadyd::model::time::Monotonic;

use crate::simulator::job::assert_rows;
use crate::simulator::node::{JOB, Node};
use crate::simulator::tasks::{self, mount, rank, task};

const PID: u32 = 100;

/// Half a minute in which the one GPU idles half of the time.
fn half_idle(second: impl Fn(&mut Node)) -> Answer {
    Node::training(1).busy(0.5).each(32, second).why(30.0)
}

/// What was blamed, then what is suspected.
fn verdict(why: &Answer) -> String {
    let blamed =
        why.idle.iter().filter(|share| share.cause.can_be_blamed() && share.seconds >= 1.0);
    let suspects = why.suspects.iter().map(|suspect| format!("{}?", suspect.cause));
    let all = blamed.map(|share| format!("{} {:.0}", share.cause, share.seconds)).chain(suspects);
    assert!(why.suspects.iter().all(|suspect| !why.ruled_out.contains(&suspect.cause)), "{why:#?}");
    Vec::from_iter(all).join(", ")
}

fn verdict_on(look: RankLook) -> String {
    verdict(&half_idle(|node| *node.tasks_of(PID) = look.clone()))
}

/// The rank sleeps so for half of the time, beside these tasks.
fn beside(sleep: Sleep, role: Role, others: &[&[(Sleep, f64)]]) -> RankLook {
    let mut look = rank(PID, &[(sleep, 0.5)]);
    look.tasks.extend((200..).zip(others).map(|(id, sleeps)| task(id, role, sleeps)));
    look
}

#[test]
fn a_bystanders_stall_is_ruled_out_and_the_same_after_a_restart() {
    for cause in Cause::stalls().filter(|cause| *cause != MachinePause) {
        for mut node in [Node::training(1), Node::starting(1)] {
            let why = node.busy(0.6).bystander(cause, 0.5, 60).why(60.0);
            assert_eq!((verdict(&why).as_str(), &why.fix_first), ("", &None), "{cause}");
            assert!(why.ruled_out.contains(&cause) && node.raised.is_empty(), "{cause}");
        }
    }
}

#[test]
fn a_stall_is_blamed_after_a_light_warm_up_and_from_the_start() {
    for warm_up in [0, 8] {
        let mut node = Node::starting(1);
        let why = node.busy(0.3).run(warm_up).busy(0.4).stall(CpuLimit, 0.6, 300).why(290.0);
        assert_eq!(verdict(&why), "cpu_limit 174");
    }
}

#[test]
fn another_tasks_wait_counts_only_while_the_rank_waits_for_it() {
    use Role::*;
    use Sleep::{Child, Disk, Event, Hidden, Lock, Queue, Timer};
    let (stuck, resting): (&[_], &[_]) = (&[(Disk, 0.95)], &[(Queue, 1.0)]);
    let in_hand: &[_] = &[(Disk, 0.4), (Queue, 0.5)];
    let rows = [
        ("starved workers", beside(Queue, Loader, &[stuck, stuck]), "disk_io 15"),
        (
            "a validation loader rests",
            beside(Queue, Loader, &[stuck, resting, resting]),
            "disk_io 15",
        ),
        (
            "one stuck worker stops the rest",
            beside(Queue, Loader, &[&[(Disk, 1.0)], in_hand]),
            "disk_io 15",
        ),
        ("they mostly compute", beside(Queue, Loader, &[&[(Disk, 0.1)]]), "input 12, disk_io 3"),
        ("they stall on nobody knows what", beside(Queue, Loader, &[&[(Sleep::Kernel, 0.95)]]), ""),
        ("they have time in hand", beside(Queue, Loader, &[in_hand, in_hand]), "disk_io?"),
        ("the rank sleeps by choice", beside(Timer, Loader, &[stuck]), ""),
        ("no capabilities", beside(Hidden, Loader, &[stuck]), "disk_io 15"),
        ("workers with no name", beside(Queue, Forked, &[stuck]), "disk_io 15"),
        ("a fork that only computes", beside(Queue, Forked, &[&[]]), ""),
        ("a notebook's background fork", beside(Event, Forked, &[stuck]), ""),
        ("a fork, and no capabilities", beside(Hidden, Forked, &[stuck]), "disk_io?"),
        (
            "a thread that saves while it polls a socket",
            beside(Queue, Thread, &[stuck]),
            "disk_io?",
        ),
        ("loader threads", beside(Lock, Thread, &[stuck, &[]]), "disk_io 15"),
        ("a thread that saves meanwhile", beside(Timer, Thread, &[stuck]), ""),
        ("a program that it waits for", beside(Child, Program, &[stuck]), "disk_io 15"),
        ("an uploader that it started", beside(Queue, Program, &[stuck]), "disk_io?"),
    ];
    assert_rows(rows.map(|(case, look, expected)| (case, verdict_on(look), expected)));

    let mut in_backward = beside(Lock, Thread, &[stuck]);
    in_backward.tasks.push(task(300, Autograd, &[(Queue, 0.5)]));
    assert_eq!(
        verdict_on(in_backward),
        "",
        "the main thread waits for backward, not for the saver"
    );
}

#[test]
fn a_background_task_is_not_blamed_for_a_wait_that_has_another_reason() {
    let saving = || beside(Sleep::Lock, Role::Thread, &[&[(Sleep::Disk, 0.95)]]);
    let mut on_a_socket = saving();
    on_a_socket.tasks.push(task(300, Role::Loader, &[(Sleep::Queue, 1.0)]));
    assert_eq!(verdict_on(on_a_socket), "disk_io?", "the rank waits for its own workers");

    let mut node = Node::training(1);
    let why = node.busy(0.0).each(40, |node| *node.tasks_of(PID) = saving()).why(30.0);
    assert_eq!(verdict(&why), "disk_io?", "it has finished training");
}

#[test]
fn a_task_that_writes_is_saving_and_feeds_no_rank() {
    use Role::*;
    use Sleep::{Child, Disk, Lock, Queue};
    let writing = |sleep, role| {
        let mut look = beside(sleep, role, &[&[(Disk, 0.95)]]);
        look.tasks[1].is_writing = true;
        look
    };
    let mut under_ray = writing(Lock, Thread);
    under_ray.tasks[0] = task(PID, Main, &[(Sleep::Event, 1.0)]);
    let rows = [
        ("a fork saves while the rank polls a socket", writing(Queue, Forked), "disk_io?"),
        ("a thread saves while another downloads", writing(Lock, Thread), "disk_io?"),
        ("the rank waits for the fork to end", writing(Child, Forked), "disk_io 15"),
        ("a loader's worker fills a cache", writing(Queue, Loader), "disk_io 15"),
        ("the thread that trains saves", under_ray, "disk_io 15"),
    ];
    assert_rows(rows.map(|(case, look, expected)| (case, verdict_on(look), expected)));
}

#[test]
fn a_wait_for_a_task_that_was_not_found_rules_out_only_what_its_cgroup_did_not_have() {
    let why = half_idle(|node| {
        node.count_stall(DiskIo, 0.4);
        *node.tasks_of(PID) = rank(PID, &[(Sleep::Lock, 0.5)]);
    });
    assert_eq!(verdict(&why), "disk_io?");
    assert!(why.ruled_out.contains(&Swap));
}

#[test]
fn a_little_queueing_is_not_the_first_fix_for_much_unexplained_time() {
    for (share, expected) in [(0.08, None), (0.4, Some(CpuContention))] {
        let why = Node::training(1).busy(0.5).stall(CpuContention, share, 32).why(30.0);
        assert_eq!(why.fix_first.map(|first| first.cause), expected);
    }
}

#[test]
fn a_wait_that_shows_no_mount_is_placed_only_by_exclusion() {
    use Sleep::{Blocked, Fault, Kernel};
    let (quiet, busy) =
        (mount("/home", "nfs4", 0, Some(0.0)), mount("/data", "nfs4", 0, Some(0.5)));
    let lustre = mount("/scratch", "lustre", 0, None);
    let waiting = |sleep, disk_seconds, mounts: &[&MountLook]| RankLook {
        disk_seconds: Some(disk_seconds),
        mounts: mounts.iter().copied().cloned().collect(),
        ..rank(PID, &[(sleep, 0.5)])
    };
    let rows = [
        ("a mapped file on a disk", waiting(Fault, 0.5, &[]), "disk_io 15"),
        ("beside an idle NFS mount", waiting(Fault, 0.5, &[&quiet]), "disk_io 15"),
        ("a mapped file on NFS", waiting(Fault, 0.0, &[&busy, &quiet]), "network_storage 15"),
        ("on Lustre", waiting(Fault, 0.0, &[&lustre]), "network_storage 15"),
        (
            "on Lustre or on a busy disk",
            waiting(Fault, 0.5, &[&lustre]),
            "disk_io?, network_storage?",
        ),
        (
            "its mapped data is local",
            RankLook { maps_remote_data: Some(false), ..waiting(Fault, 0.5, &[&lustre]) },
            "disk_io 15",
        ),
        (
            "it is remote",
            RankLook { maps_remote_data: Some(true), ..waiting(Fault, 0.5, &[&lustre]) },
            "network_storage 15",
        ),
        ("no storage had any work", waiting(Fault, 0.0, &[]), ""),
        ("no capabilities, NFS", waiting(Blocked, 0.0, &[&busy]), "network_storage 15"),
        (
            "no capabilities, Lustre or a lock",
            waiting(Blocked, 0.0, &[&lustre]),
            "network_storage?",
        ),
        ("no capabilities, a neighbour's disk", waiting(Blocked, 0.5, &[]), ""),
        ("a lock", waiting(Kernel, 0.5, &[&busy]), ""),
    ];
    assert_rows(rows.map(|(case, look, expected)| (case, verdict_on(look), expected)));
}

#[test]
fn network_storage_names_its_mount_and_is_no_disk() {
    let mut node = Node::training(1);
    let why = node.busy(0.5).stall(NetworkStorage, 0.5, 32).why(30.0);
    let first = why.fix_first.expect("advice");
    assert_eq!(first.summary, "The job waits for network storage: /data (nfs4).");
    assert!(first.fix.contains("nfsiostat") && !first.fix.contains("iostat -x"), "{first:?}");
    assert_eq!(Vec::from_iter(why.workloads[0].stalls.keys()), [&NetworkStorage]);
    assert!(why.ruled_out.contains(&DiskIo));
}

#[test]
fn a_mount_is_named_by_exclusion_only_for_a_wait_that_showed_no_kind() {
    for (sleep, is_named) in [(Sleep::Fault, true), (Sleep::Remote, false)] {
        let mounts = vec![mount("/bucket", "fuse", 0, None), mount("/home", "nfs", 0, Some(0.0))];
        let look = RankLook { mounts, disk_seconds: Some(0.0), ..rank(PID, &[(sleep, 0.5)]) };
        let why = half_idle(|node| *node.tasks_of(PID) = look.clone());
        assert_eq!(why.idle[0].evidence.contains("/bucket"), is_named);
    }
}

#[test]
fn only_the_ranks_own_quota_makes_its_queueing_a_limit() {
    let queued = |throttling| {
        half_idle(|node| {
            node.count_stall(CpuLimit, 0.8);
            tasks::stall(node.tasks_of(PID), 0, CpuContention, 0.5);
            node.tasks_of(PID).throttling = throttling;
        })
    };
    let own = Throttling { quota: Some(0.4), periods: 10, throttled_periods: 9, seconds: 0.3 };
    assert_eq!(queued(Some(own)).idle[0].evidence, "throttled by a quota of 0.4 CPUs");
    assert_rows([
        ("its own", verdict(&queued(Some(own))), "cpu_limit 15"),
        ("a sidecar's", verdict(&queued(Some(Throttling::default()))), "cpu_contention 15"),
        ("not known", verdict(&queued(None)), "cpu_limit?, cpu_contention?"),
    ]);
}

#[test]
fn compaction_goes_to_the_task_that_stalled() {
    let traced = |thread| {
        half_idle(|node| {
            let stall = TracedStall {
                cause: Compaction,
                start: Monotonic(node.tick.at.monotonic.0),
                seconds: 0.5,
                pid: PID,
                thread,
                process: "python".into(),
                cgroup_id: 0,
                workloads: vec![JOB.into()],
            };
            node.tick.trace = Some(Trace { stalls: vec![stall], lost: 0 });
        })
    };
    let untraced = |others_in_kernel: f64| {
        half_idle(|node| {
            node.count_stall(Compaction, 0.5);
            node.tasks_of(PID).tasks[0].in_kernel = 0.5;
            node.job().usage.kernel_seconds.iter_mut().for_each(|all| *all += others_in_kernel);
        })
    };
    assert_rows([
        ("its main thread", verdict(&traced(PID)), "compaction 15"),
        ("another of its threads", verdict(&traced(PID + 1)), ""),
        ("no eBPF, and nobody else", verdict(&untraced(0.0)), "compaction 15"),
        ("no eBPF, and it may be another's", verdict(&untraced(0.5)), "compaction?"),
    ]);
}

#[test]
fn storage_and_cpu_waits_need_no_pressure() {
    for cause in [DiskIo, NetworkStorage, CpuLimit, CpuContention, Swap] {
        let mut node = Node::starting(1);
        node.tick.host.pressure = Err(Gap::Unsupported("psi=0".into()));
        (node.job().has_pressure, node.job().usage.pressure) = (false, None);
        let why = node.busy(0.5).stall(cause, 0.5, 40).why(30.0);
        assert_eq!(verdict(&why), format!("{cause} 15"));
    }
}

#[test]
fn where_the_tasks_cannot_be_seen_a_cgroups_stall_is_only_a_suspect() {
    let mut node = Node::training(1);
    node.shows_tasks = false;
    let why = node.busy(0.5).stall(DiskIo, 0.5, 60).why(60.0);
    assert_eq!((verdict(&why).as_str(), &why.fix_first), ("disk_io?", &None));
    assert_eq!(
        (&why.ruled_out[..], node.raised.len(), why.incidents.len()),
        (&[MachinePause][..], 0, 0)
    );
}

#[test]
fn a_sleep_that_may_be_on_fuse_does_not_rule_it_out() {
    for (mounts, is_ruled_out) in
        [(vec![mount("/bucket", "fuse.s3fs", 0, None)], false), (vec![], true)]
    {
        let look = RankLook { mounts, ..rank(PID, &[(Sleep::Hidden, 0.5)]) };
        let why = half_idle(|node| *node.tasks_of(PID) = look.clone());
        assert_eq!(why.ruled_out.contains(&NetworkStorage), is_ruled_out);
        assert!(why.not_examined.iter().any(|blind| blind.contains("CAP_SYS_PTRACE")));
    }
}

#[test]
fn only_a_rank_that_is_losing_time_is_looked_at() {
    let mut node = Node::starting(2);
    assert_eq!(node.run(2).report.closer_look, [100, 101], "a new rank may be stalled already");
    assert_eq!(node.run(10).report.closer_look, [0; 0]);
    let utilization = steadyd::model::measure::Measure::Utilization;
    assert_eq!(node.set(1, &[(utilization, 0.8)]).run(1).report.closer_look, [101]);
    assert_eq!(node.busy(0.98).run(30).report.closer_look, [101], "stalls come back");
    assert_eq!(node.run(31).report.closer_look, [0; 0]);
}
