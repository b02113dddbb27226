"""Fills a node's fixture tree with jobs, loaders, CPUs and bystanders, to weigh steadyd's work."""

import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .node import Node

SNAPSHOT = "6.12-memhigh-after"
LOADER = "pt_data_worker"
LOADERS_PER_JOB = 25
GPUS = 8
JOBS = "system.slice/slurmstepd.scope"
# From the top to where Slurm puts a job's processes.
BELOW_JOB = ("", "/step_0", "/step_0/user", "/step_0/user/task_0")
RANK_FILES = ("stat", "comm", "schedstat", "status", "environ", "maps", "root", "mountinfo")


def add_process(node: Node, pid: int, name: str, parent: int = 1) -> None:
    stat = f"{pid} ({name}) S {parent} 7 7 0 -1 4194304 5 0 0 0 30 12 0 0 20 0 3 0 999{' 0' * 30}\n"
    (directory := node.root / f"proc/{pid}").mkdir()
    for file, text in {
        "stat": stat,
        "comm": f"{name}\n",
        "schedstat": "420000000 7000000 90\n",
        "status": "Uid:\t1000\t1000\t1000\t1000\nCpus_allowed_list:\t0-15\n",
        "cgroup": "0::/user.slice\n",
    }.items():
        (directory / file).write_text(text)


def add_jobs(node: Node, jobs: Sequence[Sequence[int]]) -> None:
    """Each job's first pid uses a GPU. Their cgroups are copies of the snapshot's."""
    files = {path.name: path.read_text() for path in (node.root / "sys/fs/cgroup/high").iterdir()}
    files |= {
        "cgroup.events": "populated 1\nfrozen 0\n",
        "cgroup.procs": "",
        "cpuset.cpus.effective": "0-15\n",
        "io.stat": "259:0 rbytes=901120 wbytes=0 rios=22 wios=0 dbytes=0 dios=0\n",
        "memory.events.local": files["memory.events"],
        "memory.high": "max\n",
        "memory.max": "max\n",
        "memory.swap.current": "0\n",
    }
    groups = ["system.slice", JOBS]
    groups += [f"{JOBS}/job_{number}{below}" for number in range(len(jobs)) for below in BELOW_JOB]
    for group in groups:
        for name, text in files.items():
            node.write(f"sys/fs/cgroup/{group}/{name}", text)
    for number, pids in enumerate(jobs):
        leaf = f"{JOBS}/job_{number}{BELOW_JOB[-1]}"
        node.write(f"sys/fs/cgroup/{leaf}/cgroup.procs", "".join(f"{pid}\n" for pid in pids))
        node.write(f"sys/fs/cgroup/{JOBS}/job_{number}/memory.max", f"{64 << 30}\n")
        node.write(f"proc/{pids[0]}/cgroup", f"0::/{leaf}\n")
    on_gpus = (",".join(f"{pids[0]}:{4 << 30}" for pids in jobs[gpu::GPUS]) for gpu in range(GPUS))
    node.load_scenario("busy-8gpu", *(f"gpu.{n}.processes = {on}" for n, on in enumerate(on_gpus)))


def add_hardware(node: Node, cpus: int, numa_nodes: int) -> None:
    total, first, *rest = (node.root / "proc/stat").read_text().splitlines(keepends=True)
    each = (first.replace("cpu0", f"cpu{cpu}") for cpu in range(cpus))
    others = (line for line in rest if not line.startswith("cpu"))
    node.write("proc/stat", "".join([total, *each, *others]))
    zones = (node.root / "proc/buddyinfo").read_text()
    nodes = (re.sub(r"Node \d+", f"Node {number}", zones) for number in range(numa_nodes))
    node.write("proc/buddyinfo", "".join(nodes))
    for cpu in range(cpus):
        node.write(f"sys/devices/system/cpu/cpufreq/policy{cpu}/scaling_governor", "performance\n")


def populate(node: Node, *, jobs: int, cpus: int, numa_nodes: int, bystanders: int = 0) -> range:
    """A whole fixture node with 8 GPUs. Returns the pids that belong to no job."""
    node.load_snapshot(SNAPSHOT)
    add_hardware(node, cpus, numa_nodes)
    size = 1 + LOADERS_PER_JOB
    members = [range(1000 + job * size, 1000 + (job + 1) * size) for job in range(jobs)]
    for pids in members:
        add_process(node, pids[0], "python")
        for pid in pids[1:]:
            add_process(node, pid, LOADER, parent=pids[0])
    add_jobs(node, members)
    unrelated = range(100_000, 100_000 + bystanders)
    for pid in unrelated:
        add_process(node, pid, "bash")
    return unrelated


def populate_with_real(node: Node, jobs: Sequence[Sequence[int]]) -> None:
    """Real kernel files and real processes. Tests may not make cgroups, so those are fixtures."""
    node.load_snapshot(SNAPSHOT)
    for name in ("vmstat", "meminfo", "buddyinfo", "stat", "pressure", "sys", "swaps", "uptime"):
        _link(node, f"proc/{name}")
    _link(node, "proc/self")
    _link(node, "proc/diskstats")
    _link(node, "sys/kernel")
    _link(node, "dev/shm")
    for first, *loaders in jobs:
        for name in (*RANK_FILES, "task"):
            _link(node, f"proc/{first}/{name}")
        for pid in loaders:
            _link(node, f"proc/{pid}")
    add_jobs(node, jobs)


@contextmanager
def stalled(node: Node, jobs: int) -> Iterator[None]:
    """Meanwhile, every job waits for a CPU a fifth of the time."""
    done, started = threading.Event(), time.monotonic()

    def raise_pressure() -> None:
        while not done.wait(0.5):
            total = round((time.monotonic() - started) * 200_000)
            for number in range(jobs):
                line = f"some avg10=20.00 avg60=20.00 avg300=20.00 total={total}\n"
                node.write(f"sys/fs/cgroup/{JOBS}/job_{number}/cpu.pressure", line)

    (thread := threading.Thread(target=raise_pressure)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _link(node: Node, path: str) -> None:
    place = node.root / path
    if place.exists():
        place.rename(place.with_name(f"{place.name}.unused"))
    place.parent.mkdir(exist_ok=True)
    place.symlink_to(Path("/") / path)
