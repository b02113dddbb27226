"""Measures history: answers from a full store, start-up, memory, and the bytes that it writes.

Exit status: 0 if every target is met, else 1.
"""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import meter

from demo import CYCLE_SECONDS, Job, Simulation, Spell
from harness import Node, binary, build_standin, public_directory, wait_until
from harness.build import TARGET
from harness.node import Daemon
from harness.populate import populate
from harness.users import hand_over

ROUNDS = 9
DAY = 86_400
OFF = {"STEADYD_HISTORY__ENABLED": "false"}


class Row(NamedTuple):
    what: str
    figure: str
    target: str = ""
    is_met: bool = True


def spread(seconds: list[float]) -> str:
    low, middle, high = (1000 * of(seconds) for of in (min, statistics.median, max))
    return f"{middle:.0f} ms ({low:.0f} to {high:.0f})"


def timed(node: Node, where: str, *arguments: str, most: float | None = None) -> Row:
    seconds = []
    for _ in range(ROUNDS):
        # The daemon reuses a reply until its next report.
        time.sleep(1)
        started = time.perf_counter()
        done = node.run(*arguments)
        seconds.append(time.perf_counter() - started)
        if done.returncode != 0 or "only what is in memory" in done.stdout:
            sys.exit(f"error: {arguments} did not answer from the store: {done.stderr}")
    target = f"under {most} s" if most else ""
    is_met = most is None or statistics.median(seconds) < most
    return Row(f"`{' '.join(arguments)}`, {where}", spread(seconds), target, is_met)


def answers(node: Node, where: str) -> Iterator[Row]:
    if json.loads(node.run("runs", "--json", "--since=31d", "--limit=1").stdout)["total"] < 50_000:
        sys.exit("error: the store does not have its runs")
    yield timed(node, where, "runs", most=0.5)
    yield timed(node, where, "runs", "--json", most=0.5)
    yield timed(node, where, "why", "--since=7d", most=0.5)
    yield timed(node, where, "why", "--since=30d")
    yield timed(node, where, "why", "--run=1000400")


def start_up(node: Node) -> float:
    """To readiness, which a short poll finds sooner than the harness does."""
    command = node.command("run", "--web.listen-address=127.0.0.1:0")
    started = time.perf_counter()
    with Daemon(command, env=node.env) as daemon:
        while "GPU 7 is up" not in daemon.log():
            time.sleep(0.001)
        return time.perf_counter() - started


def start_ups(full: Node, off: Node) -> Row:
    pairs = [(start_up(full), start_up(off)) for _ in range(ROUNDS * 2)]
    ours, without = ([pair[at] for pair in pairs] for at in (0, 1))
    # Readiness is looked for every 20 ms.
    is_met = statistics.median(ours) <= statistics.median(without) + 0.02
    return Row("Start-up", f"{spread(ours)}, against {spread(without)}", "no slower", is_met)


def settled_megabytes(node: Node, *question: str) -> float:
    """Alone, since two copies of a program share their pages."""
    daemon = node.start()
    node.run(*question)
    for _ in range(35):
        daemon.get("/metrics")
        time.sleep(1)
    size = meter.pss_bytes(daemon.process.pid) / 1e6
    daemon.stop()
    return size


def bytes_written(daemon: Daemon) -> int:
    def is_worker(pid: int) -> bool:
        return Path(f"/proc/{pid}/comm").read_text() == "steadyd-history\n"

    [worker] = filter(is_worker, meter.family(daemon.process.pid))
    [count] = re.findall(r"^write_bytes: (\d+)", Path(f"/proc/{worker}/io").read_text(), re.M)
    return int(count)


def writes(busy: Node, idle: Node, seconds: int) -> Iterator[Row]:
    """Eight jobs that report, each with an incident going on nearly all the time."""
    spells = [Spell("disk_io", 0, 70, 0.3), Spell("host_code", 80, CYCLE_SECONDS, 0.3)]
    jobs = [
        Job(f"system.slice/slurmstepd.scope/job_{gpu}", range(gpu, gpu + 1), spells, reporters=1)
        for gpu in range(8)
    ]
    idle.load_snapshot("6.12-idle")
    idle.load_scenario("busy-8gpu", "gpu.*.utilization = 0", "gpu.*.processes =")
    with Simulation(busy, jobs):
        daemons = [busy.start(), idle.start()]
        wait_until("the runs", lambda: daemons[0].log().count("run found running") == 8)
        time.sleep(30)
        before = [bytes_written(daemon) for daemon in daemons]
        time.sleep(seconds)
        written = [bytes_written(it) - first for it, first in zip(daemons, before, strict=True)]
    if written[0] == 0:
        sys.exit("error: nothing reached a disk; set TMPDIR to a directory on one")
    of_busy, of_idle = (count / seconds * DAY / 1e6 for count in written)
    yield Row("Written in a day, busy", f"{of_busy:.0f} MB", "under 500 MB", of_busy < 500)
    yield Row("Written in a day, idle", f"{of_idle:.1f} MB", "under 10 MB", of_idle < 10)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--before", type=Path, metavar="BINARY", help="weigh against this release")
    parser.add_argument("--seconds", type=int, default=600, help="to count writes for; 0 for not")
    args = parser.parse_args()
    with public_directory() as programs, ExitStack() as stack:
        build_standin(programs)
        ours = Path(shutil.copy(binary(), programs / "steadyd"))
        theirs = Path(shutil.copy(args.before or ours, programs / "steadyd-before"))
        full, busy, idle = (stack.enter_context(Node(ours, programs)) for _ in range(3))
        off = stack.enter_context(Node(theirs, programs))
        off.env |= {} if args.before else OFF
        for node in (full, off):
            populate(node, jobs=8, cpus=26, numa_nodes=2)
        store = full.write("var/lib/steadyd-history/running", "").parent
        subprocess.run([TARGET / "debug/examples/fill-history", store], check=True)
        for file in store.iterdir():
            hand_over(file)

        rows = [Row("The store", f"{(store / 'history.db').stat().st_size / 2**20:.0f} MiB")]
        rows += answers(full, "with no daemon")
        daemon = full.start()
        rows += answers(full, "from the daemon")
        daemon.stop()
        rows.append(start_ups(full, off))
        size, without = settled_megabytes(full, "why", "--since=7d"), settled_megabytes(off, "why")
        figure = f"{size:.1f} MB, against {without:.1f}"
        rows.append(Row("Memory, with its workers", figure, "within 4 MB", size - without <= 4))
        rows += writes(busy, idle, args.seconds) if args.seconds else []

    print("\n| Measure | Result | Target |\n|---|---|---|")
    for row in rows:
        print(f"| {row.what} | {row.figure} | {row.target}{'' if row.is_met else ': MISSED'} |")
    return 0 if all(row.is_met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
