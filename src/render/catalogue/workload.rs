//! Stalls by cause, and the workloads.

use crate::model::cause::Cause;
use crate::model::report::{Report, Stalls, WorkloadReport};
use crate::model::workload::Usage;
use crate::render::metric::{Metric, Scope, Series, counter, gauge, histogram};

/// The `workload` of the sum of all those past the cap. No real one can have this name.
const OTHERS: &str = "other";

impl Scope for Stalls {
    fn each(report: &Report, visit: &mut dyn FnMut(&[&str], &Self)) {
        if report.snapshot.has_fresh_tick {
            visit(&[], &report.stalls);
        }
    }
}

impl Scope for WorkloadReport {
    const LABELS: &'static [&'static str] = &["workload"];

    fn each(report: &Report, visit: &mut dyn FnMut(&[&str], &Self)) {
        exported(report).for_each(|each| visit(&[&each.workload.id], each));
    }
}

fn exported(report: &Report) -> impl Iterator<Item = &WorkloadReport> {
    report.workloads.iter().filter(|each| each.exported)
}

fn others(report: &Report) -> impl Iterator<Item = &WorkloadReport> {
    report.workloads.iter().filter(|each| !each.exported)
}

fn has_gpu_time(each: &WorkloadReport) -> bool {
    !each.gpus.is_empty() || each.gpu_busy + each.gpu_idle.total() > 0.0
}

fn memory(report: &Report, out: &mut Series<'_>) {
    type Read = fn(&Usage) -> Option<u64>;
    let kinds: [(&str, Read); 4] = [
        ("anonymous", |u| u.anonymous),
        ("shared", |u| u.shared),
        ("cache", |u| u.cache),
        ("swap", |u| u.swap),
    ];
    for (kind, read) in kinds {
        exported(report)
            .for_each(|each| out.add(&[&each.workload.id, kind], read(&each.workload.usage)));
        out.add(
            &[OTHERS, kind],
            others(report)
                .filter_map(|each| read(&each.workload.usage))
                .reduce(u64::saturating_add),
        );
    }
}

fn gpu_memory(report: &Report, out: &mut Series<'_>) {
    for gpu in &report.snapshot.gpus.devices {
        let on_it = |each: &WorkloadReport| {
            each.gpus.iter().find(|used| used.uuid == gpu.identity.uuid)?.memory
        };
        let (index, uuid) = (gpu.index.to_string(), &gpu.identity.uuid);
        exported(report).for_each(|each| out.add(&[&each.workload.id, &index, uuid], on_it(each)));
        out.add(
            &[OTHERS, &index, uuid],
            others(report).filter_map(on_it).reduce(u64::saturating_add),
        );
    }
}

fn stalls(report: &Report, out: &mut Series<'_>) {
    for each in exported(report) {
        each.causes
            .iter()
            .for_each(|cause| out.add(&[&each.workload.id, cause.name()], each.stalls[*cause]));
    }
    if report.overflow.ever > 0 && report.snapshot.has_fresh_tick {
        report
            .stalls
            .causes
            .iter()
            .for_each(|cause| out.add(&[OTHERS, cause.name()], report.overflow.stalls[*cause]));
    }
}

#[rustfmt::skip]
pub fn node() -> Vec<Metric> {
    vec![
        counter("stall_seconds_total", "Time in which some task on the node was stalled, by cause. A cause that cannot be timed here is absent.")
            .by(&["cause"], |stalls: &Stalls, out| for cause in &stalls.causes {
                out.add(&[cause.name()], stalls.seconds[*cause]);
            }),
        histogram("stall_duration_seconds", "The length of each stall. Except for pauses and those eBPF timed, a stall is a run of samples that lost time.")
            .by(&["cause"], |stalls: &Stalls, out| for (cause, lengths) in &stalls.durations {
                if stalls.causes.contains(cause) {
                    out.add_histogram(&[cause.name()], lengths);
                }
            }),
        counter("ebpf_lost_events_total", "Stalls that did not fit in the eBPF ring. Their time is taken from pressure instead.")
            .of(|stalls: &Stalls| stalls.lost_events),
    ]
}

