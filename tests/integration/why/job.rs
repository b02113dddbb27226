//! A job on the four GPUs of the `training` scenario, and ways to ask about it.

use serde_json::Value;

use crate::support::{Daemon, Node, poll};

pub const SLURM_JOB: &str = "/system.slice/slurmstepd.scope/job_4412";
pub const PIDS: [u32; 4] = [4100, 4101, 4102, 4103];

pub fn node_with_job(cgroup: &str) -> Node {
    let node = Node::with_gpus("training");
    // Advice about the fixture's settings is not what these tests are about. Pauses are the real
    // machine's, which may be busy.
    node.write(
        "etc/steadyd/steadyd.toml",
        "findings.mute = [\"setting_drift\", \"machine_pause\"]\n",
    );
    for pid in PIDS {
        node.write(format!("proc/{pid}/cgroup"), format!("0::{cgroup}\n"));
        let stat = "(python) S 1 7 7 0 -1 4194304 5 0 0 0 30 12 0 0 20 0 3 0 999 1 2";
        node.write(format!("proc/{pid}/stat"), format!("{pid} {stat}\n"));
    }
    for resource in ["cpu", "memory", "io"] {
        set_pressure(&node, cgroup, resource, 0);
    }
    node
}

pub fn set_pressure(node: &Node, cgroup: &str, resource: &str, microseconds: u128) {
    let line = |scope| format!("{scope} avg10=0.00 avg60=0.00 avg300=0.00 total={microseconds}\n");
    node.write(format!("sys/fs/cgroup{cgroup}/{resource}.pressure"), line("some") + &line("full"));
}

/// Every rank sleeps in this kernel function, and never runs.
pub fn block_ranks(node: &Node, channel: &str) {
    for pid in PIDS {
        node.write(format!("proc/{pid}/task/{pid}/stat"), node.read(&format!("proc/{pid}/stat")));
        node.write(format!("proc/{pid}/task/{pid}/schedstat"), "1000 1000 1\n");
        node.write(format!("proc/{pid}/task/{pid}/wchan"), channel);
    }
}

/// Returns once the daemon has seen the job work for long enough to know its level.
pub fn start_training(node: &Node) -> Daemon {
    let daemon = node.start();
    why_when(&daemon, "4 s of work", |why| {
        why["workloads"][0]["gpu_seconds"].as_f64() > Some(16.0)
    });
    daemon
}

#[track_caller]
pub fn why_when(daemon: &Daemon, what: &str, mut holds: impl FnMut(&Value) -> bool) -> Value {
    let ask = || serde_json::from_str::<Value>(daemon.get("/api/v1/why").text()).unwrap();
    poll(|| Some(ask()).filter(&mut holds))
        .unwrap_or_else(|| panic!("gave up waiting for {what}: {:#}", ask()))
}

/// One field of each item of a list.
pub fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}

#[track_caller]
pub fn wait_for_finding(daemon: &Daemon, id: &str) -> Value {
    why_when(daemon, id, |why| each(&why["findings"], "id").contains(&id))
}

/// What `steadyd why` prints, with its wrapping undone.
#[track_caller]
pub fn said(node: &Node, arguments: &[&str]) -> String {
    let output = node.run(&[&["why"], arguments].concat());
    assert_eq!(output.code, Some(0), "{output:?}");
    println!("{}", output.stdout);
    output.stdout.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}
