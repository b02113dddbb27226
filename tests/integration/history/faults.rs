//! A store that is killed, stuck, damaged or not ours costs only history.

use std::fs;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rusqlite::Connection;
use rustix::process::{Pid, Signal, kill_process};

use super::commands::{STORE, json, node_with_script, runs_when};
use crate::support::{Daemon, Node, files_below, wait_until};
use crate::why::job::{assert_has, said};

fn signal_worker(daemon: &Daemon, signal: Signal) {
    let [worker] = daemon.workers("steadyd-history")[..] else { panic!("not one worker") };
    kill_process(Pid::from_raw(worker).unwrap(), signal).unwrap();
}

fn reason(daemon: &Daemon) -> String {
    daemon.metrics().problem("history").into()
}

/// A node whose daemon has stored a run, and has been stopped.
fn node_with_a_store() -> Node {
    let node = node_with_script();
    let mut daemon = node.start();
    runs_when(&daemon, "the run", |runs| runs[0]["id"] == "r1");
    assert!(daemon.stop(Signal::TERM).success());
    node
}

#[test]
fn the_store_opens_whole_after_a_kill_at_any_moment() {
    let node = node_with_script();
    let (mut random, mut most_runs) = (TestRng::from_seed(RngAlgorithm::ChaCha, &[17; 32]), 0);
    for round in 0..30 {
        let mut daemon = node.spawn();
        // Each new Xid is written at once. The first kills fall in the making of the file.
        node.log_in_kernel(&format!("NVRM: Xid (PCI:0000:10:00): {}, Ch 1", 200 + round));
        let longest = if round < 8 { 20_000 } else { 800_000 };
        std::thread::sleep(Duration::from_micros(random.next_u64() % longest));
        let workers = daemon.workers("steadyd-history");
        workers
            .into_iter()
            .for_each(|pid| _ = kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL));
        daemon.stop(Signal::KILL);
        let output = node.run(&["runs", "--json"]);
        if output.code != Some(0) && most_runs == 0 {
            assert!(
                output.stderr.contains("no history in")
                    || output.stderr.contains("nothing in it yet"),
                "{output:?}"
            );
            continue;
        }
        let listed = json(&node, &["runs"])["total"].as_u64().unwrap();
        assert!(listed >= most_runs, "round {round}");
        most_runs = listed;
    }
    let mut daemon = node.start();
    runs_when(&daemon, "the run", |runs| runs[0]["id"].is_string());
    daemon.wait_for_state("history", "ok");
    daemon.stop(Signal::TERM);
    let store = Connection::open(node.path(STORE)).unwrap();
    assert_eq!(
        store.query_one("PRAGMA integrity_check", [], |row| row.get(0)),
        Ok("ok".to_owned())
    );
    assert_eq!(
        files_below(node.path(STORE).parent().unwrap(), "db").len(),
        1,
        "nothing was set aside"
    );
}

#[test]
fn a_stuck_worker_stops_no_scrape_no_answer_and_no_exit() {
    let node = node_with_a_store();
    let mut daemon = node.start();
    runs_when(&daemon, "the run", |runs| runs[0]["ended_by"].is_null());
    signal_worker(&daemon, Signal::STOP);
    let metrics = daemon.wait_for_state("history", "stale");
    assert_eq!(metrics.state("gpu"), "ok");
    assert_has(
        &node.run(&["runs"]).stderr,
        &["history is not available: its disk is not answering"],
    );
    assert_has(&said(&node, &["--since=1h"]), &["4 GPUs were busy", "The history source is stale"]);
    assert_eq!(node.run(&["check", "--fitness"]).code, Some(0));

    signal_worker(&daemon, Signal::CONT);
    daemon.wait_for_state("history", "ok");
    runs_when(&daemon, "what was missed", |runs| {
        runs[0]["held_seconds"].as_f64() > Some(4.0 * 14.0)
    });
    signal_worker(&daemon, Signal::STOP);
    let worker = format!("/proc/{}/exe", daemon.workers("steadyd-history")[0]);
    assert!(daemon.stop(Signal::TERM).success());
    wait_until("the worker's end", || fs::read_link(&worker).is_err());
}

#[test]
fn a_worker_that_dies_is_replaced_and_the_run_stays_one() {
    let node = node_with_script();
    let daemon = node.start();
    runs_when(&daemon, "the run", |runs| runs[0]["id"] == "r1");
    signal_worker(&daemon, Signal::KILL);
    wait_until("the log's line", || daemon.log().contains("the history worker ended with signal"));
    daemon.wait_for_state("history", "ok");
    let all = runs_when(&daemon, "more of it", |runs| runs[0]["seconds"].as_f64() > Some(8.0));
    assert_eq!((all["total"].as_u64(), all["runs"][0]["ended_by"].is_null()), (Some(1), true));
}

