//! The command itself: its flags, its refusals, and what it does without a daemon.

use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::Value;

use super::job::*;
use crate::support::{Node, wait_until};

#[test]
fn an_incident_is_logged_once_and_outlasts_its_job() {
    let node = node_with_job(SLURM_JOB);
    let run = ["run", "--web.listen-address=127.0.0.1:0", "--log.format=json"];
    let daemon = crate::support::Daemon::spawn(node.command(&run));
    why_when(&daemon, "the job", |why| why["workloads"][0]["gpu_seconds"].as_f64() > Some(4.0));
    node.tell_driver("gpu.*.utilization = 40");
    block_ranks(&node, "submit_bio_wait");
    why_when(&daemon, "an incident", |why| {
        let is_long =
            |each: &Value| each["cause"] == "disk_io" && each["seconds"].as_f64() > Some(1.0);
        why["incidents"].as_array().unwrap().iter().any(is_long)
    });
    node.tell_driver("gpu.*.utilization = 0\ngpu.*.processes =\ngpu.*.memory_used = 0");
    let logged = || -> Vec<String> {
        let is_ours = |line: &&str| line.contains("\"incident\"") && line.contains("\"disk_io\"");
        daemon.log().lines().filter(is_ours).map(String::from).collect()
    };
    wait_until("the incident's line", || !logged().is_empty());
    why_when(&daemon, "the job's end", |why| why["workloads"][0]["ended"] == true);

    let text = said(&node, &["--workload", "4412"]);
    assert_has(
        &text,
        &["while Slurm job 4412 (ended) held them", "Fix first: The job waits for storage"],
    );
    let why: Value = serde_json::from_str(&said(&node, &["--json", "--workload=4412"])).unwrap();
    let incidents = why["incidents"].as_array().unwrap().iter();
    let ours: Vec<_> = incidents.filter(|each| each["cause"] == "disk_io").collect();
    assert_eq!((ours.len(), logged().len()), (1, 1));
    let line: Value = serde_json::from_str(&logged()[0]).unwrap();
    let line = line.get("fields").unwrap_or(&line);
    for field in ["seconds", "length_seconds", "cause", "workload", "evidence", "fix"] {
        assert!(!line[field].is_null() && line[field] == ours[0][field], "{field} in {line}");
    }
    assert!((line["start"].as_f64().unwrap() - ours[0]["start"].as_f64().unwrap()).abs() < 1.0);

    let unknown = node.run(&["why", "--workload", "44"]);
    assert_eq!((unknown.code, unknown.stdout.as_str()), (Some(2), ""));
    assert_has(&unknown.stderr, &["no workload 44 is known; the latest are 4412"]);
}

#[test]
fn a_window_that_makes_no_sense_is_refused() {
    let node = Node::new("6.12-idle");
    let daemon = node.start();
    for since in ["soon", "15", "0s", "3651d", "5 parsecs", ""] {
        let output = node.run(&["why", &format!("--since={since}")]);
        assert_eq!((output.code, output.stdout.as_str()), (Some(2), ""), "{since}");
        assert_has(&output.stderr, &["from 1s to"]);
        for route in ["why", "timeline"] {
            assert_eq!(daemon.get(&format!("/api/v1/{route}?since={since}")).status, 400);
        }
    }
    assert_has(&said(&node, &["--since=24h"]), &["no GPU time was observed"]);
}

#[test]
fn under_a_hold_it_says_so_and_leaves_the_driver_alone() {
    let node = node_with_job(SLURM_JOB).recording_calls();
    let daemon = node.start();
    why_when(&daemon, "the job", |why| why["held_gpus"] == 4);
    assert_eq!(node.run(&["hold", "10m"]).code, Some(0));
    daemon.wait_for_state("gpu", "held");
    let calls = node.read("calls");
    assert_has(&calls, &["nvmlInit"]);
    assert_has(&said(&node, &[]), &["not being read now: released for maintenance"]);

    drop(daemon);
    assert_has(
        &said(&node, &[]),
        &["no GPU time was observed", "the GPUs: released for maintenance"],
    );
    assert_eq!(node.read("calls"), calls);
}

/// The same command, by someone who is not root.
fn as_ordinary_user(node: &Node, original: &Command) -> Command {
    // The build directory may be closed to that user.
    std::fs::copy(original.get_program(), node.path("steadyd")).unwrap();
    let mut command = Command::new(node.path("steadyd"));
    let variables = original.get_envs().filter_map(|(name, value)| Some((name, value?)));
    command.args(original.get_args()).env_clear().envs(variables);
    if rustix::process::geteuid().is_root() {
        command.uid(65534).gid(65534);
    }
    command
}

#[test]
fn with_no_daemon_an_ordinary_user_sees_a_containers_shm_and_a_hot_gpu() {
    let node = node_with_job(&format!("/system.slice/docker-{}.scope", "ab12".repeat(16)));
    node.tell_driver("include = parts/throttled-gpu.scenario");
    // Of another user's process only the mount table can be read, and not its root.
    let mount = "90 30 0:60 / /dev/shm rw,nosuid - tmpfs shm rw,size=65536k,inode64\n";
    PIDS.iter().for_each(|pid| node.write(format!("proc/{pid}/mountinfo"), mount));

    let mut command = as_ordinary_user(&node, &node.command(&["why", "--json"]));
    // Another test's child can briefly hold the new copy open for writing.
    let output = crate::support::poll(|| command.output().ok()).unwrap();
    assert!(output.status.success(), "{output:?}");
    let progress = String::from_utf8(output.stderr).unwrap();
    assert_has(&progress, &["No daemon is running, so watching for 10 s .........."]);
    let why: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(each(&why["findings"], "id"), ["gpu_throttled", "shm_small"]);
    assert_eq!(each(&why["findings"], "subject"), ["GPU 1", "ab12ab12ab12"]);
    assert_has(each(&why["findings"], "fix")[1], &["--shm-size"]);
}
