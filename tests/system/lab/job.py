"""What runs on a simulated GPU node: the host's side of `inside/trainer`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Step:
    """A piece of work, done `count` times. Time that it is held up for is put down to `cause`.

    `kind` is `compute`, `sleep` or `lock`, for `count` milliseconds; one of `inside/common/work.c`,
    over `mb`; or with a `path`, one of `inside/trainer/files.c`.
    """

    kind: str
    count: int
    cause: str = "host_code"
    mb: int = 0
    path: str = ""

    def __str__(self) -> str:
        return f"{self.kind}:{self.count}:{self.mb}:{self.cause}:{self.path}"


Steps = Sequence[Step]


@dataclass(frozen=True, kw_only=True)
class Run:
    """Ranks that train in step, each on a GPU of its own, counted from `gpu`."""

    # What a worker does for one batch, and what the rank itself does on one step in `every`.
    load: Steps = ()
    host: Steps = ()
    every: int = 1
    # In their place, for single ranks.
    load_of: Mapping[int, Steps] = field(default_factory=dict)
    host_of: Mapping[int, Steps] = field(default_factory=dict)
    # One step's. With 0 it only holds the GPU, as a notebook does.
    gpu_seconds: float = 0.1
    ranks: int = 1
    # Ranks on another node, which never reach the first collective.
    absent: int = 0
    gpu: int = 0
    gib: int = 10
    # They exist only where there is a `load`.
    workers: int = 2
    # Before 2.5, PyTorch left its workers unnamed. With pin_memory the rank waits on a lock.
    loader: Literal["fork", "unnamed", "forkserver", "threads", "pin_memory"] = "fork"
    pinned_workers: bool = False
    # While its GPU is busy, a rank spins as CUDA does by default, or sleeps, which emulates faster.
    spins: bool = False
    warm_up: float = 0
    launcher: bool = True
    script: str = "train.py"
    # What a child process and a thread do for ever. The rank never waits for them.
    child: Steps = ()
    thread: Steps = ()
    # Below the workload's cgroup; or if it starts with a slash, below the root.
    cgroup: str = ""

    def variables(self) -> dict[str, object]:
        return {
            "LOAD": _text(self.load),
            "HOST": _text(self.host),
            **{f"LOAD_{rank}": _text(steps) for rank, steps in self.load_of.items()},
            **{f"HOST_{rank}": _text(steps) for rank, steps in self.host_of.items()},
            "EVERY": self.every,
            "GPU_SECONDS": self.gpu_seconds,
            "RANKS": self.ranks,
            "ABSENT": self.absent,
            "GPU": self.gpu,
            "GIB": self.gib,
            "WORKERS": self.workers if self.load else 0,
            "LOADER": self.loader,
            "PINNED_WORKERS": int(self.pinned_workers),
            "SPINS": int(self.spins),
            "WARM_UP": self.warm_up,
            "LAUNCHER": int(self.launcher),
            "SCRIPT": self.script,
            "CHILD": _text(self.child),
            "THREAD": _text(self.thread),
        }


@dataclass(frozen=True)
class Bystander:
    """A process with no GPU that repeats its steps for ever."""

    steps: Steps
    cgroup: str = ""

    def variables(self) -> dict[str, object]:
        return {"BYSTANDER": _text(self.steps)}


def _text(steps: Steps) -> str:
    return " ".join(map(str, steps))
