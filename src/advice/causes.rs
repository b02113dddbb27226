//! For each cause of lost time: what shows it, what it means here, and what to change.

use super::resources::{more_cpus, more_memory};
use super::settings::{ENFORCE, NUMPY_FIX};
use super::unused::Unused;
use super::words::{Advice, who};
use super::{inside, loader, storage};
use crate::model::cause::Cause;
use crate::model::circumstances::Circumstances;
use crate::model::look::Role;
use crate::model::text::{bytes, count};

const LESS_MEMORY: &str = "For this job: use fewer loader workers, or a smaller prefetch_factor.";

pub fn advise(cause: Cause, facts: &Circumstances) -> Advice {
    let size =
        |count: Option<u64>| count.map_or("an unknown amount".into(), |count| bytes(count as f64));
    let workload = facts.workload.as_ref();
    let kind = workload.map(|workload| workload.kind);
    let waiter = facts.waiter.as_ref();
    match cause {
        Cause::Compaction => compaction(facts),
        Cause::Reclaim => Advice::new(
            format!(
                "direct reclaim, with {} free and {} available",
                size(facts.free_memory),
                size(facts.available_memory)
            ),
            "Tasks stop to free memory, because the kernel's background reclaim does not keep up.",
            &[
                LESS_MEMORY,
                &format!(
                    "For the node: give kswapd a longer lead, with vm.watermark_scale_factor = {{ min = 200 }} in [policy], then {ENFORCE}"
                ),
            ],
        ),
        Cause::Swap => Advice::new(
            format!("waits for swapped pages, with {} in swap", size(facts.swapped)),
            "Memory that is still in use was swapped out, and has to be read back.",
            &[
                LESS_MEMORY,
                &format!("For the node: put swap = \"off\" in [policy], then {ENFORCE}"),
            ],
        ),
        Cause::MemoryLimit => {
            let limit = workload
                .and_then(|workload| workload.memory_limit)
                .map(|limit| format!(" of {}", bytes(limit as f64)));
            Advice::new(
                format!(
                    "at its limit{}, with {} that cannot be dropped",
                    limit.unwrap_or_default(),
                    size(workload.and_then(|workload| workload.unreclaimable))
                ),
                "The job runs into its own memory limit, and the kernel makes it wait.",
                &[more_memory(kind), LESS_MEMORY],
            )
        }
        Cause::CpuLimit => Advice::new(
            (waiter.and_then(|waiter| waiter.quota))
                .or(workload.and_then(|workload| workload.cpu_quota))
                .map_or("throttled by a CPU quota".into(), |quota| {
                    format!("throttled by a quota of {} CPUs", (quota * 100.0).round() / 100.0)
                }),
            "The job uses up its CPU quota, and is then stopped for the rest of each period.",
            &[
                more_cpus(kind),
                "Or run fewer threads: set OMP_NUM_THREADS=1, and keep the loader workers of all ranks within the quota.",
            ],
        ),
        Cause::CpuContention => contention(facts),
        Cause::DiskIo => storage::disk(waiter),
        Cause::NetworkStorage => storage::network(waiter),
        Cause::MachinePause => Advice::new(
            "the whole machine stood still",
            "The machine itself was paused, by a hypervisor or by firmware.",
            &[
                "On a virtual machine: ask for dedicated CPUs, and no live migration or snapshots during runs.",
                "On bare metal: look for firmware interrupts with turbostat --show SMI.",
            ],
        ),
        Cause::Input => loader::advise(workload),
        Cause::Checkpoint => inside::checkpoint(facts),
        Cause::Compile => inside::compile(facts),
        Cause::Gc => inside::gc(facts),
        Cause::HostCode => inside::host_code(facts),
        Cause::Peers => inside::peers(facts),
        Cause::Stopped => match workload.and_then(|workload| workload.stopped) {
            Some(pid) => Advice::new(
                format!("pid {pid} is stopped by a signal"),
                "The job was stopped, as Ctrl-Z or a scheduler's suspend does.",
                &[&format!("Let it go on with kill -CONT {pid}, or end it to free its GPUs.")],
            ),
            None if workload.is_some_and(|workload| workload.is_frozen) => Advice::new(
                "its cgroup is frozen",
                "The job's cgroup was frozen.",
                &[
                    "Thaw it with docker unpause, scontrol resume or systemctl thaw, or end it to free its GPUs.",
                ],
            ),
            None => Advice::new(
                "it was stopped by a signal, or frozen",
                "The job was paused from outside.",
                &[
                    "If that was not meant, look for a Ctrl-Z, a scheduler's suspend or a docker pause at that time.",
                ],
            ),
        },
        Cause::Unused => Unused::default().advice(),
        Cause::NoWorkload => {
            Advice::new("no process was computing", "No job had the GPU.", &["Give it work."])
        }
        Cause::Unexplained => Advice::new(
            "no stall of its own accounts for it",
            "Nothing that steadyd measures accounts for this time.",
            &[
                "See what the process does meanwhile: py-spy dump --pid PID",
                "Then look at the network, which steadyd does not examine.",
            ],
        ),
    }
}

fn contention(facts: &Circumstances) -> Advice {
    let (workload, waiter) = (facts.workload.as_ref(), facts.waiter.as_ref());
    let are_workers = waiter.is_none_or(|waiter| waiter.role == Role::Loader);
    if let Some(pinned) = workload.filter(|_| are_workers).and_then(loader::pinned) {
        return pinned;
    }
    let queue = format!("{} for a CPU", who(waiter, "queue"));
    let evidence =
        match workload.and_then(|run| Some((run.allowed_cpus?, run.loaders.census.active))) {
            Some((cpus, workers @ 1..)) => format!(
                "{queue}; {} on {}",
                count(workers as usize, "loader worker"),
                count(cpus as usize, "CPU")
            ),
            Some((cpus, 0)) => format!("{queue}, of which the job may use {cpus}"),
            None => queue,
        };
    Advice::new(
        evidence,
        "More threads want to run than there are CPUs for them.",
        &[
            "For this job: set OMP_NUM_THREADS=1, and keep the loader workers of all ranks within its CPUs.",
            more_cpus(workload.map(|workload| workload.kind)),
            "See who else runs there: top -H",
        ],
    )
}

fn compaction(facts: &Circumstances) -> Advice {
    let for_node = format!("For the node: {ENFORCE}");
    let evidence = format!("{} to compact memory", who(facts.waiter.as_ref(), "stop"));
    let is_own = facts.waiter.as_ref().is_some_and(|waiter| waiter.role != Role::Loader);
    match facts.defrag.as_deref() {
        Some(mode) if facts.only_advised_regions_stall => Advice::new(
            evidence,
            format!(
                "thp.defrag is {mode}, and NumPy asks for huge pages, so {} to compact memory.",
                if is_own { "the trainer stops" } else { "loaders stop" }
            ),
            &[NUMPY_FIX, &for_node],
        ),
        Some("always") => Advice::new(
            evidence,
            "thp.defrag is always, so any page fault can stop to compact memory.",
            &["Now: echo defer | sudo tee /sys/kernel/mm/transparent_hugepage/defrag", &for_node],
        ),
        _ => Advice::new(
            evidence,
            "With the present settings page faults do not compact memory, so a driver or an explicit request wants large blocks.",
            &[&format!(
                "For the node: keep more of them ready, with vm.compaction_proactiveness = {{ min = 40 }} in [policy], then {ENFORCE}"
            )],
        ),
    }
}
