//! Which workload a process belongs to, and what it is called.

use super::fixture::{CONTAINER, GIB, POD, node};

const OPAQUE: &str = "/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user/task_0";

#[test]
fn each_runtime_gives_its_kind_and_id() {
    let (escaped, other_pod) = (POD.replace('-', "_"), POD.replace("1f2e", "aaaa"));
    let slurm_v1 = "4:memory:/slurm_n1/uid_1000/job_11/step_0/task_0\n\
                    1:name=systemd:/system.slice/slurmd.service\n0::/system.slice/slurmd.service\n";
    let slice = format!("kubepods-burstable.slice/kubepods-burstable-pod{escaped}.slice");
    let [b, c] = ["b", "c"].map(|digit| digit.repeat(64));
    let cases = [
        (slurm_v1.to_owned(), "slurm", "11"),
        ("/system.slice/slurmstepd.scope/job_12/step_0/user/task_0".into(), "slurm", "12"),
        (format!("/kubepods.slice/{slice}/cri-containerd-{CONTAINER}.scope"), "kubernetes", POD),
        (format!("5:memory:/kubepods/pod{other_pod}/{CONTAINER}\n"), "kubernetes", &other_pod),
        (format!("/system.slice/docker-{CONTAINER}.scope"), "container", "0123456789ab"),
        (format!("5:memory:/docker/{b}\n0::/\n"), "container", "bbbbbbbbbbbb"),
        (format!("/machine.slice/libpod-{c}.scope/container"), "container", "cccccccccccc"),
        ("/system.slice/train.service".into(), "unit", "train.service"),
        ("/batch/a".into(), "cgroup", "/batch/a"),
        ("/".into(), "cgroup", "/"),
    ];
    let node = node();
    let pids = Vec::from_iter((100..).take(cases.len()));
    pids.iter().zip(&cases).for_each(|(pid, (cgroup, ..))| node.process(*pid, cgroup));
    node.on_gpu(0, &pids);
    let metrics = node.start().metrics_when("all", |m| m.count("workload_info") >= cases.len());
    assert_eq!(metrics.count("workload_info"), cases.len());
    for (cgroup, kind, id) in &cases {
        let selector = format!("workload_info workload={id} kind={kind} group={id}");
        assert_eq!(metrics.get(&selector), Some(1.0), "{cgroup}\n{metrics}");
    }
}

#[test]
fn a_jobs_steps_and_gpus_make_one_workload() {
    let node = node();
    for pid in [100, 101, 102] {
        node.process(pid, &format!("/system.slice/slurmstepd.scope/job_7/step_{pid}/user/task_0"));
    }
    node.on_gpu(0, &[100, 101]);
    node.on_gpu(1, &[102]);
    let metrics = node.start().wait_for_values(&[
        ("workload_gpu_memory_bytes workload=7 gpu=0", 2.0 * GIB),
        ("workload_gpu_memory_bytes workload=7 gpu=1", GIB),
    ]);
    assert_eq!(metrics.labels("workload_info", "workload"), ["7"]);
    assert_eq!(metrics.labels("workload_gpu_info workload=7", "gpu"), ["0", "1"]);
}

#[test]
fn an_opaque_slurm_id_gives_way_only_to_a_job_number() {
    for (variable, expected) in [
        ("SLURM_JOB_ID=4412", "4412"),
        ("SLURM_JOB_ID=other", "sEKNKTV3WPV500"),
        ("A=1", "sEKNKTV3WPV500"),
    ] {
        let node = node();
        node.process(100, OPAQUE);
        node.environment(100, &[variable]);
        node.on_gpu(0, &[100]);
        let metrics = node.start().wait_for_series("workload_info kind=slurm");
        assert_eq!(metrics.labels("workload_info", "workload"), [expected], "{variable}");
    }
}

#[test]
fn a_job_cannot_take_anothers_number() {
    let node = node();
    node.process(100, "/system.slice/slurmstepd.scope/job_7/step_0");
    node.on_gpu(0, &[100]);
    let daemon = node.start();
    daemon.wait_for_series("workload_info workload=7");
    node.process(101, OPAQUE);
    node.environment(101, &["SLURM_JOB_ID=7"]);
    node.on_gpu(1, &[101]);
    let metrics = daemon.wait_for_series("workload_gpu_info gpu=1");
    assert_eq!(metrics.labels("workload_gpu_info workload=7", "gpu"), ["0"]);
}

