"""`steadyd hold` and `steadyd resume`, on fixture trees and the NVML stand-in."""

import os
import signal
from pathlib import Path

import pytest

from harness import Server, wait_until

pytestmark = pytest.mark.deadline


@pytest.fixture
def node(node):
    node.load_snapshot("6.12-idle")
    node.load_scenario("busy-8gpu")
    return node


def workers(daemon):
    """The daemon's children that have loaded NVML, or are about to."""

    def is_worker(stat):
        try:
            name, _, rest = stat.read_text().partition("(")[2].rpartition(") ")
        except OSError:
            return False
        return (name, int(rest.split()[1])) == ("steadyd-gpu", daemon.process.pid)

    return [stat.parent.name for stat in Path("/proc").glob("[0-9]*/stat") if is_worker(stat)]


def watching(daemon):
    return daemon.metrics_when("the GPUs", lambda m: m.get("steadyd_gpu_up", gpu="7") == 1)


def test_a_hold_releases_the_gpus_and_survives_a_restart_until_resume(node):
    calls = node.write("calls", "")
    node.env["NVML_STANDIN_CALLS"] = str(calls)
    watching(daemon := node.start())
    assert len(workers(daemon)) == 1
    assert node.run("hold", "30m").returncode == 0
    assert workers(daemon) == []
    assert calls.read_text().split()[-1] == "nvmlShutdown"

    calls.write_text("")
    daemon.stop()
    metrics = (daemon := node.start()).metrics()
    assert (metrics.state("gpu"), metrics.get("steadyd_held")) == ("held", 1)
    assert "The node is held for maintenance" in node.run("check").stdout
    assert calls.read_text() == ""

    assert node.run("resume").stdout.startswith("Resumed")
    watching(daemon)
    assert "nvmlInit" in calls.read_text()


def test_a_second_hold_waits_for_a_worker_that_is_still_starting(node):
    node.run("hold", "30m")
    daemon = node.start()
    node.tell_driver("fault.nvmlInit_v2 = delay:4000", "fault.nvmlInitWithFlags = delay:4000")
    node.run("resume")
    daemon.wait_until("the worker", lambda: workers(daemon))
    assert node.run("hold", "30m").returncode == 0
    assert workers(daemon) == []


def test_a_hold_stops_reverting_and_ends_by_itself(node):
    swappiness = node.root / "proc/sys/vm/swappiness"
    assert node.run("hold", "1h").returncode == 0
    once = node.run("enforce", "--once")
    assert (once.returncode, "a hold is on" in once.stdout) == (1, True)
    daemon = node.start()
    with Server(node.command("enforce"), env=node.env) as enforcer:
        enforcer.wait_until("a pass", lambda: "not setting vm.swappiness" in enforcer.log())
        assert swappiness.read_text() == "60\n"
        node.run("hold", "1s")
        wait_until("the revert", lambda: swappiness.read_text() == "10\n")
    watching(daemon)


def test_it_names_the_other_holders_and_needs_no_daemon_or_valid_config(node):
    node.write("etc/steadyd/steadyd.toml", "not TOML")
    for pid, name, device in [(41, "dcgm", "/dev/nvidiactl"), (42, "sshd", "/dev/null")]:
        node.write(f"proc/{pid}/comm", f"{name}\n")
        node.write(f"proc/{pid}/fd/0", "").with_name("3").symlink_to(device)
    result = node.run("hold", "5m")
    assert result.returncode == 0
    assert result.stdout.endswith("Still holding them, which blocks a reset: dcgm (pid 41).\n")


def test_it_fails_when_the_daemon_does_not_let_go(node):
    watching(daemon := node.start())
    os.kill(daemon.process.pid, signal.SIGSTOP)
    try:
        result = node.run("hold", "5m")
    finally:
        os.kill(daemon.process.pid, signal.SIGCONT)
    assert (result.returncode, "the hold stays on" in result.stderr) == (1, True)
    daemon.metrics_when("the hold", lambda metrics: metrics.state("gpu") == "held")


@pytest.mark.parametrize("duration", ["0s", "8d", "30", "soon"])
def test_a_bad_duration_holds_nothing(node, duration):
    assert node.run("hold", duration).returncode == 2
    assert node.run("resume").stdout.startswith("No hold or pause was on.")
