"""Real daemons on fixture trees, with a run across them and something for every panel."""

import json
import os
import re
import socket
import threading
import time
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness import Node, Prometheus
from harness.populate import add_process

from . import ports
from .model import RECORDING_RULES

RUN, OTHER_RUN = "4412", "4413"
# Each Slurm job's user, by id and by name, its account and its name.
OWNERS = {RUN: (0, "root", "nlp", "pretrain"), OTHER_RUN: (1001, "ada", "vision", "notebook")}
# Two runs of one pod each have this name.
POD_RUN, NAMESPACES = "tune", ("speech", "search")
JOBS = "system.slice/slurmstepd.scope"
GIB = 1 << 30
STEP_SECONDS = 0.4
STEP_BOUNDS = (0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60)
# The kernel names the sender of a datagram, so this process has to be the run's rank.
PID = os.getpid()
# Another run's process, and a second rank of this run.
NEIGHBOUR, PEER = PID + 1, PID + 2
POD = PID + 3
MOUNT = "/datasets"
ROUND_TRIP_MS = 40
SAVE_EVERY_SECONDS = 5
DISK = "/scratch"
# The run's GPUs on a node that waits for the slow one.
SPINS = [
    f"gpu.{gpu}.{reading}"
    for gpu in range(6)
    for reading in ("power_mw = 120000", "memory_utilization = 0", "gpm.dram = 0", "gpm.tensor = 0")
]
HUNG_TASK = "INFO: task python:4100 blocked for more than 120 seconds."