#[test]
fn names_and_the_group_come_from_plain_files() {
    for (pattern, group) in [(None, "llama"), (Some("^(l+)"), "ll")] {
        let (node, docker) = (node(), "d".repeat(64));
        if let Some(pattern) = pattern {
            node.write(
                "etc/steadyd/steadyd.toml",
                format!("workloads.group_pattern = '{pattern}'"),
            );
        }
        node.process(100, &format!("/kubepods/pod{POD}/{CONTAINER}"));
        node.write(format!("var/log/pods/research_llama-worker-3_{POD}/main/0.log"), "");
        node.write(format!("var/log/containers/llama-worker-3_research_main-{CONTAINER}.log"), "");
        node.process(101, &format!("/docker/{docker}"));
        node.write("proc/101/status", "Uid:\t4242\t4242\t4242\t4242\n");
        let config = format!("var/lib/docker/containers/{docker}/config.v2.json");
        node.write(config, r#"{"Name": "/eager_yolo"}"#);
        node.on_gpu(0, &[100, 101]);
        let pod = "user=ada namespace=research pod=llama-worker-3 container=main";
        node.start().wait_for_values(&[
            (&format!("workload_info workload={POD} group={group} {pod}"), 1.0),
            ("workload_info workload=dddddddddddd user=4242 container=eager_yolo pod=", 1.0),
        ]);
    }
}

#[test]
fn configured_cgroups_are_watched_without_a_gpu_and_claim_the_processes_below_them() {
    let node = node();
    node.write("etc/steadyd/steadyd.toml", "workloads.cgroups = ['/batch/*', '/absent']");
    for group in ["/batch/a", "/batch/a/inner", "/elsewhere/b"] {
        node.cgroup(group, &[("cgroup.procs", "")]);
    }
    let daemon = node.start();
    daemon.wait_for_series("workload_info workload=/batch/a kind=cgroup");
    node.cgroup("/batch/late", &[("cgroup.procs", "")]);
    node.process(100, "/batch/a/inner");
    node.on_gpu(0, &[100]);
    let metrics = daemon.wait_for_values(&[
        ("workload_gpu_info workload=/batch/a", 1.0),
        ("workload_info workload=/batch/late", 1.0),
    ]);
    assert_eq!(metrics.labels("workload_info", "workload"), ["/batch/a", "/batch/late"]);
}

#[test]
fn configured_cgroups_are_found_on_cgroup_v1() {
    let node = node();
    node.write("etc/steadyd/steadyd.toml", "workloads.cgroups = ['/batch/*']");
    node.cgroup("/memory", &[("memory.limit_in_bytes", "9223372036854771712")]);
    node.cgroup("/memory/batch/a", &[("memory.stat", "total_rss 4096")]);
    node.start().wait_for_value("workload_memory_bytes workload=/batch/a kind=anonymous", 4096.0);
}

#[test]
fn in_a_foreign_pid_namespace_only_pids_that_the_driver_translates_are_looked_up() {
    for (namespace, driver, expected) in [
        ("pid:[4026531836]", "580.95.05", &["/configured", "/job"][..]),
        ("pid:[4026532999]", "580.95.05", &["/configured"]),
        ("pid:[4026532999]", "595.45.04", &["/configured", "/job"]),
    ] {
        let node = node();
        node.write("etc/steadyd/steadyd.toml", "workloads.cgroups = ['/configured']");
        node.write("proc/self/ns/mnt", "");
        std::os::unix::fs::symlink(namespace, node.path("proc/self/ns/pid")).unwrap();
        node.tell_driver(&format!("driver = {driver}"));
        node.process(100, "/job");
        node.on_gpu(0, &[100]);
        let daemon = node.start();
        // A group made after the driver's list was read marks a tick that has had the list.
        daemon.wait_for_series("gpu_process_memory_bytes pid=100");
        node.cgroup("/configured", &[("cgroup.procs", "")]);
        let metrics = daemon.wait_for_series("workload_info workload=/configured");
        assert_eq!(metrics.labels("workload_info", "workload"), expected, "{namespace} {driver}");
    }
}
