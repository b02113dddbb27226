"""One run of a recipe, with what steadyd charged the victim beside what the kernel measured."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from lab import Outcome, Recipe

from .gpu import hold_gpu, workload_of
from .watcher import TRACING, Watcher

PRESSURE = {
    "compaction": "memory",
    "reclaim": "memory",
    "swap": "io",
    "memory_limit": "memory",
    "cpu_limit": "cpu",
    "cpu_contention": "cpu",
    "disk_io": "io",
}

_numbers = itertools.count(1)


@dataclass(frozen=True)
class Trial:
    mode: str
    outcome: Outcome
    charged: dict[str, float]

    def ranking(self) -> list[str]:
        """The causes that were charged anything, the largest first."""
        return sorted(filter(self.charged.get, self.charged), key=lambda c: -self.charged[c])

    def measured(self, cause: str) -> float:
        """The kernel's own seconds. It has none for a pause, so that is the victim's clock."""
        if cause == "machine_pause":
            return self.outcome.longest
        if self.mode in TRACING and cause in self.outcome.traced:
            return self.outcome.traced[cause]
        return self.outcome.psi(PRESSURE[cause])

    def __str__(self) -> str:
        charged = ", ".join(f"{cause} {self.charged[cause]:.3f}" for cause in self.ranking())
        totals = (each for each in self.outcome.deltas.items() if each[0].endswith("pressure some"))
        kernel = {key.split(".")[0]: total / 1e6 for key, total in totals} | self.outcome.traced
        measured = ", ".join(f"{name} {seconds:.3f}" for name, seconds in kernel.items())
        return (
            f"{self.mode} charged {charged or 'nothing'}; the kernel measured {measured}; "
            f"the victim lost {self.outcome.lost:.3f} of {self.outcome.total:.3f} s"
        )


def run_trial(
    watchers: Sequence[Watcher],
    name: str,
    *,
    processes: int = 1,
    seconds: float = 2,
    keep_settings: bool = False,
) -> list[Trial]:
    """Run a recipe once under daemons that share a guest, and give each one's account."""
    guest, group = watchers[0].guest, f"batch/run{next(_numbers)}"
    with Recipe(
        guest, name, processes=processes, seconds=seconds, group=group, keep_settings=keep_settings
    ) as recipe:
        # Only now, so that setting the cause up is charged to nobody.
        hold_gpu(guest, recipe.pid, *recipe.worker_pids)
        workload = workload_of(recipe)
        for watcher in watchers:
            watcher.wait_for(workload)
        outcome = recipe.go()
        for watcher in watchers:
            watcher.settle()
        return [Trial(watcher.mode, outcome, watcher.stalls(workload)) for watcher in watchers]
