"""Each source in turn hangs, dies or talks rubbish. The others go on, and SIGTERM still works."""

import json
import os
import random
import signal
import socket
import time
from contextlib import ExitStack, contextmanager

import pytest

from harness import wait_until
from stress.health import assert_fresh, healed, unwell
from stress.jobs import Reporter, add_job, busy_node, message, reporter_socket
from stress.processes import (
    GPU_WORKER,
    WORKLOAD_WORKER,
    descriptors,
    heap_kib,
    seconds_to_stop,
    signal_worker,
    whole_heap_kib,
    worker,
)

pytestmark = pytest.mark.deadline

FILES = {
    "vmstat": "proc/vmstat",
    "meminfo": "proc/meminfo",
    "pressure": "proc/pressure/*",
    "buddyinfo": "proc/buddyinfo",
    "stat": "proc/stat",
    "thp": "sys/kernel/mm/transparent_hugepage/enabled",
}
# Those of the threads that do not follow the tick.
SLOW_FILES = {"settings": "proc/sys/vm/swappiness", "state": "var/lib/steadyd/status.json"}
XID = "4,1,0,-;NVRM: Xid (PCI:0000:{:02x}:00): {}, pid=7, name=python\n"


@pytest.fixture
def node(node):
    busy_node(node)
    node.write(SLOW_FILES["state"], '{"version": 1}')
    node.env["STEADYD_SAMPLING__INTERVAL"] = "100ms"
    return node


@pytest.fixture
def daemon(node):
    daemon = node.start()
    healed(daemon)
    return daemon


def fifo(path, stack):
    """With a writer that never writes, so that a plain read would wait for ever."""
    os.mkfifo(path)
    stack.callback(os.close, os.open(path, os.O_RDWR))


def endless(path, _):
    path.symlink_to("/dev/zero")


def noise(path, _):
    path.write_bytes(random.Random(0).randbytes(100_000).replace(b"[", b" "))


@contextmanager
def spoiled(paths, spoil):
    with ExitStack() as stack:
        for path in list(paths):
            original, draft = (path.with_name(f"{path.name}.{end}") for end in ("was", "draft"))
            os.link(path, original)
            stack.callback(original.rename, path)
            spoil(draft, stack)
            draft.rename(path)
        yield


def log_xids(node, lines):
    with (node.root / "dev/kmsg").open("a") as log:
        log.writelines(XID.format(bus, xid) for bus, xid in lines)


@pytest.mark.parametrize("spoil", [fifo, endless, noise])
def test_a_spoiled_file_costs_only_its_source_and_heals(node, daemon, spoil):
    for files in [*({source: name} for source, name in FILES.items()), SLOW_FILES]:
        paths = [path for pattern in files.values() for path in node.root.glob(pattern)]
        with spoiled(paths, spoil):
            daemon.metrics_when(f"{files} to fail", lambda m, f=files: f.keys() <= unwell(m).keys())
            # The settings include the huge page mode.
            assert_fresh(daemon, but=[*files, *["settings"] * ("thp" in files)])
        healed(daemon)


def test_with_every_file_a_fifo_it_starts_serves_reloads_and_stops(node):
    node.write("etc/steadyd/steadyd.toml", "")
    trees = (path for top in ("proc", "sys", "dev", "var") for path in (node.root / top).rglob("*"))
    with spoiled([node.root / "etc/passwd", *filter(os.path.isfile, trees)], fifo):
        daemon = node.start()
        assert unwell(daemon.metrics()).keys() >= {*FILES, *SLOW_FILES}
        with spoiled([node.root / "etc/steadyd/steadyd.toml"], fifo):
            daemon.process.send_signal(signal.SIGHUP)
            assert_fresh(daemon, but=[*FILES, *SLOW_FILES])
            assert seconds_to_stop(daemon.process) < 2


@pytest.mark.parametrize("spoil", [fifo, endless, noise])
def test_a_jobs_spoiled_files_cost_no_other_source(node, spoil):
    files = [*node.root.glob("sys/fs/cgroup/train/*"), *node.root.glob("proc/4100/[es]*")]
    with spoiled(files, spoil):
        daemon = node.start()
        daemon.metrics_when("the job", lambda m: m.select("steadyd_workload_info"))
        assert_fresh(daemon, but=["workloads"])
        assert not daemon.metrics().select("steadyd_workload_memory_bytes")
    daemon.metrics_when("its memory", lambda m: m.select("steadyd_workload_memory_bytes"))
    assert seconds_to_stop(daemon.process) < 2


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_a_gpu_worker_is_replaced_within_15_s(node, number):
    # So that the signal finds it between two polls, with no call to blame.
    node.env["STEADYD_SAMPLING__INTERVAL"] = "1s"
    daemon = node.start()
    pid = daemon.process.pid
    old = signal_worker(pid, GPU_WORKER, number)
    assert old
    assert_fresh(daemon, but=["gpu"])
    wait_until("a new worker", lambda: worker(pid, GPU_WORKER) not in (None, old), timeout=15)
    daemon.metrics_when("the count", lambda m: m.get("steadyd_nvml_worker_restarts_total") == 1)
    healed(daemon)


def test_sigterm_ends_it_while_both_workers_are_stopped(daemon):
    for kind in (GPU_WORKER, WORKLOAD_WORKER):
        wait_until(kind, lambda kind=kind: signal_worker(daemon.process.pid, kind, signal.SIGSTOP))
    assert_fresh(daemon, but=["gpu", "workloads"])
    assert seconds_to_stop(daemon.process) < 2


