"""The benchmark's table. The first situation of each kind is the one that CI runs."""

from dataclasses import replace

from lab import Bystander, Run, Step
from lab.storage import DISK, FUSE, NFS, SAMPLES_MB

from .conditions import (
    CTRL_Z,
    FRAGMENTED,
    NFS_SERVER_DIES,
    SWAPPED_OUT,
    memory_high,
    quota,
    roomy_quota,
    weight,
)
from .nodes import FOUR_CPUS, LOCAL, MOUNTS, NO_PSI, OLD, SMALL
from .situation import POD, ROOT, SHELL, SLURM, SLURM_V1
from .situation import Situation as S

NVME = "/data"
TRAINER, SIDECAR = "a1" * 32, "b2" * 32
NEIGHBOUR = "/system.slice/backup.service"


def files(access: str, mount: str, count: int = 20, name: str = "samples") -> list[Step]:
    """Each access takes 20 ms."""
    cause = "network_storage" if mount in (NFS, FUSE) else "disk_io"
    return [Step(access, count, cause, SAMPLES_MB, f"{mount}/{name}")]


def compute(milliseconds: int) -> list[Step]:
    return [Step("compute", milliseconds)]


def sleep(milliseconds: int) -> list[Step]:
    return [Step("sleep", milliseconds)]


def reads(access: str, mount: str) -> Run:
    """Its two workers bring a batch every 0.2 s, and its GPU needs 0.1 s for one."""
    return Run(load=files(access, mount) + compute(4))


ALLOCATE = [Step("churn", 3, "memory_limit", 32)]
HUGE_PAGES = [Step("shuffle", 8, "compaction", 240)]
SWAPPED = [Step("revisit", 20, "swap", 64)]

HEALTHY = Run(load=compute(10))
# These idle 40% of the time for reasons of their own, which no bystander may be blamed for.
NAPS = Run(host=sleep(65))
THINKS = Run(host=compute(65))
NOTEBOOK = Run(gpu_seconds=0, gib=30, launcher=False, script="ipykernel_launcher.py")
# A batch takes 0.05 s, and five times that with a fifth of a CPU.
DECODES = Run(load=compute(50), workers=1)
SLOW_LOADER = Run(load=compute(200), workers=1)
COMPACTS = Run(load=HUGE_PAGES, workers=1, gpu_seconds=0.02)
HOG = Bystander(compute(100))
RIVAL = Bystander(compute(100), NEIGHBOUR)
DISK_READER = Bystander(files("direct", DISK))
NO_WCHAN = "another user's wait channel is private"

