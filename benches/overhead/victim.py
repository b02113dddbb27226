"""A memory-heavy victim's step time while steadyd samples its tasks, and while steadyd is stopped.

The machine's speed drifts by far more than the effect. So the arms take short turns in a shuffled
order, and each turn is compared only with the stopped turn of its own round.
"""

import os
import random
import signal
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import sqrt
from pathlib import Path
from statistics import fmean, quantiles, stdev

import meter
from results import Row, figure
from scraper import INTERVAL, Scraper
from stage import Stage

from harness import Daemon
from harness.populate import GPUS, populate_with_real
from harness.users import unprivileged

# One tick, so that each turn has all of steadyd's work in it.
TURN_SECONDS = 1.0
ROUNDS = 100
# What the method must resolve, and so what the control arm is slowed by.
RESOLUTION = 0.02
# The fewest rounds of samples in a second that count as looking closely.
LEAST_LOOKS = 10


@dataclass(frozen=True)
class Arm:
    is_watched: bool = False
    shares_cpu: bool = False
    slowed_by: float = 0.0


STOPPED, CONTROL = Arm(), Arm(slowed_by=RESOLUTION)
WATCHED, CONFINED = Arm(is_watched=True), Arm(is_watched=True, shares_cpu=True)


class Victim:
    def __init__(self, stage: Stage, cpu: int) -> None:
        command = [*unprivileged(), str(stage.compile("victim.c", "python"))]
        pipe = subprocess.PIPE
        self._process = stage.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe))
        self.pid, self.cpu = self._process.pid, cpu
        os.sched_setaffinity(self.pid, {cpu})

    def start(self, seconds: float, slowed_by: float = 0.0) -> None:
        assert self._process.stdin
        self._process.stdin.write(f"{seconds} {slowed_by}\n".encode())
        self._process.stdin.flush()

    def finish(self) -> list[float]:
        """The time of each step."""
        assert self._process.stdout
        return [float(step) for step in self._process.stdout.readline().split()]


def arrange(daemon: Daemon, arm: Arm, victim: Victim) -> None:
    cpus = {victim.cpu} if arm.shares_cpu else os.sched_getaffinity(0)
    for pid in meter.family(daemon.process.pid):
        for task in Path(f"/proc/{pid}/task").iterdir():
            os.sched_setaffinity(int(task.name), cpus)
        os.kill(pid, signal.SIGCONT if arm.is_watched else signal.SIGSTOP)


def take_turns(daemon: Daemon, victim: Victim) -> dict[Arm, list[list[float]]]:
    turns: dict[Arm, list[list[float]]] = {arm: [] for arm in (STOPPED, CONTROL, WATCHED, CONFINED)}
    order, scraper = random.Random(1), Scraper(daemon)
    looks = meter.thread_runs(daemon.process.pid, "looks")
    for number in range(ROUNDS):
        for arm in order.sample(list(turns), len(turns)):
            arrange(daemon, arm, victim)
            victim.start(TURN_SECONDS, arm.slowed_by)
            if arm.is_watched and number % INTERVAL == 0:
                scraper.scrape()
            turns[arm].append(victim.finish())
    looks = meter.thread_runs(daemon.process.pid, "looks") - looks
    if looks < LEAST_LOOKS * 2 * ROUNDS * TURN_SECONDS:
        raise RuntimeError(f"steadyd sampled the victim only {looks} times")
    return turns


def change(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, float]:
    """The mean change within a round, as a share, and the half-width of its 95% interval."""
    changes = [(one - other) / fmean(theirs) for one, other in zip(ours, theirs, strict=True)]
    return fmean(changes), 1.98 * stdev(changes) / sqrt(len(changes))


def slowest_percent(steps: Sequence[float]) -> float:
    return quantiles(steps, n=100)[-1]


def run(stage: Stage) -> list[Row]:
    victim, node = Victim(stage, max(os.sched_getaffinity(0))), stage.node()
    populate_with_real(node, [[victim.pid]])
    on_every_gpu = (f"gpu.{gpu}.processes = {victim.pid}:{4 << 30}" for gpu in range(GPUS))
    node.tell_driver("gpu.*.utilization = 50", *on_every_gpu)
    daemon = node.start()
    stage.callback(arrange, daemon, WATCHED, victim)
    victim.start(INTERVAL)
    victim.finish()
    turns = take_turns(daemon, victim)

    def row(
        case: str,
        arm: Arm,
        of_turn: Callable[[Sequence[float]], float] = fmean,
        target: str = "",
        is_met: Callable[[float, float], bool] = lambda mean, noise: True,
    ) -> Row:
        ours, theirs = ([of_turn(steps) for steps in turns[each]] for each in (arm, STOPPED))
        mean, noise = change(ours, theirs)
        figures = figure(fmean(ours), "µs"), figure(fmean(theirs), "µs")
        return Row(case, *figures, f"{mean:+.1%} ± {noise:.1%}", target, is_met(mean, noise))

    return [
        row("Victim's mean step", WATCHED, fmean, "within the noise", lambda m, n: m <= n),
        row("Its p99 step", WATCHED, slowest_percent),
        row("Its mean step, with steadyd on its CPU", CONFINED),
        row("Its p99 step, the same", CONFINED, slowest_percent),
        row(
            "Control: its mean step, slowed by 2%",
            CONTROL,
            target="seen, with noise under 2%",
            is_met=lambda mean, noise: noise < min(mean, RESOLUTION),
        ),
    ]
