//! `runs`, `why --run`, `why --until` and `compare` of the real binary, with a daemon and without.

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Daemon, Node, poll};
use crate::why::job::{PIDS, SLURM_JOB, assert_has, node_with_job, said};

pub const STORE: &str = "var/lib/steadyd-history/history.db";

pub fn node_with_script() -> Node {
    let node = node_with_job(SLURM_JOB);
    node.write("etc/passwd", "ada:x:1000:1000::/home/ada:/bin/sh\n");
    for pid in PIDS {
        node.write(
            format!("proc/{pid}/cmdline"),
            "python\0-u\0/home/ada/\x1b[2J训练.py\0--key\0hunter2\0",
        );
        node.write(format!("proc/{pid}/status"), "Uid:\t1000\t1000\t1000\t1000\n");
        let environ =
            format!("HF_TOKEN=hunter2\0OMP_NUM_THREADS=3\0RANK={}\0WORLD_SIZE=4\0", pid % 4);
        node.write(format!("proc/{pid}/environ"), environ);
    }
    node
}

#[track_caller]
pub fn json(node: &Node, arguments: &[&str]) -> Value {
    let output = node.run(&[arguments, &["--json"]].concat());
    assert_eq!(output.code, Some(0), "{output:?}");
    serde_json::from_str(&output.stdout).unwrap()
}

#[track_caller]
pub fn runs_when(daemon: &Daemon, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let ask =
        || serde_json::from_str::<Value>(daemon.get("/api/v1/runs").text()).unwrap_or_default();
    poll(|| Some(ask()).filter(|all| holds(&all["runs"])))
        .unwrap_or_else(|| panic!("gave up waiting for {what}: {:#}", ask()))
}

fn end_the_job(node: &Node) {
    PIDS.iter().for_each(|pid| std::fs::remove_dir_all(node.path(format!("proc/{pid}"))).unwrap());
}

#[test]
fn a_killed_run_is_told_the_same_with_the_daemon_and_without() {
    let node = node_with_script();
    let mut daemon = node.start();
    poll(|| daemon.log().contains("run found running").then_some(())).unwrap();
    node.log_in_kernel(&format!(
        "oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=/,mems_allowed=0,oom_memcg={SLURM_JOB},task_memcg={SLURM_JOB},task=python,pid=4100,uid=1000"
    ));
    end_the_job(&node);
    runs_when(&daemon, "its end", |runs| runs[0]["ended_by"] == "oom_kill");

    let ask = || {
        let run = json(&node, &["runs"])["runs"][0].clone();
        let fields =
            ["id", "name", "user", "ended_by", "ranks"].map(|field| run[field].to_string());
        assert_eq!(fields, ["\"r1\"", "\"�[2J训练.py\"", "\"ada\"", "\"oom_kill\"", "4"]);
        let [start, end, held, busy] =
            ["start", "end", "held_seconds", "busy_seconds"].map(|it| run[it].as_f64().unwrap());
        let idle: f64 = run["idle"].as_object().unwrap().values().filter_map(Value::as_f64).sum();
        assert!(end - start > 2.0 && held > 8.0 && (busy + idle - held).abs() < 1e-3, "{run}");
        let story = said(&node, &["--run", "4412"]);
        assert_has(
            &story,
            &[
                "in Slurm job 4412 was killed for lack of memory, at the memory limit of Slurm job 4412",
                "OMP_NUM_THREADS 3",
            ],
        );
        assert_has(
            &said(&node, &["--until", &format!("@{}", end + 1.0)]),
            &["was killed", "4 GPUs were busy"],
        );
        assert_has(&node.run(&["runs"]).stdout, &["r1  �[2J训练.py  ada", "oom_kill"]);
        story
            .split_once("History goes back")
            .unwrap()
            .0
            .replace("No daemon is running, so this is from its store. ", "")
    };
    let with_the_daemon = ask();
    assert!(daemon.stop(Signal::TERM).success());
    assert_eq!(ask(), with_the_daemon);

    let log = daemon.log();
    let lines = ["run found running", "The kernel killed python (pid 4100)", "run ended"];
    assert_eq!(lines.map(|line| log.matches(line).count()), [1, 1, 1], "{log}");
    let stored = String::from_utf8_lossy(&std::fs::read(node.path(STORE)).unwrap()).into_owned();
    assert!(stored.contains("训练.py") && !(stored + &log).contains("hunter2"));
}

#[test]
fn a_critical_finding_is_logged_once_and_outlasts_a_kill() {
    let node = node_with_script();
    let mut daemon = node.start();
    runs_when(&daemon, "the run", |runs| runs[0]["id"] == "r1");
    node.log_in_kernel("NVRM: Xid (PCI:0000:10:00): 48, pid=4100, name=python, DBE");
    poll(|| daemon.log().contains("critical finding").then_some(())).unwrap();
    // Past the daemon, which a question would make write.
    let elsewhere = node.path("no-daemon");
    let stored = || {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_steadyd"));
        command.args(["why", "--run=r1", "--path.runtime"]).arg(&elsewhere);
        command.arg("--path.history").arg(node.path(STORE).parent().unwrap());
        String::from_utf8(command.output().unwrap().stdout).unwrap()
    };
    poll(|| stored().contains("Xid 48").then_some(())).unwrap();
    daemon.stop(Signal::KILL);
    assert_has(&stored(), &["critical"]);
    assert_eq!(daemon.log().matches("critical finding").count(), 1, "{}", daemon.log());
}

#[test]
fn times_are_taken_and_shown_in_the_local_zone() {
    let node = Node::new("6.12-idle").env("TZ", "IST-5:30");
    let _daemon = node.start();
    let why = json(&node, &["why", "--until", "2026-01-31 03:00", "--since", "2026-01-31 02:00"]);
    assert_eq!(why["end"].as_f64().unwrap().round(), 1_769_808_600.0);
    assert_has(
        why["headline"].as_str().unwrap(),
        &["The 60 min up to 2026-01-31 03:00:00 IST: there are no figures"],
    );
    for (arguments, complaint) in [
        (&["why", "--until", "teatime"][..], "use a time such as 03:00"),
        (&["why", "--until", "2099-01-01"], "that is in the future"),
        (&["why", "--until", "2h ago", "--since", "1h ago"], "--since must lie"),
        (&["why", "--run", "last"], "no run last is known"),
        (&["compare", "a", "b"], "no run a is known"),
    ] {
        let output = node.run(arguments);
        assert_eq!((output.code, output.stdout.as_str()), (Some(2), ""), "{arguments:?}");
        assert_has(&output.stderr, &[complaint]);
    }
    assert_has(&node.run(&["runs"]).stdout, &["No run is known"]);
}

#[test]
fn with_history_off_nothing_is_written_and_the_last_hour_can_still_be_asked_about() {
    let node = node_with_script().env("STEADYD_HISTORY__ENABLED", "false");
    let mut daemon = node.start();
    poll(|| daemon.log().contains("run found running").then_some(())).unwrap();
    assert_has(&said(&node, &["--until", "1s ago"]), &["4 GPUs were busy"]);
    assert_has(
        &node.run(&["runs"]).stderr,
        &["error: history is not available: history.enabled is false"],
    );
    daemon.stop(Signal::TERM);
    assert!(!node.path(STORE).parent().unwrap().exists());
    assert_has(
        &node.run(&["runs"]).stderr,
        &["no daemon is running, and there is no history in ROOT/"],
    );
}
