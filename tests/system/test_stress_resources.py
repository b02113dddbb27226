"""The log's reader stops, descriptors run out, and a lock is never released."""

import fcntl
import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from harness import Daemon, Metrics, Server, free_address, wait_until
from harness.users import unprivileged
from stress.clients import Crowd, request, response
from stress.health import assert_fresh, healed, unwell
from stress.jobs import busy_node
from stress.processes import seconds_to_stop

pytestmark = pytest.mark.deadline

DROPPED = "steadyd_log_lines_dropped_total"


@pytest.fixture
def node(node):
    busy_node(node)
    node.env["STEADYD_SAMPLING__INTERVAL"] = "100ms"
    return node


@contextmanager
def logging_to_a_full_pipe(node, *arguments, address=""):
    """Gives the program, and the end of the pipe that nobody reads."""
    path = node.root / "log"
    os.mkfifo(path)
    path.chmod(0o666)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as reader:
        with open(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as writer:
            while writer.write(b"\n" * 4096):
                pass
        command = ["sh", "-c", f'exec "$@" >{path} 2>&1', "sh", *node.command(*arguments)]
        with Daemon(command, address, node.env) as program:
            yield program, reader


@pytest.fixture
def unheard(node):
    address = free_address()
    flag = f"--web.listen-address={address}"
    with logging_to_a_full_pipe(node, "run", flag, address=address) as (daemon, reader):
        healed(daemon)
        yield daemon, reader


def log_xid(node, xid):
    with (node.root / "dev/kmsg").open("a") as log:
        log.write(f"4,1,0,-;NVRM: Xid (PCI:0000:10:00): {xid}, pid=7\n")


def test_a_log_reader_that_stops_holds_up_neither_sampling_nor_sigterm(node, unheard):
    daemon, _ = unheard
    for xid in range(1000, 1200):
        log_xid(node, xid)
    daemon.metrics_when("them", lambda m: len(m.select("steadyd_gpu_xid_errors_total")) == 200)
    assert_fresh(daemon)
    assert seconds_to_stop(daemon.process) < 2


def test_a_log_reader_that_goes_on_gets_the_lines_that_waited(unheard):
    daemon, reader = unheard
    heard = bytearray()
    daemon.wait_until(
        "the lines", lambda: heard.extend(reader.read() or b"") or b"3 is up" in heard
    )
    assert b"is listening on" in heard


def test_lines_that_have_no_reader_are_counted_as_dropped(node, unheard):
    daemon, reader = unheard
    reader.close()
    log_xid(node, 13)
    wait_until("the count", lambda: daemon.metrics().get(DROPPED), timeout=20)
    assert_fresh(daemon)
    assert seconds_to_stop(daemon.process) < 2


def test_the_enforcer_reverts_and_stops_though_its_log_is_not_read(node):
    node.write("etc/steadyd/steadyd.toml", "[policy]\nvm.swappiness = 10\n")
    with logging_to_a_full_pipe(node, "enforce") as (enforcer, _):
        for _ in range(2):
            setting = node.write("proc/sys/vm/swappiness", "60\n")
            enforcer.wait_until("a revert", lambda s=setting: s.read_text().strip() == "10")
        assert seconds_to_stop(enforcer.process) < 2


def test_the_enforcer_stops_though_another_process_keeps_the_journal_locked(node):
    state = node.root / "var/lib/steadyd"
    with Server(node.command("enforce"), env=node.env) as enforcer:
        enforcer.wait_until("its first pass", (state / "status.json").exists)
        with (state / "journal.lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # It opens the file to wait for it.
            fds = f"/proc/{enforcer.process.pid}/fd"
            enforcer.wait_until(
                "its next pass",
                lambda: any(os.readlink(f"{fds}/{fd}") == lock.name for fd in os.listdir(fds)),
            )
            assert seconds_to_stop(enforcer.process) < 2


def limit_descriptors(daemon, count):
    command = ["prlimit", f"--pid={daemon.process.pid}", f"--nofile={count}:"]
    subprocess.run([*unprivileged(), *command], check=True)


def test_with_no_descriptor_left_it_says_so_invents_nothing_and_heals(node):
    for name, text in [("vendor", "0x10de"), ("class", "0x030200")]:
        node.write(f"sys/bus/pci/devices/0000:10:00.0/{name}", text)
    daemon = node.start()
    healed(daemon)
    before = daemon.metrics_when("its user", lambda m: m.get("steadyd_workload_info", user="ada"))
    with Crowd(daemon.address) as crowd:
        scraper = crowd.connect(request())
        assert response(scraper)[0] == 200

        def blind():
            scraper.sendall(request())
            metrics = Metrics(response(scraper)[1].decode())
            return metrics if {"vmstat", "settings", "state"} <= unwell(metrics).keys() else None

        limit_descriptors(daemon, 3)
        during = wait_until("the failures", blind)
        [problem] = during.select("steadyd_source_problem_info", source="vmstat")
        assert "Too many open files" in problem.labels["reason"]
        waiting = crowd.connect(request("/-/healthy"))
        limit_descriptors(daemon, 1024)
        assert response(waiting)[0] == 200
    after = healed(daemon)
    for name in ("workload_info", "setting_info", "bus_gpus", "thp_size_info"):
        assert after.select(f"steadyd_{name}") == before.select(f"steadyd_{name}")
    assert " changed from " not in daemon.log()
    # It could not read the job's files, which is no sign that the job had left its GPUs.
    assert during.select("steadyd_workload_gpu_info") or "workloads" in unwell(during)


def test_clients_cannot_take_the_descriptors_that_sampling_needs(node):
    address = free_address()
    command = ["prlimit", "--nofile=160", *node.command("run", f"--web.listen-address={address}")]
    with (
        Daemon(command, address, node.env) as daemon,
        Crowd(address) as crowd,
        ExitStack() as stack,
    ):
        healed(daemon)
        for _ in range(300):
            crowd.connect()
            local = stack.enter_context(socket.socket(socket.AF_UNIX))
            local.connect(str(node.flags["--path.runtime"] / "api.sock"))
        assert_fresh(daemon)
        assert "Too many open files" not in daemon.log()