class Trainer:
    """A node with a rank of the run on its first six GPUs. Shares are of wall-clock time."""

    def __init__(
        self,
        node: Node,
        rank: int,
        *gpus: str,
        loader: float = 0.01,
        nfs: float = 0,
        own_code: float = 0.02,
        reads_log: bool = True,
        namespace: str = "",
        **pressure: float,
    ) -> None:
        self.node, self.rank, self.loader, self.pressure = node, rank, loader, pressure
        self.nfs, self.own_code = nfs, own_code
        self.oom_kills = 0
        node.load_snapshot("6.12-idle")
        self._vmstat = (node.root / "proc/vmstat").read_text()
        node.write("etc/steadyd/steadyd.toml", '[policy]\nprofile = "steady"\n')
        node.write("dev/kmsg", "").chmod(0o644 if reads_log else 0)
        node.write("proc/uptime", "9000.00 0.00\n")
        ports.add(node)
        self._add_job(RUN, PID)
        self._add_job(RUN, PEER)
        self._add_job(OTHER_RUN, NEIGHBOUR)
        users = (f"{name}:x:{uid}:{uid}::/:\n" for uid, name, *_ in OWNERS.values())
        node.write("etc/passwd", "".join(users))
        if namespace:
            self._add_pod(namespace)
        held = [f"gpu.{gpu}.processes = {PID}:{60 * GIB}" for gpu in range(6)]
        node.load_scenario("busy-8gpu", "gpu.*.processes =", "gpu.*.utilization = 99", *held, *gpus)
        self._started = time.monotonic()
        self._steps = 0
        self._write_counters(0)
        self.daemon = node.start()

    def _add_pod(self, namespace: str) -> None:
        uid = f"1f2e3d4c-0000-4111-8222-{self.rank:012}"
        add_process(self.node, POD, "python")
        self.node.write(f"proc/{POD}/cgroup", f"0::/kubepods/pod{uid}/{POD:064}\n")
        self.node.write(f"var/log/pods/{namespace}_{POD_RUN}-worker-0_{uid}/main/0.log", "")

    def _add_job(self, job: str, pid: int) -> None:
        uid, _, account, name = OWNERS[job]
        environ = {
            "RANK": self.rank + 4 * (pid == PEER),
            "WORLD_SIZE": 8,
            "SLURM_JOB_ID": job,
            "SLURM_JOB_ACCOUNT": account,
            "SLURM_JOB_NAME": name,
            "SLURM_JOB_GPUS": "0,1,2,3,4,5" if job == RUN else "6,7",
        }
        files = {
            "cgroup": f"0::/{JOBS}/job_{job}\n",
            "stat": f"{pid} (python) S 1 7 7 0 -1 0 5 0 0 0 30 12 0 0 20 0 3 0 999 1 2\n",
            "status": f"Uid:\t{uid}\t{uid}\t{uid}\t{uid}\nCpus_allowed_list:\t0-31\n",
            "environ": "".join(f"{key}={value}\0" for key, value in environ.items()),
            "root/dev/shm/batch": "",
            "mountinfo": f"31 1 0:52 / {MOUNT} rw - nfs4 filer:/data rw,vers=4.2\n"
            f"32 1 259:1 / {DISK} rw - ext4 /dev/nvme0n1 rw\n",
            "fdinfo/3": "pos:\t0\nflags:\t0100001\nmnt_id:\t32\n",
            f"task/{pid}/wchan": "rpc_wait_bit_killable" if self.nfs and pid == PID else "0",
        }
        files[f"task/{pid}/stat"] = files["stat"]
        for name, text in files.items():
            self.node.write(f"proc/{pid}/{name}", text)
        (descriptors := self.node.root / f"proc/{pid}/fd").mkdir()
        (descriptors / "3").symlink_to(self.node.write("train.log", ""))
        files = {
            "memory.max": f"{512 * GIB}\n",
            "memory.stat": f"anon {(200 + 40 * self.rank) * GIB}\nfile {90 * GIB}\nshmem {GIB}\n",
            "cpu.max": "2400000 100000\n",
            "cpu.stat": "nr_throttled 0\nthrottled_usec 0\n",
        }
        for name, text in files.items():
            self.node.write(f"sys/fs/cgroup/{JOBS}/job_{job}/{name}", text)

    def tick(self) -> None:
        elapsed = time.monotonic() - self._started
        self._write_counters(elapsed)
        # Like the reporter, it drops what the socket cannot take.
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
            path = str(self.node.root / "run/steadyd/reporter.sock")
            sender.sendto(self._datagram(elapsed), socket.MSG_DONTWAIT, path)

    def _write_counters(self, elapsed: float) -> None:
        job = f"sys/fs/cgroup/{JOBS}/job_{RUN}"
        for resource in ("cpu", "memory", "io"):
            total = int(self.pressure.get(resource, 0) * elapsed * 1e6)
            text = f"some avg10=0 total={total}\nfull avg10=0 total=0\n"
            self.node.write(f"{job}/{resource}.pressure", text)
            self.node.write(f"proc/pressure/{resource}", text)
        self.node.write(f"{job}/memory.events", f"high 0\nmax 0\noom_kill {self.oom_kills}\n")
        stalls = int(self.pressure.get("memory", 0) * elapsed * 200)
        counters = {"compact_stall": stalls, "thp_fault_fallback": stalls}
        counters |= {"thp_fault_alloc": int(elapsed * 90), "oom_kill": self.oom_kills}
        vmstat = self._vmstat
        for name, value in counters.items():
            vmstat = re.sub(rf"(?m)^{name} \d+", f"{name} {value}", vmstat)
        self.node.write("proc/vmstat", vmstat)
        for pid, running in ((PID, 1 - self.nfs), (PEER, 1)):
            ran = int(running * elapsed * 1e9)
            self.node.write(f"proc/{pid}/task/{pid}/schedstat", f"{ran} 0 1\n")
        self.node.write("proc/self/mountstats", _mountstats(int(elapsed * 100)))
        ports.count(self.node, elapsed)

    def _datagram(self, elapsed: float) -> bytes:
        before, self._steps = self._steps, int(elapsed / STEP_SECONDS)
        buckets = [0] * 12
        buckets[bisect_left(STEP_BOUNDS, STEP_SECONDS)] = self._steps
        steps = {"count": self._steps, "seconds": self._steps * STEP_SECONDS, "buckets": buckets}
        recent = [[STEP_SECONDS, 0]] * min(self._steps - before, 64)
        pool = {
            "allocated_bytes": (40 + self.rank) * GIB,
            "peak_allocated_bytes": 52 * GIB,
            "reserved_bytes": 58 * GIB,
            "inactive_split_bytes": (1 + self.rank) * GIB,
            "retries": 0,
            "ooms": 0,
        }
        doing = {"input": self.loader, "host_code": self.own_code, "checkpoint": 0.04, "gc": 0.01}
        doing |= {"model": 0.2, "copy": 0.8 - sum(doing.values())}
        profile = {
            "sampled": True,
            "seconds": {activity: share * elapsed for activity, share in doing.items()},
            "checkpoints": {"count": int(elapsed / SAVE_EVERY_SECONDS), "seconds": 0.2},
            "recompiles": {"count": 2},
        }
        uuid = "GPU-00000000-0000-0000-0000-00000000000"
        message = {
            "v": 1,
            "framework": "torch",
            "rank": self.rank,
            "steps": steps | {"recent": recent, "since_last": 0},
            "loader_wait_seconds": self.loader * elapsed,
            "loaders": [{"workers": 4, "worker_bytes": (2 + self.rank) * GIB}],
            "profile": profile,
            "devices": [{"index": gpu, "uuid": f"{uuid}{gpu}", **pool} for gpu in range(6)],
        }
        return json.dumps(message).encode()