#[test]
fn a_damaged_file_is_set_aside_whole_and_a_new_one_begun() {
    for (case, at, length) in [("its header", 0, 100), ("its tables", 1024, 30_000)] {
        let node = node_with_a_store();
        let file = fs::File::options().write(true).open(node.path(STORE)).unwrap();
        file.write_all_at(&vec![0xa5; length], at).unwrap();
        let damaged = fs::read(node.path(STORE)).unwrap();
        assert_has(&node.run(&["runs"]).stderr, &["history.db is damaged"]);

        let daemon = node.start();
        daemon.wait_for_state("history", "failed");
        assert_has(&reason(&daemon), &["is damaged", "was set aside as damaged-"]);
        runs_when(&daemon, "a new store", |runs| runs[0]["id"] == "r1");
        let dir = node.path(STORE).parent().unwrap().to_owned();
        assert!(fs::read(dir.join(&files_below(&dir, "db")[0])).unwrap() == damaged, "{case}");
    }
}

#[test]
fn a_newer_store_and_a_strangers_are_left_untouched() {
    for (change, complaint) in [
        ("PRAGMA user_version = 2", "has version 2 of the schema, and this steadyd knows only 1"),
        ("PRAGMA application_id = 7", "is some other program's database"),
    ] {
        let node = node_with_a_store();
        Connection::open(node.path(STORE)).unwrap().execute_batch(change).unwrap();
        let before = fs::read(node.path(STORE)).unwrap();
        let mut daemon = node.start();
        assert_eq!(daemon.wait_for_state("history", "failed").state("gpu"), "ok");
        assert_has(&reason(&daemon), &[complaint, "left untouched"]);
        assert_has(&node.run(&["runs"]).stderr, &[complaint]);
        daemon.stop(Signal::TERM);
        assert_has(&node.run(&["why", "--run=last"]).stderr, &[complaint]);
        assert!(fs::read(node.path(STORE)).unwrap() == before, "{change}");
    }
}

#[test]
fn a_directory_that_cannot_be_made_is_no_fault_of_the_node() {
    let node = Node::new("6.12-idle");
    node.write("var/lib/steadyd-history", "a file in the way");
    let daemon = node.start();
    daemon.wait_for_state("history", "unsupported");
    assert_has(&reason(&daemon), &["cannot write in", "--path.history"]);
    assert!(!node.run(&["check"]).stdout.contains("source_failed"));
}

#[test]
fn a_second_daemon_leaves_the_first_ones_store_alone() {
    let node = node_with_script();
    let first = node.start();
    runs_when(&first, "the run", |runs| runs[0]["id"] == "r1");
    let second = node.start();
    second.wait_for_state("history", "failed");
    assert_has(&reason(&second), &["in use by another steadyd"]);
    drop(first);
    second.wait_for_state("history", "ok");
}

#[test]
fn a_store_that_is_removed_is_made_again() {
    let node = node_with_script();
    let daemon = node.start();
    runs_when(&daemon, "the run", |runs| runs[0]["id"] == "r1");
    fs::remove_file(node.path(STORE)).unwrap();
    wait_until("a new file", || node.path(STORE).exists());
    runs_when(&daemon, "the whole run", |runs| runs[0]["seconds"].as_f64() > Some(8.0));
}

#[test]
fn only_the_end_of_the_node_under_a_daemon_is_an_unclean_reboot() {
    for (stop, expected) in [(Signal::TERM, false), (Signal::KILL, true)] {
        let node = node_with_script();
        node.write("proc/sys/kernel/random/boot_id", "first\n");
        let mut daemon = node.start();
        runs_when(&daemon, "the run", |runs| runs[0]["id"] == "r1");
        if expected {
            signal_worker(&daemon, Signal::KILL);
        }
        daemon.stop(stop);
        node.write("proc/sys/kernel/random/boot_id", "second\n");
        let daemon = node.start();
        let metrics = daemon.metrics_when("the store", |it| it.get("history_size_bytes").is_some());
        assert_eq!(metrics.get("unclean_reboot_timestamp_seconds").is_some(), expected, "{stop:?}");
        assert_eq!(
            said(&node, &["--since=1h"]).contains("without a shutdown"),
            expected,
            "{stop:?}"
        );
    }
}

#[test]
fn a_copy_is_read_where_it_lies_and_left_as_it_was() {
    let (node, reader) = (node_with_a_store(), Node::new("6.12-idle"));
    reader.write("a #1?/history.db", fs::read(node.path(STORE)).unwrap());
    let dir = reader.path("a #1?");
    assert_eq!(json(&reader, &["runs", "--path.history", dir.to_str().unwrap()])["total"], 1);
    assert_eq!(fs::read_dir(dir).unwrap().count(), 1);
}

#[test]
fn with_no_daemon_a_glance_says_what_there_is_of_a_store() {
    let node = node_with_a_store();
    assert_has(&said(&node, &[]), &["A daemon has left history"]);
    node.write(STORE, "not a database, though long enough to be taken for one");
    assert_has(&said(&node, &["--since=1h"]), &["The history was not read", "is damaged"]);
}
