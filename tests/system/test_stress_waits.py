"""What can go wrong while it looks at a rank's tasks or a port's files, on a real kernel."""

import base64
import gzip
import itertools
import json
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path
from shlex import quote

import pytest

from lab import storage
from lab.host import call
from lab.programs import FLAGS
from lab.stage import CGROUP_ROOT
from stalls import Watcher, gpu_guest
from stalls.gpu import SCENARIO
from stress.guests import OWN, alive, assert_fresh, seconds_to_stop, size

pytestmark = [pytest.mark.guest, pytest.mark.icount]

GPUS = 4
PORTS = "/sys/class/infiniband"
# Of one rank, its main thread among them.
MOST_THREADS, MOST_DESCENDANTS = 256, 143
GROWTH_KIB = 1024
NEVER_MS = 2_000_000

numbers = itertools.count(1)


@pytest.fixture(scope="module")
def guest(steadyd, standin_dir, tmp_path_factory):
    crowd = tmp_path_factory.mktemp("crowd") / "crowd"
    call("cc", *FLAGS, "-o", crowd, Path(__file__).parent / "stress/crowd.c")
    modules = [*storage.NFS_MODULES, *storage.FUSE_MODULES, "ib_core"]
    options = {"icount": 3, "memory_mb": 1024, "modules": modules}
    with gpu_guest(steadyd, standin_dir, binaries={"/bin/crowd": crowd}, **options) as guest:
        yield guest


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def watcher(guest):
    starve(guest)
    with Watcher(guest, "ebpf") as watcher:
        yield watcher
        print(watcher.process.log())


@contextmanager
def job(guest, script):
    """Gives its pid. It has a cgroup and mounts of its own."""
    cgroup = f"{CGROUP_ROOT}/job{next(numbers)}"
    guest.run(f"mkdir {cgroup}")
    script = f"set -e; echo $$ >{cgroup}/cgroup.procs; {script}"
    process = guest.start(f"unshare -m sh -c {quote(script)}")
    try:
        guest.wait_until(f"grep -x {process.pid} {cgroup}/cgroup.procs")
        yield process.pid
    finally:
        guest.write(f"{cgroup}/cgroup.kill", "1")


def starve(guest, *pids):
    """Each holds a GPU that idles, which is what makes the daemon look at its tasks."""
    lines = [f"gpus = {GPUS}", "gpu.*.utilization = 0"]
    lines += [f"gpu.{index}.processes = {pid}:{1 << 30}" for index, pid in enumerate(pids)]
    scenario = "".join(f"{line}\n" for line in lines)
    guest.run(f"cat >{SCENARIO}.new && mv {SCENARIO}.new {SCENARIO}", stdin=scenario.encode())


def looks(watcher, seconds):
    """What the daemon sees in the next seconds: by rank, the tasks of each window."""
    path = f"/tmp/{next(numbers)}.rec"
    done = watcher.command(f"record {path} --for {seconds}s")
    assert done.code == 0, done.stderr
    text = gzip.decompress(base64.b64decode(watcher.guest.run(f"base64 {path}").stdout))
    frames = (json.loads(line).get("frame", {}) for line in text.splitlines())
    found = defaultdict(list)
    for look in (look for frame in frames for look in frame.get("looks", [])):
        for rank in look["ranks"]:
            found[rank["pid"]].append(rank["tasks"])
    return found


def hung_threads(guest):
    """How many of steadyd's threads wait for a FUSE server."""
    channels = f"for status in {OWN}; do cat ${{status%/*}}/task/*/wchan; done; true"
    return guest.run(channels).stdout.count("request_wait_answer")


