"""Workloads on real kernels: another user's job, the keeper, and an OOM kill."""

from shlex import quote

import pytest

from marks import KERNEL_MATRIX
from stalls import Watcher, gpu_guest, hold_gpu

pytestmark = [pytest.mark.guest, pytest.mark.icount]

OPAQUE_ID = "sEKNKTV3WPV500"
CAP_DAC_READ_SEARCH, CAP_SYS_PTRACE = 1 << 2, 1 << 19
MIB = 1 << 20


def start_job(guest, cgroup, script):
    """Start a shell in a cgroup and a mount namespace of its own, holding the GPU."""
    guest.run(f"mkdir -p {cgroup}")
    job = guest.start(f"unshare -m sh -c {quote(f'echo $$ >{cgroup}/cgroup.procs; {script}')}")
    guest.wait_until(f"grep -x {job.pid} {cgroup}/cgroup.procs")
    hold_gpu(guest, job.pid)
    return job


def pid_of(guest, name):
    # A process can end between the listing and the read.
    [path] = guest.run(f"grep -slx {name} /proc/[0-9]*/comm", check=False).stdout.split()
    return int(path.split("/")[2])


def powers(guest, pid):
    """The uids and the capability sets of all of a process's threads."""
    lines = guest.run(f"cat /proc/{pid}/task/*/status").stdout.splitlines()
    rows = [line.split() for line in lines]
    uids = {int(uid) for name, *values in rows if name == "Uid:" for uid in values}
    return uids, {int(row[1], 16) for row in rows if row[0].startswith("Cap")}


class TestAnotherUsersJob:
    @pytest.fixture(scope="class", params=KERNEL_MATRIX)
    @classmethod
    def guest(cls, request, steadyd, standin_dir):
        with gpu_guest(steadyd, standin_dir, kernel=request.param, icount=3) as guest:
            job = start_job(
                guest,
                f"/sys/fs/cgroup/system.slice/slurmstepd.scope/{OPAQUE_ID}/step_0",
                """mount -t tmpfs -o size=64m shm /dev/shm
                dd if=/dev/zero of=/dev/shm/batch bs=1M count=2
                export SLURM_JOB_ID=4412
                exec /opt/setpriv --reuid=1000 --regid=1000 --clear-groups sleep 9999999""",
            )
            guest.wait_until(f"grep -x sleep /proc/{job.pid}/comm")
            yield guest

    def test_the_worker_sees_its_environment_and_dev_shm_with_only_two_capabilities(self, guest):
        with Watcher(guest, "ebpf") as watcher:
            watcher.wait_for_series('workload_info.*user="user"')
            metrics = watcher.metrics("workload_|source_state")
            assert metrics.get("steadyd_workload_info", workload="4412", kind="slurm") == 1
            assert metrics.get("steadyd_workload_shm_size_bytes") == 64 * MIB
            assert metrics.get("steadyd_workload_shm_used_bytes") == 2 * MIB
            assert metrics.state("workloads") == "ok"
            assert powers(guest, watcher.process.pid) == ({65534}, {0})
            for name in ("steadyd-keeper", "steadyd-jobs"):
                kept = CAP_DAC_READ_SEARCH | CAP_SYS_PTRACE
                assert powers(guest, pid_of(guest, name)) == ({65534}, {kept})
        guest.wait_until("! grep -s ^steadyd /proc/[0-9]*/comm | grep .")

    def test_without_them_the_size_is_known_and_the_rest_is_said_to_be_unknown(self, guest):
        with Watcher(guest, "unprivileged") as watcher:
            watcher.wait_for_series('workload_info.*user="user"')
            watcher.wait_for_series("source_problem_info.*CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH")
            metrics = watcher.metrics("workload_")
        assert metrics.get("steadyd_workload_info", workload=OPAQUE_ID, kind="slurm") == 1
        assert metrics.get("steadyd_workload_shm_size_bytes") == 64 * MIB
        assert metrics.get("steadyd_workload_shm_used_bytes") is None

    def test_a_killed_worker_gets_its_capabilities_back_and_a_killed_keeper_is_reported(
        self, guest
    ):
        with Watcher(guest, "ebpf") as watcher:
            watcher.wait_for_series("workload_shm_used_bytes")
            killed = pid_of(guest, "steadyd-jobs")
            guest.run(f"kill -KILL {killed}")
            # The failed state can pass between two scrapes, so this waits for the new worker.
            guest.wait_until(f"grep -slx steadyd-jobs /proc/[0-9]*/comm | grep -v /{killed}/")
            watcher.wait_for_series('source_state.*source="workloads",state="ok". 1')
            watcher.wait_for_series("workload_shm_used_bytes")
            guest.run(f"kill -KILL {pid_of(guest, 'steadyd-keeper')}")
            watcher.wait_for_series("source_problem_info.*keeper has ended")
            assert watcher.metrics("workload_info").get("steadyd_workload_info") == 1


@pytest.mark.parametrize(
    ("kernel", "cgroup", "job", "limit"),
    [
        ("6.12", "v2", "/sys/fs/cgroup/slurmstepd.scope/job_7", "memory.max"),
        ("6.1", "v1", "/sys/fs/cgroup/memory/slurm/job_7", "memory.limit_in_bytes"),
    ],
    ids=["v2", "v1"],
)
def test_an_oom_kill_is_scraped_for_a_minute_after_the_job_ends(
    steadyd, standin_dir, kernel, cgroup, job, limit
):
    guest = gpu_guest(steadyd, standin_dir, kernel=kernel, cgroup=cgroup, icount=3)
    with guest, Watcher(guest, "unprivileged") as watcher:
        guest.run(f"mkfifo /tmp/go && mkdir -p {job}")
        if cgroup == "v2":
            guest.write(f"{job}/../cgroup.subtree_control", "+memory")
        guest.write(f"{job}/{limit}", "16M")
        overreach = "read go </tmp/go; exec dd if=/dev/zero of=/dev/null bs=64M count=1"
        process = start_job(guest, f"{job}/step_0", overreach)
        watcher.wait_for_series('workload_oom_kills_total.workload="7". 0')
        guest.run("echo >/tmp/go")
        assert process.wait() == 137
        hold_gpu(guest)
        watcher.settle()
        guest.run(f"rmdir {job}/step_0 {job}")
        guest.sleep(50)
        assert watcher.metrics("workload_oom").get("steadyd_workload_oom_kills_total") == 1
        guest.sleep(15)
        assert watcher.metrics('workload_.*workload="7"').series == []
