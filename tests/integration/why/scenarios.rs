//! What goes wrong on a GPU reaches `why`, `check` and the metrics.

use std::time::Duration;

use super::job::*;

#[test]
fn a_healthy_job_raises_nothing_until_one_gpu_is_throttled() {
    let node = node_with_job(SLURM_JOB);
    let daemon = start_training(&node);
    let why = why_when(&daemon, "an answer", |_| true);
    assert_eq!(each(&why["findings"], "id"), [""; 0]);
    assert!(why["fix_first"].is_null() && each(&why["events"], "kind").is_empty(), "{why:#}");
    let lead = "4 GPUs were busy 98% of the time while Slurm job 4412 held them.";
    assert_has(&said(&node, &[]), &[lead, "Ruled out: compaction", "History goes back"]);

    node.tell_driver("include = parts/throttled-gpu.scenario\ngpu.3.xid = 31");
    node.write("proc/sys/vm/swappiness", "33\n");
    let why = why_when(&daemon, "three events", |why| {
        each(&why["events"], "kind").len() == 3
            && each(&why["findings"], "id").contains(&"gpu_throttled")
    });
    assert_eq!(why["waiting_seconds"], 0.0, "a slowed GPU draws less, but does not wait");
    assert_eq!(daemon.metrics().count("finding id=gpu_throttled"), 1);
    let events = ["GPU 1 was throttled by heat", "Xid 31", "vm.swappiness changed from 60 to 33"];
    let text = said(&node, &[]);
    assert_has(&text, &events);
    assert_has(&text, &["held them. GPU 1 is being throttled.", "91 °C"]);
}

#[test]
fn a_sawtooth_is_a_starved_gpu() {
    let node = node_with_job(SLURM_JOB);
    let daemon = node.start();
    let mut levels = [98, 0].into_iter().cycle();
    why_when(&daemon, "gpu_starved", |why| {
        node.tell_driver(&format!("gpu.*.utilization = {}", levels.next().unwrap()));
        std::thread::sleep(Duration::from_millis(400));
        each(&why["findings"], "id") == ["gpu_starved"]
    });
    let parts = ["4 GPUs sat idle", "keep running out of work", "Not examined: - the network"];
    assert_has(&said(&node, &[]), &parts);
}

#[test]
fn spinning_peers_name_the_slow_rank_and_become_a_hang_when_it_spins_too() {
    let node = node_with_job(SLURM_JOB).env("STEADYD_FINDINGS__HANG_AFTER", "2s");
    let daemon = start_training(&node);
    node.tell_driver("include = parts/spinning-peers.scenario");
    wait_for_finding(&daemon, "slow_rank");
    // For longer than a hang takes.
    let waited = |gpu| format!("gpu_waiting_seconds_total gpu={gpu}");
    let metrics = daemon.metrics_when("3 s of waiting", |m| m.get(&waited(0)) > Some(3.0));
    assert!(metrics.get(&waited(2)) < Some(0.5));
    assert_eq!(metrics.count("finding id=probable_hang"), 0);
    let parts = ["spent waiting for peers", "wait for the one on GPU 2", "- the network"];
    assert_has(&said(&node, &[]), &parts);

    node.tell_driver("include = parts/hung-collective.scenario");
    wait_for_finding(&daemon, "probable_hang");
    assert_has(&said(&node, &[]), &["Slurm job 4412 is probably hung", "draws 130 W"]);
    let check = node.run(&["check"]);
    assert_eq!(check.code, Some(1));
    assert_has(&check.stdout, &["[probable_hang]"]);
}
