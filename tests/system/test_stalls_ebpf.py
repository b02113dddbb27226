"""The eBPF program: its object, who may load it, and a full ring."""

import subprocess

import pytest

from harness import ROOT
from lab import Recipe
from stalls import Watcher, gpu_guest, run_trial

pytestmark = pytest.mark.guest

SOURCE = ROOT / "src/collect/ebpf"
RING_STALLS = 512 * 1024 // 56


@pytest.fixture(scope="module")
def guest(steadyd, standin_dir):
    with gpu_guest(steadyd, standin_dir, kernel="6.1", data_mb=1024) as guest:
        yield guest


def test_the_committed_object_is_built_from_its_source(tmp_path):
    subprocess.run([SOURCE / "build.sh", tmp_path / "built.o"], check=True)
    assert (tmp_path / "built.o").read_bytes() == (SOURCE / "stalls.bpf.o").read_bytes()


def test_two_capabilities_are_enough_and_are_given_up(guest):
    with Watcher(guest, "bpf-only") as watcher:
        [trial] = run_trial([watcher], "reclaim")
        counts = watcher.metrics("stall_duration_seconds_count")
        status = guest.run(f"grep -h '^Cap[IPEA]' /proc/{watcher.process.pid}/task/*/status")
    assert trial.charged["reclaim"] > 0
    # Pressure alone would give one stall for the whole run.
    timed = counts.get("steadyd_stall_duration_seconds_count", cause="reclaim")
    assert timed >= 0.9 * trial.outcome.deltas["vmstat allocstall"] > 100
    assert {int(line.split()[1], 16) for line in status.stdout.splitlines()} == {0}


def test_the_memory_that_loading_takes_is_given_back(guest):
    """The loader parses the kernel's types, which takes 12 MB."""
    with Watcher(guest, "bpf-only") as watcher:
        status = guest.run(f"grep RssAnon /proc/{watcher.process.pid}/status").stdout
        assert watcher.metrics("source_state").state("ebpf") == "ok"
    assert int(status.split()[1]) < 4096


def test_when_the_kernel_refuses_it_the_daemon_says_why_and_goes_on(guest):
    with Watcher(guest, "rootless") as watcher:
        [problem] = watcher.metrics('source_problem_info.*source="ebpf"').series
        assert "cannot be loaded (Operation not permitted" in problem.labels["reason"]
        assert {"compaction", "reclaim"} < set(watcher.stalls())


def test_stalls_that_overflow_the_ring_are_counted(guest):
    def stalls():
        return int(guest.run("awk '/^allocstall/ { n += $2 } END { print n }' /proc/vmstat").stdout)

    with Watcher(guest, "ebpf") as watcher, Recipe(guest, "reclaim"):
        guest.run(f"kill -STOP {watcher.process.pid}")
        start = stalls()
        guest.run("truncate -s 1G /data/holes")
        for _ in range(20):
            guest.run("dd if=/data/holes of=/dev/null bs=1M", timeout=300)
            if (happened := stalls() - start) > RING_STALLS + 500:
                break
        guest.run(f"kill -CONT {watcher.process.pid}")
        watcher.settle()
        lost = watcher.metrics("ebpf_lost").get("steadyd_ebpf_lost_events_total")
    assert lost >= 0.9 * (happened - RING_STALLS) > 0
