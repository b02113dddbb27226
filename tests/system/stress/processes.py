"""The daemon's processes, as the kernel sees them."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from harness import wait_until

GPU_WORKER, WORKLOAD_WORKER, HISTORY_WORKER = "gpu-worker", "workload-worker", "history-worker"


def status(pid: int, key: str) -> int:
    """A number from /proc/PID/status, or 0 for a process that has ended."""
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith(f"{key}:"):
                return int(line.split()[1])
    return 0


def heap_kib(pid: int) -> int:
    """Resident anonymous memory. File pages come and go with the page cache, and cannot leak."""
    return status(pid, "RssAnon")


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def children(pid: int) -> list[int]:
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return [other for other in pids if status(other, "PPid") == pid]


def whole_heap_kib(daemon: int) -> int:
    """With its workers'."""
    return sum(map(heap_kib, [daemon, *children(daemon)]))


def worker(daemon: int, kind: str) -> int | None:
    for pid in children(daemon):
        with suppress(OSError):
            if kind.encode() in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
                return pid
    return None


def signal_worker(daemon: int, kind: str, number: signal.Signals) -> int | None:
    """Gives its pid, or `None` if there is no such worker now."""
    pid = worker(daemon, kind)
    if pid is not None:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
    return pid


def seconds_to_stop(process: subprocess.Popen[bytes]) -> float:
    """How long SIGTERM takes. It must exit with 0, and leave no worker running."""
    workers, started = children(process.pid), time.monotonic()
    process.terminate()
    code = process.wait(30)
    seconds = time.monotonic() - started
    assert code == 0
    wait_until("its workers to end", lambda: not any(map(heap_kib, workers)), timeout=5)
    print(f"SIGTERM took {seconds:.2f} s")
    return seconds
