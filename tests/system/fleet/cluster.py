"""Plays runs on fixture nodes in real time. Their ranks meet in a collective at every step.

A rank that is early spins, as under NCCL, so its GPU is as busy as a slow one's. No rank has a
reporter. Every run has GPUs of its own, so that many can be played side by side.
"""

import os
import random
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from harness import Node, public_directory
from harness.populate import JOBS
from lab.programs import sampling_standin

GIB = 1 << 30
FIRST_PID = 4100
# NVML gives utilization over its sampling period, and the rest as a mean over a second.
PERIOD, MEAN_SECONDS = 1 / 6, 1.0


@dataclass(frozen=True)
class Model:
    name: str
    limit_watts: int


H100, A100 = Model("NVIDIA H100 80GB HBM3", 700), Model("NVIDIA A100-SXM4-80GB", 400)


@dataclass(frozen=True)
class Step:
    """One rank's part in a step, in seconds. Its GPU idles, works, and then waits for the rest."""

    work: float
    idle: float = 0
    # Its CPU quota is what keeps the GPU idle.
    is_throttled: bool = False
    # How hard it works, against the usual.
    intensity: float = 1


@dataclass(frozen=True)
class Run:
    """`name` is a Slurm job's number, or NAMESPACE/GROUP for pods.

    `plan` gives a step, rank by rank, from its number and whether the cluster has `changed`.
    """

    name: str
    plan: Callable[[int, bool], Sequence[Step]]
    ranks_per_node: int = 1
    # By node, where they differ.
    models: Sequence[Model] = ()
    memory_gib: Sequence[int] = ()


class Shares(NamedTuple):
    working: float
    spinning: float
    effort: float
    throttled: float


class Player:
    """The steps of one run. They follow from the clock, so a busy machine cannot stretch them."""

    def __init__(self, run: Run, start: float) -> None:
        self.run, self._end, self._number = run, start, 0
        self._noise = random.Random(run.name)
        self._steps: deque[tuple[float, float, Sequence[Step]]] = deque()

    def advance(self, then: float, now: float, changed: bool) -> None:
        while self._steps and self._steps[0][1] < then - MEAN_SECONDS:
            self._steps.popleft()
        while self._end <= now:
            parts = [
                Step(
                    it.work * self._noise.uniform(0.99, 1.01),
                    it.idle,
                    it.is_throttled,
                    it.intensity,
                )
                for it in self.run.plan(self._number, changed)
            ]
            start, self._number = self._end, self._number + 1
            self._end += max(it.idle + it.work for it in parts)
            self._steps.append((start, self._end, parts))

    def shares(self, rank: int, since: float, until: float) -> Shares:
        def share(start: float, end: float) -> float:
            return max(min(end, until) - max(start, since), 0) / (until - since)

        working = spinning = effort = throttled = 0.0
        for start, end, parts in self._steps:
            own = parts[rank]
            begun, done = start + own.idle, start + own.idle + own.work
            working += share(begun, done)
            effort += share(begun, done) * own.intensity
            spinning += share(done, end)
            throttled += share(start, begun) * own.is_throttled
        return Shares(working, spinning, effort, throttled)


@dataclass
class Rank:
    player: Player
    number: int
    gpu: int
    cgroup: str
    model: Model
    memory: int
    # Chips of one model draw more or less power for the same work.
    appetite: float
    throttled_seconds: float = 0

    @property
    def pid(self) -> int:
        return FIRST_PID + self.gpu

    def readings(self, then: float, now: float) -> dict[str, object]:
        sample = self.player.shares(self.number, then, now)
        mean = self.player.shares(self.number, now - MEAN_SECONDS, now)
        power = 0.14 + 0.7 * mean.effort * self.appetite + 0.04 * mean.spinning
        return {
            "name": self.model.name,
            "processes": f"{self.pid}:{self.memory}",
            "memory_used": self.memory,
            "utilization": round(100 * (sample.working + sample.spinning)),
            "memory_utilization": round(40 * sample.effort),
            "power_limit_mw": 1000 * self.model.limit_watts,
            "power_mw": round(1000 * self.model.limit_watts * power),
            "gpm.sm_utilization": round(85 * mean.effort + 12 * mean.spinning, 2),
            "gpm.tensor": round(50 * mean.effort, 2),
            "gpm.dram": round(40 * mean.effort, 2),
        }


