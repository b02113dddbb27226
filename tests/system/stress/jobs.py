"""Jobs in a fixture tree, and processes that report for them."""

import json
import os
import shutil
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from harness import Node

PRESSURE = "some avg10=0.00 avg60=0.00 avg300=0.00 total={}\n"


def add_job(node: Node, pid: int, cgroup: str, started: int = 100) -> None:
    node.write(f"sys/fs/cgroup{cgroup}/cgroup.procs", f"{pid}\n")
    node.write(f"sys/fs/cgroup{cgroup}/memory.stat", "anon 4096\nfile 0\n")
    node.write(f"sys/fs/cgroup{cgroup}/memory.events", "high 0\nmax 0\noom_kill 0\n")
    set_pressure(node, cgroup, 0)
    node.write(f"proc/{pid}/status", "Uid:\t1000\t1000\t1000\t1000\nCpus_allowed_list:\t0-3\n")
    node.write(f"proc/{pid}/environ", "HOME=/home/ada\0")
    stat = f"{pid} (python) S 1 1 1 0 -1 0 0 0 0 0 5 5 0 0 20 0 1 0 {started} 0 0\n"
    node.write(f"proc/{pid}/stat", stat)
    node.write(f"proc/{pid}/cgroup", f"0::{cgroup}\n")


def remove_job(node: Node, pid: int, cgroup: str) -> None:
    shutil.rmtree(node.root / f"proc/{pid}")
    shutil.rmtree(node.root / f"sys/fs/cgroup{cgroup}")


def set_pressure(node: Node, cgroup: str, io_microseconds: int) -> None:
    for resource, total in (("cpu", 0), ("memory", 0), ("io", io_microseconds)):
        node.write(f"sys/fs/cgroup{cgroup}/{resource}.pressure", PRESSURE.format(total))


def busy_node(node: Node) -> None:
    """Four busy GPUs, a kernel log, and the job `/train` on all of them."""
    node.load_snapshot("6.12-idle")
    node.load_scenario("training", "gpu.*.processes = 4100:1000")
    node.write("dev/kmsg", "")
    node.write("dev/shm/batch", "")
    node.write("etc/passwd", "ada:x:1000:1000::/:/bin/sh\n")
    add_job(node, 4100, "/train")


def reporter_socket(node: Node) -> Path:
    return node.flags["--path.runtime"] / "reporter.sock"


def message(steps: int) -> bytes:
    """What a rank sends after so many steps of 0.1 s."""
    buckets = [0, 0, 0, steps, *[0] * 8]
    timing = {"count": steps, "seconds": steps / 10, "buckets": buckets, "recent": [[0.1, 0.0]]}
    pool = {"index": 0, "allocated_bytes": 1 << 30, "reserved_bytes": 1 << 31}
    fields = {"v": 1, "framework": "torch", "version": "2.6.0", "rank": 0, "steps": timing}
    return json.dumps(fields | {"loader_wait_seconds": steps / 100, "devices": [pool]}).encode()


class Reporter:
    """A process of its own, since the daemon asks the kernel who sent each datagram."""

    def __init__(
        self, node: Node, pause: float = 0.1, payload: Callable[[int], bytes] = message
    ) -> None:
        parent = os.getpid()
        self.pid = os.fork()
        if self.pid:
            return
        try:
            sender, path = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM), reporter_socket(node)
            steps = 20
            while os.getppid() == parent:
                steps += 1
                with suppress(OSError):
                    sender.sendto(payload(steps), str(path))
                if pause:
                    time.sleep(pause)
        finally:
            os._exit(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