def _mountstats(reads: int) -> str:
    """NFS 4.2 reads with READ_PLUS, and leaves READ at 0."""
    waited = reads * ROUND_TRIP_MS
    return (
        f"device filer:/data mounted on {MOUNT} with fstype nfs4 statvers=1.1\n"
        "\topts:\trw,vers=4.2\n\tage:\t9\n\tcaps:\tcaps=0x0\n\tsec:\tflavor=1\n"
        f"\tevents:\t{'0 ' * 27}\n\tbytes:\t{'0 ' * 8}\n\tper-op statistics\n"
        "READ: 0 0 0 0 0 0 0 0 0\n"
        f"READ_PLUS: {reads} {reads} 0 5 5 {reads} {waited} {waited + reads} 0\n\n"
    )


@dataclass(frozen=True)
class Cluster:
    prometheus: Prometheus
    slow: Trainer
    # These two look worse than the slow node, and do not hold the run back.
    shared: Trainer
    absorbing: Trainer
    down: str


@contextmanager
def cluster(steadyd: Path, standin_dir: Path, directory: Path) -> Iterator[Cluster]:
    with ExitStack() as stack:
        nodes = [stack.enter_context(Node(steadyd, standin_dir)) for _ in range(4)]
        # The other run was given two GPUs, and uses one.
        neighbour = f"gpu.6.processes = {NEIGHBOUR}:{GIB}", "gpu.6.utilization = 45"
        nodes[0].write(f"sys/fs/cgroup/{JOBS}/job_{OTHER_RUN}/cgroup.procs", f"{NEIGHBOUR}\n")
        shared = Trainer(nodes[0], 0, *SPINS, *neighbour, "gpu.7.utilization = 0", reads_log=False)
        pod = f"gpu.6.processes = {POD}:{GIB}", "gpu.6.utilization = 90", "gpu.7.utilization = 0"
        starved = "gpu.*.utilization = 55", *pod, "gpu.7.lost = true"
        # Always busy, and yet it gets no more done than the late rank's GPUs.
        spinning = f"gpu.5.processes = {PEER}:{60 * GIB}", "gpu.5.utilization = 100"
        fabric = "gpu.*.fabric.state = 3", "gpu.*.fabric.health = 1", "gpu.4.fabric.health = 3"
        gpus = *starved, *spinning, *fabric
        first, second = NAMESPACES
        slow = Trainer(nodes[1], 1, *gpus, namespace=first, loader=0.4, nfs=0.45, memory=0.25)
        absorbing = Trainer(nodes[2], 2, *SPINS, *pod, namespace=second, own_code=0.3, io=0.6)
        trainers = [shared, slow, absorbing]
        nodes[3].load_snapshot("6.12-idle")
        down = nodes[3].start()
        targets = [down.address, *(each.daemon.address for each in trainers)]
        rules = directory / "recording.yml"
        rules.write_text(RECORDING_RULES.read_text().replace("interval: 5m", "interval: 2s"))
        prometheus = stack.enter_context(Prometheus(directory, targets, [rules]))
        stack.enter_context(_training(trainers))

        # Events must follow a first scrape, to show as changes.
        prometheus.wait_for("count(steadyd_oom_kills_total) == 4")
        prometheus.wait_for("count(steadyd_workload_oom_kills_total) >= 3")
        down.stop()
        slow.oom_kills = 1
        slow.node.tell_driver("gpu.2.xid = 31")
        with open(slow.node.root / "dev/kmsg", "a") as log:
            log.write(f"3,1,{int(time.monotonic() * 1e6)},-;{HUNG_TASK}\n")
        slow.node.run("enforce", "--once")
        yield Cluster(prometheus, slow, shared, absorbing, down.address)


@contextmanager
def _training(trainers: list[Trainer]) -> Iterator[None]:
    stop = threading.Event()

    def train() -> None:
        while not stop.wait(0.25):
            for trainer in trainers:
                trainer.tick()

    thread = threading.Thread(target=train)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
