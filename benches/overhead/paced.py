"""The cases in which steadyd and its peers run side by side at their ordinary pace."""

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import meter
from results import Row, compare, figure, table
from scraper import INTERVAL, Scraper
from stage import Stage

from harness import Daemon, Node
from harness.populate import GPUS, LOADER, LOADERS_PER_JOB, populate, populate_with_real

SCRAPES_PER_ROUND = 2
# Time for a server to finish with a scrape that the client already has.
SETTLE_SECONDS = 0.03
SAMPLED = re.compile(
    r"/proc/(vmstat|meminfo|buddyinfo|stat|pressure/\w+)|/sys/kernel/mm/transparent_hugepage/"
    r"((hugepages-\w+/)?enabled|defrag|shmem_enabled|khugepaged/(full_scans|pages_collapsed))"
)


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


class CallLog:
    """Kept by a second copy of the program, since writing it costs more than the calls."""

    def __init__(self, node: Node) -> None:
        self._path = node.write("calls", "")
        node.env["NVML_STANDIN_CALLS"] = str(self._path)

    def restart(self) -> None:
        os.truncate(self._path, 0)
        self._since = time.monotonic()

    def rates(self) -> Counter[str]:
        counts, seconds = Counter(self._path.read_text().split()), time.monotonic() - self._since
        return Counter({name: count / seconds for name, count in counts.items()})


def files_of_a_sample(pid: int) -> list[str]:
    """Of the kernel files that it keeps open, those that are read at every tick."""
    kept = {str(descriptor.readlink()) for descriptor in Path(f"/proc/{pid}/fd").iterdir()}
    return sorted(filter(SAMPLED.fullmatch, kept))


def added(one: Sequence[float], other: Sequence[float]) -> list[float]:
    return [a + b for a, b in zip(one, other, strict=True)]


def pace(contenders: Sequence[Contender], scrapes: int, *, measured: bool) -> None:
    """Scrapes are spread over the interval, so that no program warms the CPU for another."""
    start, gap = time.monotonic(), INTERVAL / len(contenders)
    for turn in range(scrapes * len(contenders)):
        contenders[turn % len(contenders)].scrape(measured)
        time.sleep(max(0, start + (turn + 1) * gap - time.monotonic()))


def run(stage: Stage, rounds: int, warm_up: float) -> list[Row]:
    trainer, loader = stage.compile("sleeper.c", "python"), stage.compile("sleeper.c", LOADER)
    names = [trainer, *[loader] * LOADERS_PER_JOB]
    jobs = [[stage.spawn(name) for name in names] for _ in range(GPUS)]

    def gpu_node() -> Node:
        populate_with_real(node := stage.node(), jobs)
        return node

    def fixture(**size: int) -> Contender:
        populate(node := stage.node(), **size)
        return Contender(node.start())

    large = {"jobs": 80, "cpus": 256, "numa_nodes": 16}
    crowded, big = fixture(**large, bystanders=10_000), fixture(**large)
    small = fixture(jobs=8, cpus=26, numa_nodes=2)
    plain_node = stage.node()
    plain_node.flags["--path.rootfs"] = Path("/")
    plain, node_exporter = Contender(plain_node.start()), Contender(stage.node_exporter())
    busy, nvitop = Contender(gpu_node().start()), Contender(stage.nvitop(gpu_node()))
    logs = [CallLog(ours := gpu_node()), CallLog(theirs := gpu_node())]
    counted = [ours.start(), stage.nvitop(theirs)]
    files = files_of_a_sample(plain.pid)
    floor_pid = stage.spawn(stage.compile("floor.c", "floor"), *files)
    floor = Rate(lambda: meter.cpu_seconds(floor_pid))
    sample = Rate(lambda: meter.thread_cpu_seconds(plain.pid, "host"))

    contenders = [plain, big, node_exporter, small, busy, crowded, nvitop]
    rates = [floor, sample, *(contender.cpu for contender in contenders)]
    for log in logs:
        log.restart()
    pace(contenders, max(1, round(warm_up / INTERVAL)), measured=False)
    show_calls(*(log.rates() for log in logs))
    # Or the two copies of nvitop-exporter would share their pages, and their PSS.
    for server in counted:
        server.stop()
    for rate in rates:
        rate.mark()
    for _ in range(rounds):
        pace(contenders, SCRAPES_PER_ROUND, measured=True)
        for rate in rates:
            rate.mark()
        for contender in contenders:
            contender.memory.append(meter.pss_bytes(contender.pid))
    for contender, workloads in ((busy, 8), (small, 8), (big, 80), (crowded, 80)):
        contender.expect("steadyd_workload_gpu_memory_bytes", workloads)
        contender.expect("steadyd_gpu_utilization_ratio", GPUS)
    nvitop.expect("process_gpu_memory_MiB", len(jobs))

    both_cpu = added(node_exporter.cpu.rounds, nvitop.cpu.rounds)
    both_memory = added(node_exporter.memory, nvitop.memory)
    series = [len(each.scraper.latest().series) for each in (busy, node_exporter, nvitop)]
    return [
        compare("No GPU: CPU", plain.cpu.rounds, node_exporter.cpu.rounds, "ms/s", 1.5),
        compare("No GPU: memory", plain.memory, node_exporter.memory, "MB", 0.5),
        compare("No GPU: one scrape", plain.scrapes, node_exporter.scrapes, "ms", 0.2),
        compare("8 GPUs: CPU", busy.cpu.rounds, both_cpu, "ms/s", 0.2),
        compare("8 GPUs: memory", busy.memory, both_memory, "MB", 0.25),
        Row(
            "8 GPUs: series",
            figure(series[0]),
            figure(sum(series[1:])),
            target="at most 1,500",
            met=series[0] <= 1500,
        ),
        compare(f"One host sample, {len(files)} files", sample.rounds, floor.rounds, "µs", 2),
        compare("Ten times the size: CPU", big.cpu.rounds, small.cpu.rounds, "ms/s", 10),
        compare("Ten times the size: memory", big.memory, small.memory, "MB", 10),
        compare("10,000 more processes: CPU", crowded.cpu.rounds, big.cpu.rounds, "ms/s", 1.1),
        compare("10,000 more processes: memory", crowded.memory, big.memory, "MB", 1.1),
    ]


def show_calls(ours: Counter[str], theirs: Counter[str]) -> None:
    lines = [(f"`{name}`", figure(ours[name]), figure(theirs[name])) for name in ours | theirs]
    total = ("All", figure(ours.total()), figure(theirs.total()))
    print(table(("NVML calls a second", "steadyd", "nvitop-exporter"), [*sorted(lines), total]))
