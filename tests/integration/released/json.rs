//! The fields of every JSON answer, their types, and the words that they hold.

use serde_json::Value;

use super::busy::Busy;
use super::pins::{assert_kept, idle_node, released};
use super::shape::shape;
use crate::support::Node;

#[track_caller]
fn printed(node: &Node, arguments: &[&str]) -> Value {
    let output = node.run(arguments);
    serde_json::from_str(&output.stdout).unwrap_or_else(|error| panic!("{error}: {output:?}"))
}

#[test]
fn the_report_why_and_the_timeline_keep_their_fields() {
    let busy = Busy::start();
    let ask = || {
        let routes = ["report", "why", "timeline?since=1m"];
        let [report, why, timeline] = routes.map(|route| busy.get(&format!("/api/v1/{route}")));
        [report, why, timeline, printed(&busy.node, &["why", "--json"])]
    };
    let working = ask();
    let one_job = printed(&busy.node, &["why", "--json", "--workload", "train.service"]);
    assert_kept("json-why-workload.txt", &shape(&[one_job]));
    // Some fields have a value only under a hold.
    assert_eq!(busy.node.run(&["hold", "10m"]).code, Some(0));
    busy.daemon.wait_for_value("held", 1.0);
    let names = ["json-report.txt", "json-why.txt", "json-timeline.txt", "json-why.txt"];
    for (name, documents) in names.into_iter().zip(working.into_iter().zip(ask())) {
        assert_kept(name, &shape(&<[Value; 2]>::from(documents)));
    }
}

#[test]
fn check_keeps_its_fields() {
    let node = idle_node();
    // A container that sees only its own processes.
    node.write(".dockerenv", "");
    std::fs::create_dir_all(node.path("proc/self/ns")).unwrap();
    std::os::unix::fs::symlink("pid:[1]", node.path("proc/self/ns/pid")).unwrap();
    // A daemon that never answers is one more thing unseen.
    node.write("run/steadyd/file", "");
    let _silent =
        std::os::unix::net::UnixListener::bind(node.path("run/steadyd/api.sock")).unwrap();
    assert_kept("json-check.txt", &shape(&[printed(&node, &["check", "--json"])]));
}

#[test]
fn explain_keeps_its_fields_verdicts_and_outcomes() {
    let node = idle_node();
    let explain = |log: &str| {
        node.write("train.log", log);
        printed(&node, &["explain", "--json", node.path("train.log").to_str().unwrap()])
    };
    let answers = Vec::from_iter(released("training-logs.txt").split("\n\n").map(explain));
    assert_kept("json-explain.txt", &shape(&answers));
}
