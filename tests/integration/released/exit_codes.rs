//! What each exit status means. Prologs and boot scripts act on them.

use rustix::process::Signal;

use super::pins::{idle_node, released, without_ebpf};
use crate::support::Node;

/// Runs the commands in order. `ROOT/` is the node's directory.
#[track_caller]
fn assert_codes(node: &Node, rows: &[(&str, &str, i32)]) {
    for (case, line, expected) in rows {
        let in_node = |word: &str| word.replace("ROOT/", node.path("").to_str().unwrap());
        let words = Vec::from_iter(line.split(' ').map(in_node));
        let output = node.run(&Vec::from_iter(words.iter().map(String::as_str)));
        assert_eq!(output.code, Some(*expected), "{case}: steadyd {line}: {output:?}");
    }
}

#[test]
fn check_gives_1_for_a_finding_at_the_chosen_level() {
    let node = idle_node();
    node.write("chosen.toml", "policy.profile = \"steady\"\n");
    assert_codes(
        &node,
        &[
            ("drift is only advice", "check", 0),
            ("advice counts", "check --fail-on info", 1),
            ("drift from a chosen policy", "check --config ROOT/chosen.toml", 1),
            ("drift is not critical", "check --config ROOT/chosen.toml --fail-on critical", 0),
        ],
    );
    let node = without_ebpf(Node::with_gpus("busy-8gpu"));
    node.log_in_kernel("NVRM: Xid (PCI:0000:13:00): 79, pid=7, name=python");
    assert_codes(&node, &[("a GPU fell off the bus", "check --fail-on critical", 1)]);
}

#[test]
fn explain_gives_0_only_for_a_memory_error() {
    let node = idle_node();
    node.write("oom.log", released("training-logs.txt"));
    node.write("other.log", "RuntimeError: CUDA error: an illegal memory access was encountered\n");
    assert_codes(
        &node,
        &[
            ("a memory error", "explain ROOT/oom.log", 0),
            ("another error", "explain ROOT/other.log", 1),
            ("empty input", "explain", 1),
            ("empty input, by name", "explain -", 1),
            ("no such file", "explain ROOT/absent.log", 2),
        ],
    );
}

#[test]
fn enforce_and_rollback_give_1_for_what_they_leave_undone() {
    let node = idle_node();
    assert_codes(
        &node,
        &[
            ("a plan", "enforce --dry-run", 0),
            ("a plan with drift", "enforce --dry-run --once", 1),
            ("the longest hold", "hold 7d", 0),
            ("drift under a hold", "enforce --once", 1),
            ("the hold ends", "resume", 0),
            ("drift reverted", "enforce --once", 0),
            ("a plan with no drift", "enforce --dry-run --once", 0),
            ("all restored", "rollback", 0),
            ("the pause ends", "resume", 0),
            ("drift reverted again", "enforce --once", 0),
        ],
    );
    node.write("proc/sys/vm/swappiness", "33\n");
    assert_codes(&node, &[("someone else's change is left", "rollback", 1)]);
}

#[test]
fn why_gives_0_for_any_answer_and_the_daemon_for_a_signal() {
    for signal in [Signal::TERM, Signal::INT] {
        let node = idle_node();
        let mut daemon = node.start();
        assert_codes(
            &node,
            &[("no GPU", "why --since 24h", 0), ("an unknown workload", "why --workload 7", 2)],
        );
        assert_eq!(daemon.stop(signal).code(), Some(0), "{signal:?}");
    }
}

#[test]
fn a_command_that_cannot_run_gives_2() {
    let node = idle_node();
    assert_codes(&node, &[("a valid config", "config check", 0)]);
    assert_codes(&node, &[("a bad flag", "check --nonsense", 2), ("a bad value", "hold soon", 2)]);
    node.write("etc/steadyd/steadyd.toml", "not TOML");
    let run = "run --web.listen-address 127.0.0.1:0";
    let lines = [run, "check", "why", "enforce --once", "config check", "config print"];
    assert_codes(&node, &lines.map(|line| ("a broken config", line, 2)));
    assert_codes(&node, &["hold 1m", "rollback", "resume"].map(|it| ("it reads no config", it, 0)));
}