def test_a_rank_with_thousands_of_threads_is_looked_at_within_the_budget(guest, watcher, stack):
    rank = stack.enter_context(job(guest, "exec crowd threads 3000"))
    guest.wait_until(f"grep -x crowded /proc/{rank}/comm")
    alone = size(guest)
    starve(guest, rank)
    guest.sleep(4)
    windows = looks(watcher, 4)[rank]
    after = size(guest)
    samples = [sum(task["samples"] for task in tasks) for tasks in windows]
    print(f"{alone} with no rank, then {after}; samples a second: {samples}")

    assert len(windows) >= 2
    assert {len(tasks) for tasks in windows} == {MOST_THREADS + MOST_DESCENDANTS}
    assert 50 < sum(samples) / len(samples) < 350
    assert after.heap_kib < alone.heap_kib + 4 * GROWTH_KIB
    assert_fresh(watcher)
    assert seconds_to_stop(watcher) < 2


def test_tasks_that_end_or_start_a_program_while_looked_at_leave_nothing(guest, watcher, stack):
    def descriptors():
        return int(guest.run(f"ls /proc/{worker}/fd | wc -l").stdout)

    brief, restless, headless = ranks = [
        stack.enter_context(job(guest, f"exec crowd {mode}"))
        for mode in ("brief", "restless", "headless")
    ]
    starve(guest, *ranks)
    early = looks(watcher, 7)
    [worker] = guest.run("grep -lx steadyd-jobs /proc/[0-9]*/comm | cut -d/ -f3").stdout.split()
    before = size(guest)
    late = looks(watcher, 8)
    after, held = size(guest), descriptors()
    seen = {task["id"] for tasks in late[brief] for task in tasks}
    print(f"{len(seen)} tasks came and went; {before}, then {after} and {held} descriptors")

    assert len(seen) > 50
    assert len(seen & {task["id"] for task in late[brief][-1]}) < len(seen) / 2
    assert min(len(late[brief]), len(late[restless])) >= 5
    assert early[headless] and not late[headless]
    assert (after.threads, after.processes) == (before.threads, before.processes)
    assert after.heap_kib < before.heap_kib + GROWTH_KIB
    assert_fresh(watcher)

    # The same worker has let go of the three files that it keeps open for each task.
    starve(guest, restless)
    guest.sleep(5)
    assert descriptors() < 20 < held
    assert seconds_to_stop(watcher) < 2


class TestAPortWhoseFilesHang:
    @pytest.fixture(autouse=True)
    def ports(self, guest):
        guest.run(f"""set -e
            mount -t tmpfs -o mode=755 tmpfs {PORTS}
            for port in {PORTS}/mlx5_0/ports/1 {PORTS}/mlx5_1/ports/1; do
                mkdir -p $port/counters && cd $port
                echo 4: ACTIVE >state && echo 5: LinkUp >phys_state && echo InfiniBand >link_layer
                echo 0 >counters/link_downed
            done
        """)
        yield
        guest.run(f"umount -l {PORTS}")

    @staticmethod
    @contextmanager
    def hanging(guest, *, is_killable):
        """Puts a FUSE server that never answers over mlx5_0's port.

        No signal ends a wait for a request that the server has taken. Nor does one end a wait for
        an adapter's firmware.
        """
        port = f"{PORTS}/mlx5_0/ports/1"
        server = guest.start(f"storage fuse {port} {NEVER_MS}")
        try:
            guest.wait_until(f"grep {port} /proc/mounts")
            if is_killable:
                guest.run(f"kill -STOP {server.pid}")
            yield
        finally:
            guest.run(f"umount -l {port}")
            server.stop("KILL")

    def test_it_costs_only_itself_and_heals(self, guest, watcher):
        def up():
            return {s.labels["device"]: s.value for s in watcher.metrics("rdma_port_up").series}

        watcher.wait_for_series('rdma_port_downs_total.*"mlx5_0"')
        with self.hanging(guest, is_killable=False):
            guest.sleep(12)
            before = size(guest)
            guest.write(f"{PORTS}/mlx5_1/ports/1/counters/link_downed", "1\n")
            guest.sleep(22)
            metrics, after = watcher.metrics("rdma_port_downs|source_state|fitness"), size(guest)
            print(f"{before}, then {after}")

            assert hung_threads(guest) == 1
            assert up() == {"mlx5_1": 1}
            assert metrics.get("steadyd_rdma_port_downs_total", device="mlx5_1") == 1
            assert metrics.state("rdma") == "failed"
            assert metrics.get("steadyd_fitness", verdict="fit") == 0
            assert after.threads == before.threads
            assert after.heap_kib < before.heap_kib + GROWTH_KIB
            assert_fresh(watcher, but=["rdma"])
        guest.sleep(12)
        assert up() == {"mlx5_0": 1, "mlx5_1": 1}
        assert_fresh(watcher)

        with self.hanging(guest, is_killable=True):
            guest.sleep(4)
            assert hung_threads(guest) == 1
            assert seconds_to_stop(watcher) < 2

    def test_a_read_that_cannot_be_killed_does_not_hold_up_a_stop(self, guest, watcher):
        with self.hanging(guest, is_killable=False):
            guest.sleep(4)
            assert hung_threads(guest) == 1
            assert seconds_to_stop(watcher, leaving=["rdma-port"]) < 2


