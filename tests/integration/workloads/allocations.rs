//! What Slurm and the kubelet have given out, and who is charged for it.

use serde_json::{Value, json};

use super::fixture::{CONTAINER, POD, node};
use crate::support::{Daemon, Node};

const JOBS: &str = "/system.slice/slurmstepd.scope";
const CHECKPOINT: &str = "var/lib/kubelet/device-plugins/kubelet_internal_checkpoint";

fn in_group(node: &Node, pid: u32, group: &str, variables: &[&str]) {
    node.process(pid, group);
    node.environment(pid, variables);
    node.cgroup(group, &[("cgroup.procs", &pid.to_string())]);
}

fn batch_job(node: &Node, number: u32, variables: &[&str]) {
    let id = format!("SLURM_JOB_ID={number}");
    let group = format!("{JOBS}/job_{number}/step_batch/user/task_0");
    in_group(node, 100 + number, &group, &[&[id.as_str()], variables].concat());
}

fn wait_until_unused(daemon: &Daemon, workload: &str) {
    let selector = format!("workload_gpu_idle_seconds_total workload={workload} cause=unused");
    daemon.metrics_when(&selector, |metrics| metrics.get(&selector) > Some(1.0));
}

fn json_of(node: &Node, arguments: &[&str]) -> Value {
    serde_json::from_str(&node.run(arguments).stdout).unwrap()
}

#[test]
fn an_arrays_task_is_named_found_and_summed() {
    let node = node();
    batch_job(
        &node,
        8,
        &[
            "SLURM_JOB_GPUS=0,1",
            "SLURM_JOB_ACCOUNT=vision",
            "SLURM_JOB_PARTITION=gpu",
            "SLURM_JOB_NAME=sweep",
            "SLURM_ARRAY_JOB_ID=1",
            "SLURM_ARRAY_TASK_ID=7",
        ],
    );
    node.on_gpu(0, &[108]);
    let daemon = node.start();
    wait_until_unused(&daemon, "8");
    let metrics = daemon
        .wait_for_series("workload_info account=vision partition=gpu job_name=sweep array_id=1_7");
    assert_eq!(metrics.labels("workload_gpu_allocated_info workload=8", "gpu"), ["0", "1"]);
    assert_eq!(metrics.get("gpu_idle_seconds_total gpu=0 cause=unused"), Some(0.0));
    let why = json_of(&node, &["why", "--workload", "1_7", "--json"]);
    assert_eq!(why["workloads"][0]["title"], "Slurm job 1_7");
    for (by, name) in
        [("account", json!("vision")), ("user", json!("ada")), ("namespace", Value::Null)]
    {
        let sum = &json_of(&node, &["runs", "--by", by, "--json"])["sums"][0];
        assert_eq!((&sum["name"], &sum["worst"]), (&name, &json!("Slurm job 1_7")), "{sum}");
        assert!(sum["idle"]["unused"].as_f64() > Some(0.0), "{sum}");
    }
}

#[test]
fn only_the_gpus_that_a_living_job_has_on_this_node_are_its_own() {
    let node = node();
    batch_job(&node, 1, &["SLURM_JOB_GPUS=1"]);
    // Its list is that of the node with its batch script.
    let step = format!("{JOBS}/job_2/step_0/user/task_0");
    in_group(&node, 102, &step, &["SLURM_JOB_ID=2", "SLURM_JOB_NUM_NODES=2", "SLURM_JOB_GPUS=0"]);
    let daemon = node.start();
    wait_until_unused(&daemon, "1");
    assert_eq!(daemon.metrics().labels("workload_gpu_allocated_info", "gpu"), ["1"]);
    assert_eq!(daemon.metrics().state("allocations"), "ok");
    // It ends, and its cgroup is left behind.
    std::fs::remove_dir_all(node.path("proc/101")).unwrap();
    daemon.metrics_when("its end", |metrics| metrics.count("workload_gpu_allocated_info") == 0);
}

#[test]
fn a_script_is_not_charged_for_the_gpus_of_the_shell_that_submitted_it() {
    let node = node();
    batch_job(&node, 1, &["SLURM_JOB_GPUS=1", "SLURM_STEP_GPUS=0"]);
    let metrics = node.start().wait_for_series("workload_gpu_allocated_info");
    assert_eq!(metrics.labels("workload_gpu_allocated_info", "gpu"), ["1"]);
}

#[test]
fn the_order_that_a_job_has_shown_holds_after_its_process_ends() {
    let node = node();
    // The stand-in's GPU 1 is /dev/nvidia0.
    batch_job(&node, 1, &["SLURM_JOB_GPUS=0"]);
    node.on_gpu(1, &[101]);
    let daemon = node.start();
    daemon.wait_for_series("workload_gpu_allocated_info gpu=1");
    node.on_gpu(1, &[]);
    wait_until_unused(&daemon, "1");
    assert_eq!(daemon.metrics().labels("workload_gpu_allocated_info", "gpu"), ["1"]);
}

#[test]
fn a_pod_is_charged_for_what_the_kubelet_gave_it() {
    let node = node();
    in_group(&node, 100, &format!("/kubepods/pod{POD}/{CONTAINER}"), &[]);
    node.write(format!("var/log/pods/research_exp-12-0-x7k2p_{POD}/main/0.log"), "");
    let entry = |pod: &str, id: &str| json!({ "PodUID": pod, "DeviceIDs": { "0": [id] } });
    let entries =
        [entry(POD, "GPU-00000000-0000-0000-0000-000000000001"), entry("ended", "nvidia1")];
    node.write(CHECKPOINT, json!({ "Data": { "PodDeviceEntries": entries } }).to_string());
    let daemon = node.start();
    wait_until_unused(&daemon, POD);
    let metrics = daemon.wait_for_series("workload_info namespace=research group=exp-12");
    assert_eq!(metrics.labels("workload_gpu_allocated_info", "gpu"), ["1"]);
}

#[test]
fn allocations_that_cannot_be_read_are_said_to_be_unknown() {
    let node = node();
    in_group(&node, 100, &format!("/kubepods/pod{POD}/{CONTAINER}"), &[]);
    node.write(CHECKPOINT, "rubbish");
    let daemon = node.start();
    assert_eq!(daemon.wait_for_state("allocations", "unsupported").count("workload_info"), 0);
    let headline = &json_of(&node, &["why", "--json"])["headline"];
    assert!(headline.as_str().unwrap().contains("pods' GPUs are unknown"), "{headline}");
}

#[test]
fn podman_names_its_containers_in_one_list() {
    let node = node();
    node.process(100, &format!("/machine.slice/libpod-{CONTAINER}.scope/container"));
    let list = json!([{ "id": "other", "names": ["idle_wolf"] }, { "id": CONTAINER, "names": ["trainer"] }]);
    node.write("var/lib/containers/storage/overlay-containers/containers.json", list.to_string());
    node.on_gpu(0, &[100]);
    node.start().wait_for_values(&[("workload_info kind=container container=trainer", 1.0)]);
}
