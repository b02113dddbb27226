"""A node on which a job ends, and a new one starts, at every step."""

import itertools
from collections import deque
from typing import Self

from harness import Node

from .jobs import Reporter, add_job, remove_job, set_pressure

GPUS = 4
# In all of a job's life.
STALLED_MICROSECONDS = 1_200_000


class Churn:
    """Each job has a new name, a new pid, a GPU, a reporter, and stalls on its disk."""

    def __init__(self, node: Node, at_once: int) -> None:
        self._node, self._at_once, self._numbers = node, at_once, itertools.count()
        self._jobs: deque[tuple[int, str, Reporter]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for *_, reporter in self._jobs:
            reporter.stop()

    def step(self) -> None:
        if len(self._jobs) == self._at_once:
            _, cgroup, reporter = self._jobs.popleft()
            reporter.stop()
            remove_job(self._node, reporter.pid, cgroup)
        number, reporter = next(self._numbers), Reporter(self._node)
        self._jobs.append((number, f"/job{number}", reporter))
        add_job(self._node, reporter.pid, f"/job{number}")
        lines = ["include = training.scenario", "gpu.*.utilization = 60"]
        for own, cgroup, _ in self._jobs:
            set_pressure(self._node, cgroup, (number - own) * STALLED_MICROSECONDS // self._at_once)
        for gpu in range(GPUS):
            users = (f"{it.pid}:1000" for own, _, it in self._jobs if own % GPUS == gpu)
            lines.append(f"gpu.{gpu}.processes = {','.join(users)}")
        self._node.write("scenarios/live", "\n".join(lines) + "\n")
