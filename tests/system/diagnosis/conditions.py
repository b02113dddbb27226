"""What is done to a guest, beside starting jobs in it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from lab import Training, storage
from lab.causes import Compaction, MemoryLimit, Swap
from lab.stage import CGROUP_ROOT, Stage

# The last has the CPU controller, as `Stage` expects.
V1_HIERARCHIES = ("systemd", "memory", "blkio", "freezer", "pids", "cpu")


@dataclass
class Setting(Stage):
    """A situation's guest and jobs. Its `cgroup` is the workload's."""

    training: Training = field(kw_only=True)

    def directories(self, cgroup: str) -> list[str]:
        if self.guest.cgroup == "v2":
            return [cgroup]
        name = cgroup.removeprefix(CGROUP_ROOT)
        return [f"{CGROUP_ROOT}/{hierarchy}{name}" for hierarchy in V1_HIERARCHIES]

    def at(self, cgroup: str) -> "Setting":
        """The same, for a cgroup as a job names it."""
        path = CGROUP_ROOT + cgroup if cgroup.startswith("/") else f"{self.cgroup}/{cgroup}"
        return replace(self, cgroup=path.rstrip("/"))


@dataclass(frozen=True)
class Condition:
    apply: Callable[[Setting], object]
    # Before the jobs start, once they are set up, or as the window opens.
    when: Literal["first", "ready", "opening"] = "ready"
    # The cgroup whose tasks wait for a CPU because of a quota.
    throttles: str | None = None
    # The guest is of no use afterwards.
    is_lasting: bool = False


def quota(cpus: float, cgroup: str = "") -> Condition:
    return Condition(lambda setting: setting.at(cgroup).limit_cpu(cpus), throttles=cgroup)


def roomy_quota(cgroup: str) -> Condition:
    """One that is never reached."""
    return Condition(lambda setting: setting.at(cgroup).limit_cpu(16))


def weight(value: int, cgroup: str) -> Condition:
    return Condition(lambda setting: setting.at(cgroup).limit("cpu.weight", value))


def memory_high(cgroup: str = "") -> Condition:
    return Condition(lambda setting: MemoryLimit(setting.at(cgroup)).arm())


def _stop_first_rank(setting: Setting) -> None:
    pid = setting.training.record().accounts[0].pid
    launcher = f"$(cut -d' ' -f4 /proc/{pid}/stat)"
    setting.guest.run(f"kill -STOP {launcher} {pid} $(cat /proc/{pid}/task/{pid}/children)")


SWAPPED_OUT = Condition(lambda setting: Swap(setting).arm())
FRAGMENTED = Condition(lambda setting: Compaction(setting).prepare(), "first")
CTRL_Z = Condition(_stop_first_rank, "opening")
NFS_SERVER_DIES = Condition(
    lambda setting: storage.stop_nfs_server(setting.guest), "opening", is_lasting=True
)
