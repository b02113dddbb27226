"""Runs programs side by side at their ordinary pace, and measures each round."""

import time
from collections.abc import Callable, Sequence

import meter
from scraper import INTERVAL, Scraper

from harness import Daemon

SCRAPES_PER_ROUND = 2
# Time for a server to finish with a scrape that the client already has.
SETTLE_SECONDS = 0.03


class Rate:
    """How fast a total rose in each round."""

    def __init__(self, total: Callable[[], float]) -> None:
        self._total = total
        self._last: tuple[float, float] | None = None
        self.rounds: list[float] = []

    def mark(self) -> None:
        now, total = time.monotonic(), self._total()
        if self._last:
            self.rounds.append((total - self._last[1]) / (now - self._last[0]))
        self._last = now, total


class Contender:
    def __init__(self, server: Daemon) -> None:
        self.pid, self.scraper = server.process.pid, Scraper(server)
        self.cpu = Rate(lambda: meter.cpu_seconds(self.pid))
        self.memory: list[float] = []
        self.heap: list[float] = []
        self.scrapes: list[float] = []

    def scrape(self, measured: bool) -> None:
        before = meter.cpu_seconds(self.pid)
        self.scraper.scrape()
        time.sleep(SETTLE_SECONDS)
        if measured:
            self.scrapes.append(meter.cpu_seconds(self.pid) - before)

    def expect(self, series: str, count: int) -> None:
        """A program that had stopped working would look cheap."""
        if (found := len(self.scraper.latest().select(series))) != count:
            raise RuntimeError(f"expected {count} series of {series}, and found {found}")


def pace(contenders: Sequence[Contender], scrapes: int, *, measured: bool) -> None:
    """Scrapes are spread over the interval, so that no program warms the CPU for another."""
    start, gap = time.monotonic(), INTERVAL / len(contenders)
    for turn in range(scrapes * len(contenders)):
        contenders[turn % len(contenders)].scrape(measured)
        time.sleep(max(0, start + (turn + 1) * gap - time.monotonic()))


def warm_up(contenders: Sequence[Contender], seconds: float) -> None:
    pace(contenders, max(1, round(seconds / INTERVAL)), measured=False)


def measure(contenders: Sequence[Contender], rounds: int, *others: Rate) -> None:
    rates = [*others, *(contender.cpu for contender in contenders)]
    for rate in rates:
        rate.mark()
    for _ in range(rounds):
        pace(contenders, SCRAPES_PER_ROUND, measured=True)
        for rate in rates:
            rate.mark()
        for contender in contenders:
            contender.memory.append(meter.pss_bytes(contender.pid))
            contender.heap.append(meter.pss_bytes(contender.pid, "Pss_Anon"))