def test_a_flood_of_xids_is_counted_and_hides_no_other(node, daemon):
    before = heap_kib(daemon.process.pid)
    log_xids(node, [(0x10, 13)] * 100_000)
    log_xids(node, ((0x10, xid) for xid in range(1000, 21_000)))
    log_xids(node, [(0x11, 94), (0x12, 79)])
    assert_fresh(daemon)
    started = time.monotonic()
    metrics = daemon.metrics_when("the fall", lambda m: m.get("steadyd_gpu_xid_unrepaired"))
    print(f"the last Xid showed after {time.monotonic() - started:.1f} s")
    counts = {s.labels["xid"]: s.value for s in metrics.select("steadyd_gpu_xid_errors_total")}
    assert [counts.get(xid) for xid in ("13", "94", "79")] == [100_000, 1, 1]
    assert len(counts) < 300
    assert heap_kib(daemon.process.pid) < before + 4096
    log_xids(node, [(0x10, 13)] * 100_000)
    assert seconds_to_stop(daemon.process) < 2


def test_a_storm_of_one_xid_does_not_keep_a_worse_one_out_of_the_log(node, daemon):
    def storm(metrics):
        log_xids(node, ((bus, xid) for bus in range(0x10, 0x14) for xid in (13, 31, 43, 45)))
        return metrics.get("steadyd_log_lines_dropped_total")

    daemon.metrics_when("the log's limit", storm)
    log_xids(node, [*((0x10, xid) for xid in (13, 31, 43, 45)), (0x13, 79)])
    daemon.metrics_when("the fall", lambda m: m.get("steadyd_gpu_xid_unrepaired"))
    assert_fresh(daemon)
    daemon.stop()
    assert "Xid 79" in daemon.log()


def test_a_flood_of_xid_events_is_counted(node, daemon):
    node.tell_driver(*["gpu.1.xid = 31"] * 3000)
    assert_fresh(daemon)
    daemon.metrics_when("them all", lambda m: m.get("steadyd_gpu_xid_errors_total") == 3000)


@pytest.mark.parametrize("payload", [message, lambda _: b"[" * 16_000], ids=["valid", "rubbish"])
def test_a_flood_of_datagrams_costs_little_and_no_other_source(node, daemon, payload):
    def refused(metrics):
        return metrics.get("steadyd_reporter_messages_total", result="rate_limited")

    before, started = heap_kib(daemon.process.pid), time.monotonic()
    with Reporter(node, pause=0, payload=payload):
        metrics = daemon.metrics_when("the flood", lambda m: refused(m) > 17_000)
        # It reads 5,000 in each second, and the flood can start and end within one.
        assert refused(metrics) < 5000 * (time.monotonic() - started + 2)
        assert_fresh(daemon)
        assert heap_kib(daemon.process.pid) < before + 2048
        assert seconds_to_stop(daemon.process) < 2


def with_new_places(steps):
    """As many rows as a datagram may have, each with the longest names, and none seen before."""

    def place(row):
        name = f"flood_{os.getpid()}_{steps}_{row}".ljust(64, "x")
        return [name, name, steps]

    # All of the time goes to the first, as a place is only remembered if it took a while.
    rows = [
        {"activity": "host_code", "seconds": 0.001 if row else 0.2, "lag": 1, "place": place(row)}
        for row in range(32)
    ]
    profile = {"sampled": True, "seconds": {"host_code": steps / 10}, "recent": rows}
    profile["recompiles"] = {"count": steps, "reason": "shape", "place": place(32)}
    return json.dumps(json.loads(message(steps)) | {"profile": profile}).encode()


@pytest.mark.slow
def test_a_flood_of_places_in_the_code_is_forgotten(node, daemon):
    def heap_after(messages):
        name = "steadyd_reporter_messages_total"
        daemon.metrics_when("the flood", lambda m: m.get(name, result="accepted") > messages)
        return whole_heap_kib(daemon.process.pid)

    with ExitStack() as stack:
        lines = ["include = training.scenario", "gpu.*.utilization = 0"]
        for gpu in range(4):
            pid = stack.enter_context(Reporter(node, pause=0.04, payload=with_new_places)).pid
            add_job(node, pid, f"/flood{gpu}")
            lines.append(f"gpu.{gpu}.processes = {pid}:1000")
        node.write("scenarios/live", "\n".join(lines) + "\n")

        quiet, before, after = (heap_after(messages) for messages in (0, 600, 1800))
        print(f"{quiet} KiB, {before} after 600 messages, and {after} after 1,800")
        # The names that came in between fill nearly 5 MiB.
        assert after < before + 2048
        why = node.run("why", "--json").stdout
        assert "flood_" in why and len(why) < 100_000
        assert_fresh(daemon)
        assert seconds_to_stop(daemon.process) < 2


def test_descriptors_sent_with_datagrams_are_not_kept(node, daemon):
    before = descriptors(daemon.process.pid)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, open(os.devnull) as file:
        sender.connect(str(reporter_socket(node)))
        for _ in range(200):
            socket.send_fds(sender, [b"{}"], [file.fileno()] * 4)
    name = "steadyd_reporter_messages_total"
    daemon.metrics_when("them all", lambda m: sum(each.value for each in m.select(name)) == 200)
    assert descriptors(daemon.process.pid) < before + 5
