"""What a cause may use and change in the guest, with the undoing of it."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from shlex import join, quote

from .guest import Guest
from .victim import Victim, Work

CGROUP_ROOT = "/sys/fs/cgroup"
# The last has the CPU controller.
HIERARCHIES = {"v2": [""], "v1": ["/cpu"], "hybrid": ["/unified", "/cpu"]}


@dataclass
class Stage:
    guest: Guest
    cgroup: str
    processes: int
    seconds: float
    keep_settings: bool
    undo: ExitStack = field(default_factory=ExitStack)

    @property
    def busy_cpus(self) -> int:
        return min(self.processes, self.guest.cpus)

    def directories(self, cgroup: str) -> list[str]:
        """Where a group is in each hierarchy. The first has its pressure files, if any has."""
        name = cgroup.removeprefix(CGROUP_ROOT)
        return [f"{CGROUP_ROOT}{mount}{name}" for mount in HIERARCHIES[self.guest.cgroup]]

    def make_cgroup(self, path: str) -> None:
        """Make a group with every controller. It is removed at the end; its parents stay."""
        directories = join(self.directories(path))
        self.guest.run(f"mkdir -p {directories}")
        for directory in self.directories(path):
            self.undo.callback(self.guest.wait_until, f"rmdir {quote(directory)}")
        if self.guest.cgroup != "v2":
            return
        parent = CGROUP_ROOT
        for name in path.removeprefix(f"{CGROUP_ROOT}/").split("/"):
            self.guest.write(f"{parent}/cgroup.subtree_control", "+cpu +cpuset +io +memory +pids")
            parent += f"/{name}"
        # Or every shortage of memory would bring swapping with it.
        self.guest.write(f"{path}/memory.swap.max", "0")

    def limit(self, file: str, value: object) -> None:
        self.guest.write(f"{self.cgroup}/{file}", str(value))

    def limit_cpu(self, cores: float) -> None:
        if self.guest.cgroup == "v2":
            self.limit("cpu.max", f"{round(cores * 100_000)} 100000")
        else:
            quota = f"{self.directories(self.cgroup)[-1]}/cpu.cfs_quota_us"
            self.guest.write(quota, str(round(cores * 100_000)))

    def spawn(self, name: str, workers: Sequence[Work], weight: int = 100) -> Victim:
        """Start another job, in a top-level cgroup of its own."""
        cgroup = f"{CGROUP_ROOT}/{name}"
        self.make_cgroup(cgroup)
        directories = self.directories(cgroup)
        if self.guest.cgroup == "v2":
            self.guest.write(f"{cgroup}/cpu.weight", str(weight))
        else:
            self.guest.write(f"{directories[-1]}/cpu.shares", str(weight * 1024 // 100))
        job = Victim(self.guest, workers, directories)
        self.undo.callback(job.stop)
        return job

    def free_mb(self) -> int:
        """Drop the page cache, then say how much memory is free."""
        self.guest.write("/proc/sys/vm/drop_caches", "3")
        return int(self.guest.run("awk '/^MemFree/ { print $2 }' /proc/meminfo").stdout) // 1024

    def need_disk(self, option: str, mb: int) -> None:
        if getattr(self.guest, option) < mb:
            raise self.guest.failure(f"this recipe needs Guest({option}={mb}) or more")
        if self.guest.icount is not None:
            raise self.guest.failure("under icount, time jumps ahead whenever a disk is awaited")
