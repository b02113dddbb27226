"""The lab itself. Its recipes are tested through the daemon."""

import random
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

from lab import Guest, LabError, Recipe, Trainer
from marks import KERNEL_MATRIX

pytestmark = pytest.mark.guest


def uptime(guest: Guest) -> float:
    return float(guest.read("/proc/uptime").split()[0])


@pytest.fixture(scope="module")
def library(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A shared object that needs libm, as nothing else in the guest does."""
    path = tmp_path_factory.mktemp("library") / "libwave.so"
    source = b"#include <math.h>\ndouble wave(double x) { return sin(x); }"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-lm", "-o", path], input=source, check=True
    )
    return path


@pytest.fixture(scope="class", params=KERNEL_MATRIX)
def guest(request: pytest.FixtureRequest, library: Path) -> Iterator[Guest]:
    with Guest(
        kernel=request.param,
        binaries={"/opt/env": Path("/usr/bin/env"), "/opt/libwave.so": library},
        files={"/var/lib/site/index.html": "hello\n", "/bin/greet": "#!/bin/sh\necho hi $1\n"},
        swap_mb=128,
        data_mb=1024,
    ) as booted:
        yield booted


class TestEachKernel:
    def test_the_chosen_kernel_boots_with_its_disks_and_mounts(self, guest: Guest) -> None:
        assert guest.run("uname -r").stdout.startswith(f"{guest.kernel}.")
        assert "/dev/nvme" in guest.read("/proc/swaps")
        mounts = {
            line.split()[1]: line.split()[2] for line in guest.read("/proc/mounts").splitlines()
        }
        assert mounts["/sys/fs/cgroup"] == "cgroup2"
        assert mounts["/data"] == "ext4"
        assert {mounts[path] for path in ("/dev/shm", "/run", "/tmp", "/var/lib")} == {"tmpfs"}

    def test_a_command_gives_its_code_and_both_streams(self, guest: Guest) -> None:
        result = guest.run("greet you; echo oh >&2; exit 3", check=False)
        assert (result.code, result.stdout, result.stderr) == (3, "hi you\n", "oh\n")
        with pytest.raises(LabError, match=r"exited with 1\n.*No such file"):
            guest.read("/missing")

    def test_a_timeout_shows_the_console_and_spares_the_guest(self, guest: Guest) -> None:
        guest.write("/dev/kmsg", "<2>last words\n")
        with pytest.raises(LabError, match=r"(?s)did not finish in 0.5 s.*last words"):
            guest.run("sleep 1000", timeout=0.5)
        assert guest.run("echo alive").stdout == "alive\n"

    def test_any_bytes_survive_the_trip(self, guest: Guest) -> None:
        data = random.Random(0).randbytes(100_000)
        guest.write("/tmp/a folder/data", data)
        assert guest.run("cat '/tmp/a folder/data'").raw_stdout == data

    def test_only_root_changes_a_setting(self, guest: Guest) -> None:
        guest.write("/proc/sys/vm/swappiness", "7")
        assert guest.run("id -un", user="user").stdout == "user\n"
        assert guest.run("echo 9 >/proc/sys/vm/swappiness", user="user", check=False).code != 0
        assert guest.read("/proc/sys/vm/swappiness") == "7\n"

    def test_programs_and_shared_objects_bring_their_libraries(self, guest: Guest) -> None:
        result = guest.run("LD_PRELOAD=/opt/libwave.so /opt/env echo loaded")
        assert (result.stdout, result.stderr) == ("loaded\n", "")

    def test_a_background_server_answers_on_loopback_until_stopped(self, guest: Guest) -> None:
        server = guest.start("httpd -f -vv -p 127.0.0.1:8080 -h /var/lib/site", user="user")
        fetch = "wget -qO- http://127.0.0.1:8080/"
        guest.wait_until(fetch)
        assert guest.run(fetch).stdout == "hello\n"
        assert guest.read(f"/proc/{server.pid}/cmdline").startswith("httpd\0")
        assert "url:/" in server.log()
        assert server.poll() is None
        assert server.stop("INT") == 130
        assert guest.run(fetch, check=False).code != 0

    def test_a_background_process_gets_its_variables_and_keeps_its_code(self, guest: Guest) -> None:
        process = guest.start("WORD='a b' sh -c 'echo $WORD; exit 4'")
        assert (process.wait(), process.log(), process.stop()) == (4, "a b\n", 4)

    def test_the_clock_runs_on_through_a_pause(self, guest: Guest) -> None:
        before = uptime(guest)
        guest.pause(1)
        assert uptime(guest) - before >= 0.99

    def test_a_recipe_measures_its_victim_and_leaves_nothing_behind(self, guest: Guest) -> None:
        with Recipe(guest, "cpu_limit", seconds=1) as recipe:
            members = guest.read(f"{recipe.cgroup}/cgroup.procs").split()
            assert set(map(int, members)) == {recipe.pid, *recipe.worker_pids}
            outcome = recipe.go()
        assert outcome.deltas["cpu.stat nr_throttled"] > 0
        assert min(outcome.lost, outcome.psi("cpu")) > outcome.total / 4
        assert guest.run(f"pidof victim || test -e {recipe.cgroup}", check=False).code != 0

    @pytest.mark.parametrize("hidden", [True, False])
    def test_a_trainers_gpu_idles_only_if_its_queue_empties(
        self, guest: Guest, hidden: bool
    ) -> None:
        trainer = Trainer("/run/scenario", "owner = {pid}", hidden=hidden)
        with Recipe(guest, "disk_io", seconds=2, trainer=trainer) as recipe:
            assert guest.read(f"/proc/{recipe.worker_pids[0]}/comm") == "pt_data_worker\n"
            assert guest.read("/run/scenario").startswith(f"owner = {recipe.pid}\n")
            with guest.start("sh -c 'while grep util /run/scenario; do sleep 0.2; done'") as watch:
                outcome = recipe.go()
                percents = [int(line.split()[-1]) for line in watch.log().splitlines()]
        assert outcome.psi("io") > 0.2
        assert (outcome.gpu_idle < outcome.total / 4) == hidden
        assert (statistics.median(filter(None, percents)) > 75) == hidden


def test_under_icount_time_waits_for_the_host_and_sleeps_are_skipped() -> None:
    with Guest(icount=0) as guest:
        before = uptime(guest)
        time.sleep(2)
        assert uptime(guest) - before < 2
        guest.run("sleep 120", timeout=60)
        assert uptime(guest) - before >= 120


def test_an_old_style_node_boots_and_its_crash_is_reported() -> None:
    with Guest(kernel="6.1", cpus=2, cgroup="v1", cmdline="psi=0") as guest:
        assert guest.run("nproc").stdout == "2\n"
        assert ":memory:/" in guest.read("/proc/self/cgroup")
        assert "cgroup2" not in guest.read("/proc/mounts")
        assert guest.run("cat /proc/pressure/cpu", check=False).code != 0
        with pytest.raises(LabError, match=r"(?s)stopped answering.*Kernel panic"):
            guest.write("/proc/sysrq-trigger", "c")


@pytest.mark.full
def test_several_busy_cpus_outlive_one_recipe_after_another() -> None:
    with Guest(cpus=4) as guest:
        for pause in (200, 300):
            guest.start(f"sh -c 'while :; do usleep {pause}; done'")
        for _ in range(15):
            with Recipe(guest, "cpu_limit"):
                assert guest.run("nproc").stdout == "4\n"


def test_a_hybrid_node_has_both_kinds_of_cgroup() -> None:
    with Guest(cgroup="hybrid") as guest:
        groups = guest.read("/proc/self/cgroup")
        assert ":cpu,cpuacct:/" in groups
        assert "0::/" in groups


def test_a_missing_tool_fails_and_names_the_packages(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PATH", "")
    with pytest.raises(LabError, match=r"not installed.*qemu-system-x86"), Guest():
        pass
