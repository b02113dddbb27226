//! An upgrade finds the state directory as the released enforcer left it, and loses none of it.

use std::time::SystemTime;

use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};

use super::pins::{idle_node, released};
use crate::support::{Daemon, Node};

const BOOT_ID: &str = "proc/sys/kernel/random/boot_id";

/// A node in the boot in which the files were written, with one of them.
fn node_with(name: &str, content: &str) -> Node {
    let node = idle_node();
    node.write(BOOT_ID, released("boot_id"));
    node.write(format!("var/lib/steadyd/{name}"), content);
    node
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn report(daemon: &Daemon) -> Value {
    parse(daemon.get("/api/v1/report").text())
}

#[test]
fn a_rollback_restores_every_original_in_a_released_journal() {
    let node = node_with("journal.jsonl", &released("journal.jsonl"));
    let table = released("journal-settings.tsv");
    let rows = Vec::from_iter(table.lines().map(|row| Vec::from_iter(row.split('\t'))));
    rows.iter().for_each(|row| node.write(row[0], format!("{}\n", row[1])));
    let output = node.run(&["rollback"]);
    assert_eq!((output.code, output.stderr.as_str()), (Some(0), ""), "{output:?}");
    for row in rows {
        assert_eq!(node.read(row[0]).trim(), row[2], "{}", row[0]);
    }
}

#[test]
fn a_released_hold_ends_by_uptime_in_its_own_boot_and_by_the_clock_in_another() {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let uptime = clock_gettime(ClockId::Boottime).tv_sec as f64;
    // The hold ran out long ago, so its two ends are moved, and apart to tell which one is used.
    let mut hold = parse(&released("hold.json"));
    hold["hold_until"] = json!(now + 7200.0);
    hold["hold_until_uptime"][1] = json!(uptime + 3600.0);
    for (boot, left, paused) in [(released("boot_id"), 3600.0, 1.0), ("next".into(), 7200.0, 0.0)] {
        let node = node_with("hold.json", &hold.to_string());
        node.write(BOOT_ID, &boot);
        let daemon = node.start();
        daemon.metrics().expect(&[("held", Some(1.0)), ("enforcer_paused", Some(paused))]);
        let until = report(&daemon)["held_until"].as_f64().unwrap();
        assert!((until - now - left).abs() < 60.0, "{boot}: held for {} s", until - now);
    }
}

#[test]
fn resume_counts_on_from_a_released_hold_file() {
    let node = node_with("hold.json", &released("hold.json"));
    assert_eq!(node.run(&["resume"]).code, Some(0));
    // The released enforcer may still be running, and watches this count.
    let after = parse(&node.read("var/lib/steadyd/hold.json"));
    assert_eq!((&after["version"], &after["resumes"]), (&json!(1), &json!(2)));
}

#[test]
fn every_record_of_a_released_status_file_is_reported() {
    let node = node_with("status.json", &released("status.json"));
    node.write("proc/swaps", released("swaps"));
    node.write("etc/steadyd/steadyd.toml", "policy.profile = \"strict\"\n");
    let (status, daemon) = (parse(&released("status.json")), node.start());
    let metrics = daemon.metrics();
    assert_eq!(metrics.get("enforcer_heartbeat_timestamp_seconds"), status["heartbeat"].as_f64());
    for (name, record) in status["settings"].as_object().unwrap() {
        let of = |metric| metrics.get(&format!("{metric} setting={name}"));
        assert_eq!(of("setting_reverts_total"), record["reverts"].as_f64(), "{name}");
        assert_eq!(of("setting_revert_failures_total"), record["failures"].as_f64(), "{name}");
        assert_eq!(of("setting_contested"), record["contested"].as_bool().map(f64::from), "{name}");
    }
    let findings = report(&daemon)["findings"].to_string();
    let error = status["settings"]["swap"]["error"].as_str().unwrap();
    assert!(findings.contains(error), "{error:?} is not in {findings}");
}