def test_jobs_whose_files_hang_beyond_a_kill_cost_only_two_workers(guest, watcher, stack):
    """As when containers' images are mounted with FUSE, from storage that has died."""
    servers, stuck = [], []
    for image in ("/mnt/image1", "/mnt/image2", "/mnt/image3"):
        guest.run(f"mkdir {image}")
        servers.append(stack.enter_context(guest.start(f"storage fuse {image} {NEVER_MS}")))
        guest.wait_until(f"grep {image} /proc/mounts")
        stack.callback(guest.run, f"umount -l {image}")
        pid = stack.enter_context(job(guest, f"mount -o bind {image} /dev; exec sleep 6000"))
        guest.wait_until(f"grep -x sleep /proc/{pid}/comm")
        stuck.append(pid)
    starve(guest, *stuck)
    guest.sleep(20)
    assert hung_threads(guest) == 2
    assert_fresh(watcher, but=["workloads"])
    assert seconds_to_stop(watcher, leaving=["steadyd-jobs"]) < 2
    assert hung_threads(guest) == 2

    for server in servers:
        server.stop("KILL")
    guest.sleep(1)
    assert alive(guest) == set()


# Last, since the mount stays dead.
def test_jobs_that_live_on_a_dead_mount_cost_no_source_and_no_other_job(guest, watcher, stack):
    def shm_sizes():
        return len(watcher.metrics("workload_shm_size_bytes").series)

    storage.mount_nfs(guest)
    on_the_mount = f"""
        mkdir -p {storage.NFS}/$$/shm; cd {storage.NFS}/$$; mount -o bind shm /dev/shm
        mkfifo /tmp/silent$$; exec >>log 2>&1 <>/tmp/silent$$
        while :; do echo step; : >checkpoint$((step += 1)); read -t 1 _ || true; done
    """
    stuck = [stack.enter_context(job(guest, on_the_mount)) for _ in range(GPUS - 1)]
    healthy = stack.enter_context(job(guest, "exec sleep 6000"))
    starve(guest, *stuck, healthy)
    guest.sleep(12)
    assert shm_sizes() == GPUS
    before = size(guest)

    storage.stop_nfs_server(guest)
    for _ in range(8):
        guest.sleep(3)
        assert_fresh(watcher)
    found, after = looks(watcher, 3), size(guest)
    print(f"{before}, then {after}")

    log = watcher.process.log()
    for pid in stuck:
        assert log.count(f"reading the files of pid {pid} hung") == 1
        [main] = found[pid][-1]
        assert [sleep for sleep, _ in main["sleeps"]] in (["Remote"], ["File"])
    assert found[healthy] and shm_sizes() == 1
    assert after.processes == before.processes
    assert after.heap_kib < before.heap_kib + GROWTH_KIB
    assert seconds_to_stop(watcher) < 2

    # A daemon that starts now meets them anew, and is stopped while its worker hangs.
    with Watcher(guest, "ebpf") as successor:
        guest.wait_until("""
            cd $(dirname $(grep -lx steadyd-jobs /proc/[0-9]*/comm)) && grep rpc_wait wchan
        """)
        assert_fresh(successor)
        assert seconds_to_stop(successor) < 2
