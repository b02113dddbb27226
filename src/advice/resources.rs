//! How to give a job more of something, in the words of whatever started it.

use crate::model::workload::WorkloadKind;

pub const DOCKER_SHM_FIX: &str =
    "Docker: start the container with --shm-size=8g, or with --ipc=host.";
pub const KUBERNETES_SHM_FIX: &str =
    "Kubernetes: mount a volume `emptyDir: {medium: Memory, sizeLimit: 8Gi}` at /dev/shm.";
pub const HOST_SHM_FIX: &str =
    "Run sudo mount -o remount,size=50% /dev/shm, and give its line in /etc/fstab the same size.";
pub const PRIVATE_SHM_FIX: &str =
    "It has a /dev/shm of its own: raise the size in the container or sandbox that starts it.";

pub fn more_cpus(kind: Option<WorkloadKind>) -> &'static str {
    match kind {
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

pub fn more_memory(kind: Option<WorkloadKind>) -> &'static str {
    match kind {
        Some(WorkloadKind::Slurm) => "Ask for more memory with --mem.",
        Some(WorkloadKind::Kubernetes) => "Raise the pod's resources.limits.memory.",
        Some(WorkloadKind::Container) => "Raise the container's --memory.",
        Some(WorkloadKind::Unit) => "Raise the unit's MemoryHigh= and MemoryMax=.",
        _ => "Raise the cgroup's memory.high and memory.max.",
    }
}

pub fn more_shm(kind: WorkloadKind) -> &'static str {
    match kind {
        WorkloadKind::Kubernetes => KUBERNETES_SHM_FIX,
        WorkloadKind::Container => DOCKER_SHM_FIX,
        _ => HOST_SHM_FIX,
    }
}
