"""One row of the benchmark."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from lab import Bystander, Run

from .conditions import Condition
from .nodes import Node

# Where a workload's cgroup is. Each situation fills in a number of its own.
DOCKER = "/system.slice/docker-{0:064x}.scope"
POD = "/kubepods/burstable/pod{0:08x}-0000-4000-8000-000000000000"
SHELL = "/user.slice/user-1000.slice/session-{0}.scope"
SLURM = "/system.slice/slurmstepd.scope/job_{0}/step_0/user/task_0"
SLURM_V1 = "/slurm/uid_1000/job_{0}/step_0"
ROOT = "/"


@dataclass(frozen=True)
class Situation:
    name: str
    kind: str
    node: Node
    # What keeps the GPUs idle, joined by "+". Empty when no cause is to blame.
    truth: str
    jobs: Sequence[Run | Bystander]
    conditions: Sequence[Condition] = ()
    _: KW_ONLY
    # What holds up tasks that no GPU waits for, by the trainer's name for it.
    decoy: str | None = None
    # The mount that the answer must name, and the rank that the others spin for.
    mount: str | None = None
    culprit: int | None = None
    # Why steadyd cannot see the truth. It must still not be wrong.
    unseen: str | None = None
    workload: str = DOCKER
    user: str = "user"
    # A mode of `Watcher`.
    daemon: str = "ebpf"
    # How long the jobs run before the window that is asked about, and whether unwatched.
    lead: float = 0
    late_daemon: bool = False
    seconds: int = 18

    @property
    def causes(self) -> list[str]:
        return self.truth.split("+") if self.truth else []

    @property
    def is_healthy(self) -> bool:
        return self.kind == "healthy"

    @property
    def is_hung(self) -> bool:
        return any(run.absent for run in self.runs)

    @property
    def spoils_its_guest(self) -> bool:
        return any(condition.is_lasting for condition in self.conditions)

    @property
    def runs(self) -> list[Run]:
        return [job for job in self.jobs if isinstance(job, Run)]

    @property
    def gpus(self) -> int:
        return max(run.gpu + run.ranks for run in self.runs)
