"""CPU time and memory of a process and everything below it."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

TICKS = os.sysconf("SC_CLK_TCK")


def family(pid: int) -> list[int]:
    found = [pid]
    for parent in found:
        with suppress(OSError):
            for children in Path(f"/proc/{parent}/task").glob("*/children"):
                found += map(int, children.read_text().split())
    return found


def cpu_seconds(pid: int) -> float:
    """To the nanosecond for the living, and to the clock tick for children that have ended."""
    total = 0.0
    for each in family(pid):
        with suppress(OSError):
            # The id that clock_getcpuclockid gives.
            total += time.clock_gettime((~each << 3) | 2)
            fields = Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split()
            total += (int(fields[13]) + int(fields[14])) / TICKS
    return total


def _schedstat(pid: int, name: str) -> list[int]:
    tasks = (task for each in family(pid) for task in Path(f"/proc/{each}/task").iterdir())
    [task] = (task for task in tasks if (task / "comm").read_text() == f"{name}\n")
    return [int(field) for field in (task / "schedstat").read_text().split()]


def thread_cpu_seconds(pid: int, name: str) -> float:
    return _schedstat(pid, name)[0] / 1e9


def thread_runs(pid: int, name: str) -> int:
    """How often it has been put on a CPU."""
    return _schedstat(pid, name)[2]


def pss_bytes(pid: int, field: str = "Pss") -> int:
    total = 0
    for each in family(pid):
        with suppress(OSError):
            rollup = Path(f"/proc/{each}/smaps_rollup").read_text()
            total += sum(int(kib) << 10 for kib in re.findall(rf"^{field}: +(\d+)", rollup, re.M))
    return total
