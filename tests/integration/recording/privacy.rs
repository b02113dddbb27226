//! A recording tells no more about a job than the routes do.

use serde_json::json;

use super::unpacked;
use crate::support::{Node, wait_until};
use crate::why::job::each;

const MISTAKE: &str = "max_split_size_mb:5";

fn add_job(node: &Node, pid: u32, allocator_setting: &str) {
    node.process(pid, &format!("/system.slice/train{pid}.service"));
    let setting = format!("PYTORCH_CUDA_ALLOC_CONF={allocator_setting}");
    let others =
        ["HF_TOKEN=canary", "RANK=canary", "CUDA_VISIBLE_DEVICES=canary", "SLURM_JOB_ID=canary"];
    node.environment(pid, &[&others[..], &[&setting]].concat());
    node.write(format!("proc/{pid}/cmdline"), "python\0--token=canary\0");
    let library = "0-1 r-xp 0 08:01 7 /home/canary/torch/lib/libtorch_python.so\n";
    node.write(format!("proc/{pid}/maps"), library);
    node.on_gpu(pid - 4100, &[pid]);
}

#[test]
fn only_what_a_route_shows_is_taken_from_a_jobs_environment() {
    let node = crate::workloads::fixture::node();
    add_job(&node, 4100, MISTAKE);
    add_job(&node, 4101, "max_split_size_mb:7777");
    node.write("proc/swaps", "Filename Type Size Used Priority\n/canary file 1024 0 -2\n");
    node.write(
        "var/lib/steadyd/status.json",
        json!({ "version": 1, "boot_id": "canary" }).to_string(),
    );
    let daemon = node.start();
    let report = || serde_json::from_str::<serde_json::Value>(daemon.get("/api/v1/report").text());
    wait_until("both jobs to be inspected", || {
        let report = report().unwrap();
        each(&report["findings"], "id").contains(&"allocator_setting")
            && report["workloads"][1]["user"] == "ada"
    });

    let file = node.path("node.rec");
    assert_eq!(node.run(&["record", file.to_str().unwrap(), "--for=1s"]).code, Some(0));
    let text = unpacked(&file);
    assert!(text.contains(MISTAKE) && text.contains("train4101.service"));
    assert!(!text.contains("canary") && !text.contains("max_split_size_mb:7777"), "{text}");
    let why = node.run(&["why", "--from", file.to_str().unwrap()]).stdout;
    assert!(why.contains("[allocator_setting]"), "{why}");
}
