//! For each cause of lost time: what shows it, what it means here, and what to change.

use super::loader;
use crate::diagnose::rules::settings::{ENFORCE, NUMPY_FIX, only_madvised_regions_stall};
use crate::model::cause::Cause;
use crate::model::snapshot::Snapshot;
use crate::model::text::bytes;
use crate::model::training::RankReport;
use crate::model::workload::{Workload, WorkloadKind};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Advice {
    /// A clause, short enough to follow a bar.
    pub evidence: String,
    /// A sentence.
    pub summary: String,
    /// One step a line.
    pub fix: String,
}

pub fn advice(evidence: impl ToString, summary: impl ToString, steps: &[&str]) -> Advice {
    Advice { evidence: evidence.to_string(), summary: summary.to_string(), fix: steps.join("\n") }
}

pub fn more_cpus(workload: Option<&Workload>) -> &'static str {
    match workload.map(|workload| workload.kind) {
        Some(WorkloadKind::Slurm) => "Ask for more CPUs with --cpus-per-task.",
        Some(WorkloadKind::Kubernetes) => {
            "Raise the pod's resources.requests.cpu, and raise or remove resources.limits.cpu."
        }
        Some(WorkloadKind::Container) => "Raise or drop the container's --cpus and --cpuset-cpus.",
        Some(WorkloadKind::Unit) => {
            "Raise or drop the unit's CPUQuota= and AllowedCPUs=, and any taskset."
        }
        _ => "Raise the cgroup's cpu.max and cpuset.cpus, and drop any taskset.",
    }
}

fn more_memory(workload: Option<&Workload>) -> &'static str {
    match workload.map(|workload| workload.kind) {
        Some(WorkloadKind::Slurm) => "Ask for more memory with --mem.",
        Some(WorkloadKind::Kubernetes) => "Raise the pod's resources.limits.memory.",
        Some(WorkloadKind::Container) => "Raise the container's --memory.",
        Some(WorkloadKind::Unit) => "Raise the unit's MemoryHigh= and MemoryMax=.",
        _ => "Raise the cgroup's memory.high and memory.max.",
    }
}

const LESS_MEMORY: &str = "For this job: use fewer loader workers, or a smaller prefetch_factor.";

