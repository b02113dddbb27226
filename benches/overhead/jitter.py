"""A memory-heavy victim's slowest steps, with steadyd watching it and without."""

import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from statistics import median, quantiles

from results import Row, figure, spread
from scraper import INTERVAL, Scraper
from stage import Stage

from harness import Node
from harness.populate import GPUS
from harness.users import unprivileged


class Victim:
    def __init__(self, stage: Stage, cpu: int) -> None:
        command = [*unprivileged(), str(stage.compile("victim.c", "victim"))]
        pipe = subprocess.PIPE
        self._process = stage.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe))
        self.pid = self._process.pid
        os.sched_setaffinity(self.pid, {cpu})

    def steps(self, count: int) -> list[float]:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(f"{count}\n".encode())
        self._process.stdin.flush()
        return [float(seconds) for seconds in self._process.stdout.readline().split()]


@contextmanager
def watched(node: Node) -> Iterator[None]:
    """steadyd runs, has found the victim, and is scraped once."""
    daemon = node.start()
    daemon.metrics_when("the victim", lambda scrape: scrape.select("steadyd_workload_info"))
    scrape = threading.Timer(INTERVAL / 3, Scraper(daemon).scrape)
    scrape.start()
    yield
    scrape.join()
    daemon.stop()


def run(stage: Stage, rounds: int) -> list[Row]:
    cpus = os.sched_getaffinity(0)
    victim = Victim(stage, max(cpus))
    node = stage.node()
    processes = (f"gpu.{gpu}.processes = {victim.pid}:{4 << 30}" for gpu in range(GPUS))
    node.load_scenario("busy-8gpu", *processes)
    steps = round(INTERVAL / median(victim.steps(500)))
    # The daemon inherits the CPUs that it may use from this process.
    arms = {"without": cpus, "with": cpus, "confined": {max(cpus)}}
    tails: dict[str, list[float]] = {arm: [] for arm in arms}
    for turn in range(rounds):
        for arm in sorted(arms, reverse=turn % 2 == 0):
            os.sched_setaffinity(0, arms[arm])
            with nullcontext() if arm == "without" else watched(node):
                os.sched_setaffinity(0, cpus)
                tails[arm].append(quantiles(victim.steps(steps), n=1000)[-1])

    noise = max(tails["without"]) - min(tails["without"])

    def row(case: str, arm: str, judged: bool) -> Row:
        difference = median(tails[arm]) - median(tails["without"])
        return Row(
            case,
            spread(tails[arm], "ms"),
            spread(tails["without"], "ms"),
            f"{'+' * (difference >= 0)}{figure(difference, 'ms')}",
            f"within the noise, {figure(noise, 'ms')}" * judged,
            not judged or difference <= noise,
        )

    return [
        row("Victim's p99.9 step", "with", True),
        row("The same, both confined to one CPU", "confined", False),
    ]
