//! What a workload has been given: its CPUs, their place, and its `/dev/shm`.

use super::memory;
use super::view::View;
use crate::advice::resources::{DOCKER_SHM_FIX, PRIVATE_SHM_FIX, more_cpus, more_shm};
use crate::model::cpus::CpuSet;
use crate::model::finding::Severity::Warning;
use crate::model::finding::{Finding, Kind};
use crate::model::run::Run;
use crate::model::snapshot::Snapshot;
use crate::model::text::{count, sentence};
use crate::model::workload::{Workload, WorkloadKind};

pub fn find(view: &View<'_>, out: &mut Vec<Finding>) {
    out.extend(view.snapshot.runs.iter().filter_map(|run| too_few_cpus(view, run)));
    for workload in view.snapshot.live_workloads() {
        out.extend(
            [far_from_gpu(view.snapshot, workload), shm(view.snapshot, workload)]
                .into_iter()
                .flatten(),
        );
    }
}

fn shm(snapshot: &Snapshot, workload: &Workload) -> Option<Finding> {
    let (own, host) = (workload.profile.facts.shm?, &snapshot.tick.host);
    let contained = matches!(workload.kind, WorkloadKind::Kubernetes | WorkloadKind::Container);
    // The node's own has a finding of its own.
    if !contained && host.shm.as_ref().is_ok_and(|node| node.size == own.size) {
        return None;
    }
    let total = host.memory.as_ref().ok().and_then(|memory| memory.total);
    let owner = sentence(&format!("{}'s", workload.title()));
    let finding = memory::shm(workload.into(), &owner, own.size, own.used, total)?;
    // Remounting the node's does nothing for a job that has another.
    Some(match !contained && host.shm.is_ok() {
        true => finding.fix(PRIVATE_SHM_FIX).fix(DOCKER_SHM_FIX),
        false => finding.fix(more_shm(workload.kind)),
    })
}

fn too_few_cpus(view: &View<'_>, run: &Run) -> Option<Finding> {
    let workload = &run.workload;
    let (ranks, cpus) = (workload.profile.members.len(), workload.profile.cpus()?);
    let totals = view.last_five_minutes.of_run(run);
    let idles = totals.idle.total() > totals.observed() * 0.15;
    // Each rank keeps one CPU busy launching kernels, and its loader needs more.
    let needed = ranks as f64 * if idles { 2.0 } else { 1.0 };
    (view.snapshot.gpus_of(workload).len() >= 2 && ranks >= 2 && cpus < needed).then(|| {
        let cpus = if cpus.fract() == 0.0 {
            count(cpus as usize, "CPU")
        } else {
            format!("{cpus:.1} CPUs")
        };
        Finding::new(
            Kind::TooFewCpus,
            Warning,
            workload,
            format!("The {ranks} ranks of {} share {cpus}", run.title()),
        )
        .evidence("Each rank needs a CPU to launch kernels, and more for its loader workers.")
        .fix(more_cpus(Some(workload.kind)))
    })
}

fn far_from_gpu(snapshot: &Snapshot, workload: &Workload) -> Option<Finding> {
    let near = |gpu: &crate::model::gpu::Gpu| {
        snapshot.gpus.bus.as_ref()?.iter().find(|device| Some(device.pci) == gpu.identity.pci)
    };
    let far = workload.profile.members.iter().filter_map(|member| {
        let mut used = snapshot
            .gpus
            .devices
            .iter()
            .filter(|gpu| gpu.compute_processes().any(|process| process.pid == member.pid));
        // A process on several GPUs cannot be near them all.
        let gpu = used.next().filter(|_| used.next().is_none())?;
        let (device, allowed) = (near(gpu)?, member.cpus.as_ref()?);
        let list = device.local_cpus.as_deref()?;
        (!CpuSet::parse(list)?.overlaps(allowed)).then_some((
            member.pid,
            gpu.index,
            device.numa_node?,
            list,
        ))
    });
    let far: Vec<_> = far.collect();
    let (pid, gpu, node, local) = far.first()?;
    let fix = match workload.kind {
        WorkloadKind::Slurm => {
            "Submit with --gres-flags=enforce-binding, so that the job's CPUs are next to its GPUs."
                .into()
        }
        WorkloadKind::Kubernetes => {
            "Set the kubelet's topologyManagerPolicy to restricted or single-numa-node.".into()
        }
        _ => format!(
            "Start that rank under numactl --cpunodebind={node} --membind={node}, and each other rank on its own GPU's node."
        ),
    };
    Some(
        Finding::new(Kind::NumaFar, Warning, workload, sentence(&format!("{} runs {} far from its GPU", workload.title(), count(far.len(), "rank"))))
            .evidence(format!("GPU {gpu} is on NUMA node {node}, with CPUs {local}, and pid {pid} may use none of those. Every batch crosses between sockets."))
            .fix(fix),
    )
}