# fmt: off
_TABLE = [
    S("healthy", "healthy", LOCAL, "", [HEALTHY]),
    S("healthy-spinning-host", "healthy", LOCAL, "", [Run(spins=True, launcher=False)]),
    S("healthy-four-ranks", "healthy", FOUR_CPUS, "",
      [Run(ranks=4, load=compute(5), gpu_seconds=0.5)], workload=SLURM),
    S("prefetch-hides-disk", "healthy", LOCAL, "", [Run(load=files("buffered", DISK, 6))],
      decoy="disk_io"),
    S("prefetch-hides-nfs", "healthy", MOUNTS, "", [Run(load=files("buffered", NFS, 6))],
      decoy="network_storage"),
    S("prefetch-hides-quota", "healthy", LOCAL, "",
      [Run(load=compute(60), workers=1, gpu_seconds=0.5)], [quota(0.2)], decoy="delay"),

    S("bystander-disk", "bystander", LOCAL, "", [NAPS, DISK_READER], decoy="disk_io"),
    S("bystander-cpu", "bystander", LOCAL, "", [NOTEBOOK, HOG, HOG], decoy="delay"),
    S("bystander-sidecar-quota", "bystander", LOCAL, "",
      [replace(NAPS, cgroup=TRAINER), replace(HOG, cgroup=SIDECAR)],
      [roomy_quota(TRAINER), quota(0.1, SIDECAR)], decoy="delay", workload=POD),
    S("bystander-memory-limit", "bystander", LOCAL, "",
      [replace(NAPS, cgroup=TRAINER), Bystander(ALLOCATE, SIDECAR)], [memory_high(SIDECAR)],
      decoy="memory_limit", workload=POD),
    S("bystander-nfs", "bystander", MOUNTS, "", [THINKS, Bystander(files("buffered", NFS))],
      decoy="network_storage"),
    S("bystander-compaction", "bystander", SMALL, "", [NAPS, Bystander(HUGE_PAGES + sleep(50))],
      [FRAGMENTED], decoy="compaction"),
    S("bystander-child", "bystander", LOCAL, "", [replace(NAPS, child=files("direct", DISK))],
      decoy="disk_io"),
    S("bystander-thread", "bystander", MOUNTS, "", [replace(THINKS, thread=files("direct", NFS))],
      decoy="network_storage"),
    S("bystander-saver", "bystander", LOCAL, "",
      [Run(host=[Step("lock", 65)], thread=files("fsync", DISK, name="checkpoint"))],
      decoy="disk_io"),
    S("bystander-hidden-loader", "bystander", LOCAL, "",
      [replace(NAPS, load=files("direct", DISK, 10))], decoy="disk_io"),
    S("bystander-root-cgroup", "bystander", LOCAL, "",
      [NAPS, replace(DISK_READER, cgroup=NEIGHBOUR)], decoy="disk_io", workload=ROOT),
    S("bystander-late-daemon", "bystander", LOCAL, "", [NAPS, DISK_READER], decoy="disk_io",
      lead=4, late_daemon=True),
    S("bystander-beside-slow-loader", "bystander", LOCAL, "input",
      [replace(SLOW_LOADER, child=files("direct", DISK))], decoy="disk_io"),

    S("quota-after-warm-up", "cpu", LOCAL, "cpu_limit", [replace(DECODES, warm_up=8)],
      [quota(0.2)], lead=8),
    S("quota-from-the-start", "cpu", LOCAL, "cpu_limit", [DECODES], [quota(0.2)]),
    S("quota-on-the-pod", "cpu", LOCAL, "cpu_limit", [replace(DECODES, cgroup=TRAINER)],
      [quota(0.2)], workload=POD),
    S("quota-spinning-host", "cpu", LOCAL, "cpu_limit",
      [Run(host=compute(5), gpu_seconds=0.02, spins=True, launcher=False)], [quota(0.3)]),
    S("quota-four-cpus", "cpu", FOUR_CPUS, "cpu_limit", [replace(DECODES, workers=2)],
      [quota(0.2)]),
    S("noisy-neighbour", "cpu", LOCAL, "cpu_contention", [DECODES, RIVAL],
      [weight(400, NEIGHBOUR)]),
    S("workers-pinned-to-one-cpu", "cpu", FOUR_CPUS, "cpu_contention",
      [Run(load=compute(100), workers=4, pinned_workers=True, gpu_seconds=0.04)]),

    S("slow-loader", "input", LOCAL, "input", [SLOW_LOADER]),
    S("slow-loader-pin-memory", "input", LOCAL, "input",
      [replace(SLOW_LOADER, loader="pin_memory")]),
    S("loader-waits-for-a-service", "input", LOCAL, "input", [Run(load=sleep(400))]),

    S("disk-forkserver", "disk", LOCAL, "disk_io",
      [replace(reads("buffered", DISK), loader="forkserver")]),
    S("disk-direct", "disk", LOCAL, "disk_io", [reads("direct", DISK)]),
    S("disk-buffered", "disk", LOCAL, "disk_io", [reads("buffered", DISK)]),
    S("disk-mmap", "disk", LOCAL, "disk_io", [reads("mmap", DISK)]),
    S("disk-nvme", "disk", FOUR_CPUS, "disk_io", [Run(load=files("direct", NVME, 10))]),
    S("disk-no-workers", "disk", LOCAL, "disk_io",
      [Run(host=files("buffered", DISK, 5), launcher=False)], workload=SHELL),
    S("disk-unnamed-workers", "disk", LOCAL, "disk_io",
      [replace(reads("direct", DISK), loader="unnamed")]),
    S("disk-loader-threads", "disk", LOCAL, "disk_io",
      [replace(reads("direct", DISK), loader="threads")]),
    S("disk-pin-memory", "disk", LOCAL, "disk_io",
      [replace(reads("open", DISK), loader="pin_memory")]),
    S("disk-late-daemon", "disk", LOCAL, "disk_io", [reads("direct", DISK)],
      lead=4, late_daemon=True),
    S("disk-root-cgroup", "disk", LOCAL, "disk_io", [reads("direct", DISK)], workload=ROOT),
    S("disk-checkpoints", "disk", LOCAL, "disk_io",
      [replace(HEALTHY, host=files("fsync", DISK, 60, "checkpoint"), every=30)], seconds=30),
    S("disk-beside-idle-nfs", "disk", MOUNTS, "disk_io", [reads("buffered", DISK)]),
    S("disk-mmap-beside-busy-nfs", "disk", MOUNTS, "disk_io",
      [reads("mmap", DISK), Bystander(files("buffered", NFS))], decoy="network_storage"),

    S("nfs-buffered", "nfs", MOUNTS, "network_storage", [reads("buffered", NFS)], mount=NFS),
    S("nfs-direct", "nfs", MOUNTS, "network_storage", [reads("direct", NFS)], mount=NFS),
    S("nfs-stat", "nfs", MOUNTS, "network_storage", [reads("stat", NFS)], mount=NFS),
    S("nfs-mmap", "nfs", MOUNTS, "network_storage", [reads("mmap", NFS)], mount=NFS),
    S("nfs-small-files", "nfs", MOUNTS, "network_storage", [reads("open", NFS)], mount=NFS),
    S("nfs-checkpoints", "nfs", MOUNTS, "network_storage",
      [replace(HEALTHY, host=files("fsync", NFS, 60, "checkpoint"), every=30)],
      mount=NFS, seconds=30),
    S("fuse-direct", "fuse", MOUNTS, "network_storage", [reads("direct", FUSE)], mount=FUSE),
    S("fuse-buffered", "fuse", MOUNTS, "network_storage", [reads("buffered", FUSE)], mount=FUSE),
    S("fuse-stat", "fuse", MOUNTS, "network_storage", [reads("stat", FUSE)], mount=FUSE),
    S("dead-mount", "dead mount", MOUNTS, "network_storage",
      [Run(load=files("buffered", NFS, 4))], [NFS_SERVER_DIES], mount=NFS, lead=7),

    S("memory-limit", "memory", LOCAL, "memory_limit", [Run(load=ALLOCATE, workers=1)],
      [memory_high()]),
    S("swap", "memory", LOCAL, "swap", [Run(load=SWAPPED)], [SWAPPED_OUT], user="root"),
    # Clearing and splitting a huge page takes the loader about as long as compacting for it.
    S("compaction", "compaction", SMALL, "compaction+input", [COMPACTS], [FRAGMENTED]),
    S("compaction-no-ebpf", "compaction", SMALL, "compaction+input", [COMPACTS], [FRAGMENTED],
      daemon="unprivileged", user="nobody"),

    S("disk-and-quota", "two causes", LOCAL, "disk_io+cpu_limit",
      [Run(load=files("direct", DISK, 10) + compute(60), workers=1)], [quota(0.15)]),
    S("disk-and-nfs", "two causes", MOUNTS, "disk_io+network_storage",
      [Run(load=files("buffered", DISK, 7) + files("buffered", NFS, 16))], mount=NFS),
    S("nfs-and-decoding", "two causes", MOUNTS, "network_storage+input",
      [Run(load=files("buffered", NFS, 10) + compute(100), workers=1)], mount=NFS),

    S("one-rank-of-four", "straggler", FOUR_CPUS, "disk_io",
      [Run(ranks=4, host_of={2: files("direct", NVME, 25)}, gpu_seconds=0.5)],
      culprit=2, workload=SLURM),
    S("one-rank-of-eight", "straggler", LOCAL, "disk_io",
      [Run(ranks=8, host_of={0: files("direct", DISK, 15)}, gpu_seconds=0.7)],
      culprit=0, workload=SLURM),
    S("one-rank-short-steps", "straggler", MOUNTS, "network_storage",
      [Run(ranks=4, load=compute(2), load_of={3: files("buffered", NFS)})],
      culprit=3, mount=NFS, workload=SLURM),
    S("one-rank-spinning-hosts", "straggler", FOUR_CPUS, "disk_io",
      [Run(ranks=2, host_of={1: files("direct", NVME, 25)}, gpu_seconds=0.5, spins=True)],
      culprit=1, workload=SLURM),

    S("one-run-stopped", "two runs", LOCAL, "stopped",
      [HEALTHY, replace(NAPS, gpu=1, script="finetune.py")], [CTRL_Z], workload=SHELL, lead=3),
    S("one-run-with-a-slow-loader", "two runs", LOCAL, "input",
      [SLOW_LOADER, replace(NAPS, gpu=1, script="finetune.py")], workload=SHELL),
    S("notebook-shares-the-gpu", "two runs", LOCAL, "disk_io",
      [reads("direct", DISK), replace(NOTEBOOK, cgroup="/system.slice/jupyter.service")]),

    S("spin-from-the-start", "spin", LOCAL, "", [Run(ranks=2, absent=2)], workload=SLURM),

    S("no-psi-disk", "no psi", NO_PSI, "disk_io", [reads("buffered", DISK)]),
    S("no-psi-nfs", "no psi", NO_PSI, "network_storage", [reads("buffered", NFS)], mount=NFS),
    S("no-psi-quota", "no psi", NO_PSI, "cpu_limit", [DECODES], [quota(0.2)]),
    S("no-psi-neighbour", "no psi", NO_PSI, "cpu_contention", [DECODES, RIVAL],
      [weight(400, NEIGHBOUR)]),
    S("v1-quota", "cgroup v1", OLD, "cpu_limit", [DECODES], [quota(0.2)], workload=SLURM_V1),
    S("v1-disk", "cgroup v1", OLD, "disk_io", [reads("direct", DISK)], workload=SLURM_V1),
    S("v1-nfs", "cgroup v1", OLD, "network_storage", [reads("direct", NFS)], mount=NFS,
      workload=SLURM_V1),
    S("v1-fuse", "cgroup v1", OLD, "network_storage", [reads("buffered", FUSE)], mount=FUSE,
      workload=SLURM_V1),
    S("v1-bystander", "cgroup v1", OLD, "", [NAPS, DISK_READER], decoy="disk_io",
      workload=SLURM_V1),

    S("nobody-quota", "no capabilities", LOCAL, "cpu_limit", [DECODES], [quota(0.2)],
      daemon="unprivileged"),
    S("nobody-disk", "no capabilities", LOCAL, "disk_io", [reads("direct", DISK)],
      daemon="unprivileged"),
    S("nobody-bystander", "no capabilities", LOCAL, "", [NAPS, DISK_READER], decoy="disk_io",
      daemon="unprivileged"),
    S("nobody-own-job", "no capabilities", MOUNTS, "network_storage", [reads("direct", FUSE)],
      mount=FUSE, daemon="unprivileged", user="nobody"),
    S("nobody-fuse", "no capabilities", MOUNTS, "network_storage", [reads("direct", FUSE)],
      daemon="unprivileged", unseen=NO_WCHAN),
    S("nobody-nfs", "no capabilities", MOUNTS, "network_storage", [reads("buffered", NFS)],
      daemon="unprivileged"),
]
# fmt: on

SITUATIONS = {situation.name: situation for situation in _TABLE}