class Cluster:
    """Start the daemons of `nodes` inside its `with` block."""

    def __init__(self, steadyd: Path, standin_dir: Path, size: int, runs: Sequence[Run]) -> None:
        self._programs, self._size, self._runs = (steadyd, standin_dir), size, runs
        self._stop = threading.Event()
        self._started = time.monotonic()
        self._players = [Player(run, self._started - MEAN_SECONDS) for run in runs]
        self._ranks: list[list[Rank]] = []
        self.nodes: list[Node] = []
        # Once this is set, each run's next step follows the second part of its plan.
        self.changed = False

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            library = stack.enter_context(public_directory())
            sampling_standin(self._programs[1] / "libnvidia-ml.so.1", library)
            for index in range(self._size):
                node = stack.enter_context(Node(self._programs[0], library))
                node.load_snapshot("6.12-idle")
                node.load_scenario("no-driver")
                # The probe measures the test machine, which may well be overloaded.
                node.env["STEADYD_LATENCY__SPIKE_THRESHOLD"] = "10s"
                self.nodes.append(node)
                self._ranks.append(self._place(node, index))
            self._advance(self._started, began := time.monotonic())
            (thread := threading.Thread(target=self._play, args=[began])).start()
            stack.callback(thread.join)
            stack.callback(self._stop.set)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _place(self, node: Node, index: int) -> list[Rank]:
        ranks: list[Rank] = []
        for player in self._players:
            run, first = player.run, len(ranks)
            cgroup = _cgroup(node, run.name, index)
            model = run.models[index] if run.models else H100
            memory = (run.memory_gib[index] if run.memory_gib else 62) * GIB
            for local in range(run.ranks_per_node):
                number = index * run.ranks_per_node + local
                appetite = random.Random(f"{run.name} {number}").uniform(0.97, 1.03)
                rank = Rank(player, number, first + local, cgroup, model, memory, appetite)
                _describe(node, rank, self._size * run.ranks_per_node)
                ranks.append(rank)
            pids = "".join(f"{rank.pid}\n" for rank in ranks[first:])
            node.write(f"sys/fs/cgroup/{cgroup}/cgroup.procs", pids)
            node.write(f"sys/fs/cgroup/{cgroup}/cpu.max", "800000 100000\n")
        return ranks

    def _play(self, then: float) -> None:
        # A real GPU does not wait for a CPU.
        with suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), -15)
        while not self._stop.wait(then + PERIOD - time.monotonic()):
            self._advance(then, now := time.monotonic())
            then = now

    def _advance(self, then: float, now: float) -> None:
        for player in self._players:
            player.advance(then, now, self.changed)
        for node, ranks in zip(self.nodes, self._ranks, strict=True):
            lines = [f"gpus = {len(ranks)}\n"]
            for rank in ranks:
                readings = rank.readings(then, now).items()
                lines += [f"gpu.{rank.gpu}.{key} = {value}\n" for key, value in readings]
                rank.throttled_seconds += rank.player.shares(rank.number, then, now).throttled * (
                    now - then
                )
                if rank.throttled_seconds:
                    _count_throttling(node, rank, now - self._started)
            node.write("scenarios/live", "".join(lines))


def _cgroup(node: Node, run: str, index: int) -> str:
    if run.isdigit():
        return f"{JOBS}/job_{run}"
    namespace, group = run.split("/")
    uid = uuid.uuid5(uuid.NAMESPACE_OID, f"{run} {index}")
    node.write(f"var/log/pods/{namespace}_{group}-worker-{index}_{uid}/main/0.log", "")
    return f"kubepods/pod{uid}"


def _describe(node: Node, rank: Rank, world_size: int) -> None:
    pid = rank.pid
    stat = f"{pid} (python) R 1 {pid} {pid} 0 -1 4194304 5 0 0 0 30 0 0 0 20 0 1 0 999\n"
    for name, text in {
        "stat": stat,
        "status": "Uid:\t1000\t1000\t1000\t1000\n",
        "cgroup": f"0::/{rank.cgroup}\n",
        "cmdline": "python\0train.py\0",
        "environ": f"RANK={rank.number}\0WORLD_SIZE={world_size}\0MASTER_PORT=29500\0",
        f"task/{pid}/stat": stat,
        f"task/{pid}/wchan": "0",
    }.items():
        node.write(f"proc/{pid}/{name}", text)
    _count_throttling(node, rank, 0)


def _count_throttling(node: Node, rank: Rank, elapsed: float) -> None:
    """The cgroup's counters are this rank's, so at most one of a job's on a node may wait."""
    lost, group = round(rank.throttled_seconds * 1e6), f"sys/fs/cgroup/{rank.cgroup}"
    ran = max(round(elapsed * 1e6) - lost, 0)
    node.write(f"proc/{rank.pid}/task/{rank.pid}/schedstat", f"{ran * 1000} {lost * 1000} 1\n")
    node.write(f"{group}/cpu.pressure", f"some avg10=0 total={lost}\nfull avg10=0 total={lost}\n")
    periods = f"nr_periods {int(elapsed * 10)}\nnr_throttled {lost // 50_000}\n"
    node.write(f"{group}/cpu.stat", f"{periods}throttled_usec {lost}\n")