/// `ranks` may hold those of other workloads too.
pub fn advise(
    cause: Cause,
    snapshot: &Snapshot,
    workload: Option<&Workload>,
    ranks: &[RankReport],
) -> Advice {
    let size =
        |count: Option<u64>| count.map_or("an unknown amount".into(), |count| bytes(count as f64));
    let profile = workload.map(|workload| &workload.profile);
    let memory = snapshot.tick.host.memory.clone().unwrap_or_default();
    match cause {
        Cause::Compaction => compaction(snapshot),
        Cause::Reclaim => advice(
            format!(
                "direct reclaim, with {} free and {} available",
                size(memory.free),
                size(memory.available)
            ),
            "Tasks stop to free memory, because the kernel's background reclaim does not keep up.",
            &[
                LESS_MEMORY,
                &format!(
                    "For the node: give kswapd a longer lead, with vm.watermark_scale_factor = {{ min = 200 }} in [policy], then {ENFORCE}"
                ),
            ],
        ),
        Cause::Swap => advice(
            format!(
                "waits for swapped pages, with {} in swap",
                size(workload.and_then(|w| w.usage.swap).or(memory.swap_used))
            ),
            "Memory that is still in use was swapped out, and has to be read back.",
            &[
                LESS_MEMORY,
                &format!("For the node: put swap = \"off\" in [policy], then {ENFORCE}"),
            ],
        ),
        Cause::MemoryLimit => {
            let fixed = workload
                .and_then(|w| Some(w.usage.anonymous?.saturating_add(w.usage.shared.unwrap_or(0))));
            let limit = profile
                .and_then(|profile| profile.memory_limit)
                .map(|limit| format!(" of {}", bytes(limit as f64)));
            advice(
                format!(
                    "at its limit{}, with {} that cannot be dropped",
                    limit.unwrap_or_default(),
                    size(fixed)
                ),
                "The job runs into its own memory limit, and the kernel makes it wait.",
                &[more_memory(workload), LESS_MEMORY],
            )
        }
        Cause::CpuLimit => advice(
            profile
                .and_then(|profile| profile.cpu_quota)
                .map_or("throttled by a CPU quota".into(), |quota| {
                    format!("throttled by a quota of {} CPUs", (quota * 100.0).round() / 100.0)
                }),
            "The job uses up its CPU quota, and is then stopped for the rest of each period.",
            &[
                more_cpus(workload),
                "Or run fewer threads: set OMP_NUM_THREADS=1, and keep the loader workers of all ranks within the quota.",
            ],
        ),
        Cause::CpuContention => advice(
            match profile.and_then(|profile| Some((profile.allowed_cpus?, profile.loader.active))) {
                Some((cpus, workers @ 1..)) => {
                    format!("tasks queue for a CPU; {workers} loader workers share {cpus}")
                }
                Some((cpus, 0)) => format!("tasks queue for a CPU, of which it may use {cpus}"),
                None => "tasks queue for a CPU".into(),
            },
            "More threads want to run than there are CPUs for them.",
            &[
                "For this job: set OMP_NUM_THREADS=1, and keep the loader workers of all ranks within its CPUs.",
                more_cpus(workload),
                "See who else runs there: top -H",
            ],
        ),
        Cause::DiskIo => advice(
            "tasks wait for disk reads or writes",
            "The job waits for storage.",
            &[
                "If it is reading: copy the dataset to local NVMe, pack small files into shards, or raise num_workers.",
                "If it is saving checkpoints: save less often, or in the background.",
                "See which disk: iostat -x 1",
            ],
        ),
        Cause::MachinePause => advice(
            "the whole machine stood still",
            "The machine itself was paused, by a hypervisor or by firmware.",
            &[
                "On a virtual machine: ask for dedicated CPUs, and no live migration or snapshots during runs.",
                "On bare metal: look for firmware interrupts with turbostat --show SMI.",
            ],
        ),
        Cause::Input => loader::advise(workload, ranks),
        Cause::Stopped => match workload.and_then(|workload| workload.stopped) {
            Some(pid) => advice(
                format!("pid {pid} is stopped by a signal"),
                "The job was stopped, as Ctrl-Z or a scheduler's suspend does.",
                &[&format!("Let it go on with kill -CONT {pid}, or end it to free its GPUs.")],
            ),
            None => advice(
                "its cgroup is frozen",
                "The job's cgroup was frozen.",
                &[
                    "Thaw it with docker unpause, scontrol resume or systemctl thaw, or end it to free its GPUs.",
                ],
            ),
        },
        Cause::NoWorkload => {
            advice("no process was computing", "No job had the GPU.", &["Give it work."])
        }
        Cause::Unexplained => advice(
            "no measured stall accounts for it",
            "Nothing that steadyd measures accounts for this time.",
            &[
                "See what the process does meanwhile: py-spy dump --pid PID",
                "Then look at the network and at network storage, which steadyd does not examine.",
            ],
        ),
    }
}

fn compaction(snapshot: &Snapshot) -> Advice {
    let defrag = snapshot
        .tick
        .host
        .thp
        .as_ref()
        .ok()
        .and_then(|thp| thp.defrag.as_deref().filter(|_| thp.enabled != "never"));
    let for_node = format!("For the node: {ENFORCE}");
    let evidence = "tasks stop to compact memory";
    match defrag {
        Some(mode) if only_madvised_regions_stall(snapshot) => advice(
            evidence,
            format!(
                "thp.defrag is {mode}, and NumPy asks for huge pages, so loaders stop to compact memory."
            ),
            &[NUMPY_FIX, &for_node],
        ),
        Some("always") => advice(
            evidence,
            "thp.defrag is always, so any page fault can stop to compact memory.",
            &["Now: echo defer | sudo tee /sys/kernel/mm/transparent_hugepage/defrag", &for_node],
        ),
        _ => advice(
            evidence,
            "With the present settings page faults do not compact memory, so a driver or an explicit request wants large blocks.",
            &[&format!(
                "For the node: keep more of them ready, with vm.compaction_proactiveness = {{ min = 40 }} in [policy], then {ENFORCE}"
            )],
        ),
    }
}