#[rustfmt::skip]
pub fn metrics() -> Vec<Metric> {
    vec![
        gauge("workload_info", "Always 1. `namespace` and `group` are the same on every node of one run. A name that is not known is empty.")
            .by(&["kind", "group", "user", "namespace", "pod", "container", "account", "partition", "job_name", "array_id"], |each: &WorkloadReport, out| {
                let (workload, details) = (&each.workload, &each.workload.profile.facts.details);
                let names = [&details.user, &details.namespace, &details.pod, &details.container];
                let [user, namespace, pod, container] = names.map(|name| name.as_deref().unwrap_or(""));
                let job = workload.profile.job.as_deref().map(|job| [&job.account, &job.partition, &job.name, &job.array_id]);
                let [account, partition, job_name, array_id] = job.map_or([""; 4], |all| all.map(|name| name.as_deref().unwrap_or("")));
                out.add(&[workload.kind.name(), &workload.profile.group, user, namespace, pod, container, account, partition, job_name, array_id], 1);
            }),
        gauge("workload_gpu_info", "Always 1, for each GPU that a workload computes on.")
            .by(&["gpu", "uuid"], |each: &WorkloadReport, out| for used in &each.gpus {
                out.add(&[&used.index.to_string(), &used.uuid], 1);
            }),
        gauge("workload_gpu_allocated_info", "Always 1, for each GPU that Slurm or the kubelet has given to a workload.")
            .by(&["workload", "gpu", "uuid"], |report: &Report, out| for each in exported(report) {
                for gpu in report.snapshot.given_to(&each.workload) {
                    out.add(&[&each.workload.id, &gpu.index.to_string(), &gpu.identity.uuid], 1);
                }
            }),
        gauge("workload_gpu_memory_bytes", "A workload's memory on each of its GPUs.")
            .by(&["workload", "gpu", "uuid"], gpu_memory),
        counter("workload_stall_seconds_total", "Time in which some task of a workload was stalled, by cause, whether or not a GPU waited. At most a second a second. `network_storage` is counted only while its ranks are looked at.")
            .by(&["workload", "cause"], stalls),
        counter("workload_gpu_busy_seconds_total", "Busy time of a workload's GPUs, summed over them. With their idle time, it is the time that it held them.")
            .of(|each: &WorkloadReport| has_gpu_time(each).then_some(each.gpu_busy)),
        counter("workload_gpu_spinning_seconds_total", "The part of that busy time in which they probably spun, waiting for peers on any node.")
            .of(|each: &WorkloadReport| has_gpu_time(each).then_some(each.gpu_waiting)),
        counter("workload_gpu_idle_seconds_total", "Idle time of a workload's GPUs by cause, summed over them.")
            .by(&["cause"], |each: &WorkloadReport, out| if has_gpu_time(each) {
                for cause in Cause::ALL.iter().filter(|cause| **cause != Cause::NoWorkload) {
                    out.add(&[cause.name()], each.gpu_idle[*cause]);
                }
            }),
        counter("workload_gpu_waiting_seconds_total", "Time that a workload's GPUs spun while one of its ranks on this node idled, by that rank's cause. Only for a workload with several GPUs.")
            .by(&["cause"], |each: &WorkloadReport, out| if each.gpus.len() > 1 || each.peer_wait.total() > 0.0 {
                for cause in Cause::all().filter(|cause| !matches!(cause, Cause::NoWorkload | Cause::Unused)) {
                    out.add(&[cause.name()], each.peer_wait[cause]);
                }
            }),
        counter("workload_pressure_seconds_total", "The pressure totals of a workload's cgroup.")
            .by(&["resource", "scope"], |each: &WorkloadReport, out| {
                for (resource, scope, seconds) in each.workload.usage.pressure.iter().flat_map(|all| all.totals()) {
                    out.add(&[resource, scope], seconds);
                }
            }),
        gauge("workload_memory_bytes", "A workload's memory by kind: anonymous, shared, cache (which can be dropped) or swap.")
            .by(&["workload", "kind"], memory),
        gauge("workload_memory_limit_bytes", "The tightest memory.max or memory.high above its processes. Absent when there is none.")
            .of(|each: &WorkloadReport| each.workload.profile.memory_limit),
        counter("workload_oom_kills_total", "Processes of a workload that were killed for lack of memory.")
            .of(|each: &WorkloadReport| each.workload.usage.oom_kills),
        gauge("workload_allowed_cpus", "How many CPUs its processes may run on.")
            .of(|each: &WorkloadReport| each.workload.profile.allowed_cpus),
        gauge("workload_cpu_quota_cores", "The tightest CPU quota above its processes. Absent when there is none.")
            .of(|each: &WorkloadReport| each.workload.profile.cpu_quota),
        counter("workload_cpu_throttled_seconds_total", "Time held back by a quota, summed over CPUs as the kernel counts it.")
            .of(|each: &WorkloadReport| each.workload.usage.throttled_seconds),
        gauge("workload_shm_size_bytes", "The size of the /dev/shm that a workload sees.")
            .of(|each: &WorkloadReport| each.workload.profile.facts.shm.map(|shm| shm.size)),
        gauge("workload_shm_used_bytes", "Its used part. For another user's workload this needs capabilities.")
            .of(|each: &WorkloadReport| each.workload.profile.facts.shm.and_then(|shm| shm.used)),
        gauge("workload_disk_size_bytes", "The size of a local disk on which it has a file open for writing.")
            .by(&["mount"], |each: &WorkloadReport, out| each.workload.profile.facts.disks.iter().for_each(|disk| out.add(&[&disk.mount], disk.size))),
        gauge("workload_disk_available_bytes", "The room that is left there.")
            .by(&["mount"], |each: &WorkloadReport, out| each.workload.profile.facts.disks.iter().for_each(|disk| out.add(&[&disk.mount], disk.available))),
        gauge("workloads_overflowing", "Workloads now past workloads.max. Their stalls and memory are summed under the workload `other`.")
            .of(|report: &Report| others(report).count()),
        counter("workloads_overflowed_total", "Workloads that have been past it.")
            .of(|report: &Report| report.overflow.ever),
    ]
}
