"""Runs steadyd under churn until its history is full, and fails unless it then stays one size."""

import itertools
import json
import shutil
import signal
import sys
import time
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from typing import Any

from harness import Daemon, Node, binary, build_standin, public_directory

from . import processes
from .allocated import Allocated
from .churn import Churn
from .flatness import Growth, Reading, judge
from .jobs import busy_node
from .opens import Opens

JOB_SECONDS = 4
RESTART_SECONDS = 3
PATIENCE_SECONDS = 30
PRINT_SECONDS = 60


@dataclass(frozen=True)
class Plan:
    tick: str
    jobs_per_second: int
    warm_up_seconds: int
    third_seconds: int
    # What `why` is asked about. An answer whose window is still filling would look like a leak.
    window_seconds: int
    filling_kib_per_second: float


# Ended jobs linger for a minute, so until then the series rightly grow.
SHORT = Plan(
    tick="10ms",
    jobs_per_second=1,
    warm_up_seconds=66,
    third_seconds=9,
    window_seconds=66,
    filling_kib_per_second=1.5,
)
# The daemon forgets 2,048 job names at a time, so its memory is a sawtooth. The first and last
# thirds are that many jobs apart, which puts them at the same place on a tooth.
FULL = Plan(
    tick="200ms",
    jobs_per_second=3,
    warm_up_seconds=3660,
    third_seconds=2048 // 3 // 2,
    window_seconds=300,
    filling_kib_per_second=0,
)


class Soak:
    def __init__(
        self, plan: Plan, daemon: Daemon, churn: Churn, opens: Opens, allocated: Allocated
    ) -> None:
        self._plan, self._daemon, self._churn = plan, daemon, churn
        self._opens, self._allocated = opens, allocated
        self._started = self._ticked = time.monotonic()
        self._workers = itertools.cycle([processes.GPU_WORKER, processes.WORKLOAD_WORKER])
        self._ticks = self._rounds = self.jobs = self.restarts = 0

    def run(self, seconds: int, *, restarts: bool) -> list[Reading]:
        """One reading a second. A machine that is too busy for that takes longer."""
        readings, pace = list[Reading](), 1 / self._plan.jobs_per_second
        for _ in range(seconds):
            self._rounds += 1
            for _ in range(self._plan.jobs_per_second):
                self._churn.step()
                self.jobs += 1
                time.sleep(pace - (time.monotonic() - self._started) % pace)
            self._ask()
            readings.append(self._read())
            if self._rounds % PRINT_SECONDS == 0:
                _print_row(astuple(readings[-1]))
            if restarts and self._rounds % RESTART_SECONDS == 0:
                pid, kind = self._daemon.process.pid, next(self._workers)
                self.restarts += bool(processes.signal_worker(pid, kind, signal.SIGKILL))
        return readings

    def stored_runs(self) -> int:
        return int(self._get("runs?limit=1")["total"])

    def _get(self, route: str) -> Any:
        return json.loads(self._daemon.get(f"/api/v1/{route}"))

    def _ask(self) -> None:
        window = f"since={self._plan.window_seconds}s"
        if self._rounds % 5 == 0:
            for route in ("report", "why", "timeline", "parts"):
                self._get(f"{route}?{window}")
        # These need the store. The last does once the daemon has run for an hour.
        if self._rounds % 30 == 0:
            self._get(f"runs?{window}")
            self._get(f"sums?by=user&{window}")
            self._get("why?run=last~5")
            self._get("compare?a=last~6&b=last~5")
            self._get(f"why?{window}&until={time.time() - 3500:.0f}")

    def _read(self) -> Reading:
        now, pid = time.monotonic(), self._daemon.process.pid
        if (ticks := self._opens.count()) > self._ticks:
            self._ticks, self._ticked = ticks, now
        elif now - self._ticked > PATIENCE_SECONDS:
            raise TimeoutError("steadyd has stopped sampling")
        lines, children = self._daemon.get("/metrics").splitlines(), processes.children(pid)
        stored = (line for line in lines if line.startswith("steadyd_history_size_bytes "))
        sqlite = processes.worker(pid, processes.HISTORY_WORKER)
        return Reading(
            seconds=round(now - self._started),
            ticks=ticks,
            allocated_kib=self._allocated.least_kib(),
            heap_kib=processes.heap_kib(pid),
            workers_kib=sum(processes.heap_kib(child) for child in children if child != sqlite),
            sqlite_kib=processes.heap_kib(sqlite) if sqlite else 0,
            descriptors=processes.descriptors(pid),
            threads=processes.status(pid, "Threads"),
            children=len(children),
            series=sum(not line.startswith("#") for line in lines),
            store_kib=sum(int(float(line.split()[1])) for line in stored) // 1024,
        )


def _print_row(cells: Iterable[object]) -> None:
    print("".join(f"{cell:>14}" for cell in cells), flush=True)


def soak(node: Node, plan: Plan) -> list[Growth]:
    busy_node(node)
    node.env["STEADYD_SAMPLING__INTERVAL"] = plan.tick
    node.flags["--path.history"] = node.root / "history"
    _print_row(field.name for field in fields(Reading))
    with (
        Allocated(node) as allocated,
        Churn(node, at_once=JOB_SECONDS * plan.jobs_per_second) as churn,
        Opens(node.root / "proc/vmstat") as opens,
    ):
        daemon = node.start()
        run = Soak(plan, daemon, churn, opens, allocated)
        run.run(plan.warm_up_seconds, restarts=True)
        stored_before = run.stored_runs()
        thirds = [run.run(plan.third_seconds, restarts=each) for each in (True, False, True)]
        metrics, stored = daemon.metrics(), run.stored_runs()
    last = thirds[-1][-1]
    print(
        f"{last.ticks} ticks in {last.seconds} s, {run.jobs} jobs and reporters, "
        f"{run.restarts} killed workers, and {stored} runs in a store of {last.store_kib} KiB",
        flush=True,
    )
    # A daemon that saw none of the churn, or kept none of it, would be flat too.
    jobs, ranks = (
        len(metrics.select(f"steadyd_{name}")) for name in ("workload_info", "slow_steps_total")
    )
    if min(jobs, ranks) < 30 or run.restarts < 10:
        raise RuntimeError(f"too little churn: {jobs} jobs, {ranks} ranks, {run.restarts} restarts")
    if stored <= stored_before or stored < run.jobs / 2 or not last.sqlite_kib:
        raise RuntimeError(f"too little history: {stored_before} runs, and then {stored}")
    first, calm, final = thirds
    return judge(first, calm, final, filling=plan.filling_kib_per_second)


def main() -> int:
    with public_directory() as directory:
        shutil.copyfile(binary(), directory / "steadyd")
        (directory / "steadyd").chmod(0o755)
        build_standin(directory)
        with Node(directory / "steadyd", directory) as node:
            growths = soak(node, FULL)
            print(*growths, sep="\n", flush=True)
    return 0 if all(growth.is_flat for growth in growths) else 1


if __name__ == "__main__":
    sys.exit(main())
