"""Things that the daemon remembers change under it: counters, pids and the order of GPUs."""

import json
import re
import signal
import time

import pytest

from stress.health import assert_fresh, healed
from stress.jobs import Reporter, add_job, busy_node, remove_job, set_pressure
from stress.processes import GPU_WORKER, signal_worker

pytestmark = pytest.mark.deadline

UUIDS = [f"GPU-00000000-0000-0000-0000-{index:012}" for index in range(4)]


@pytest.fixture
def node(node):
    busy_node(node)
    node.env["STEADYD_SAMPLING__INTERVAL"] = "100ms"
    return node


def place(*order):
    """Scenario lines that list the GPUs in this order. Each has its own heat and energy."""
    for index, gpu in enumerate(order):
        yield f"gpu.{index}.uuid = {UUIDS[gpu]}"
        yield f"gpu.{index}.pci = 00000000:{0x10 + gpu:02x}:00.0"
        yield f"gpu.{index}.temperature = {50 + gpu}"
        yield f"gpu.{index}.energy_mj = {10 ** (6 + gpu)}"


def by_uuid(metrics, name):
    return {each.labels["uuid"]: each.value for each in metrics.select(f"steadyd_{name}")}


def test_counters_that_reset_charge_no_time_and_count_on(node):
    def set_counters(value):
        vmstat = (node.root / "proc/vmstat").read_text()
        node.write("proc/vmstat", re.sub(r"\d+$", str(value), vmstat, flags=re.MULTILINE))
        for path in node.root.glob("proc/pressure/*"):
            text = re.sub(r"total=\d+", f"total={value}", path.read_text())
            node.write(f"proc/pressure/{path.name}", text)
        set_pressure(node, "/train", value)
        counters = ("energy_mj", "throttle.hw_thermal_ns", "ecc.corrected", "pcie.replays")
        node.tell_driver(*(f"gpu.*.{counter} = {value}" for counter in counters))

    def stalls(metrics):
        found = metrics.select("steadyd_stall_seconds_total")
        # A busy machine really does pause.
        return {s.labels["cause"] for s in found if s.value} - {"machine_pause"}

    set_counters(4_000_000_000)
    daemon = node.start()
    before = healed(daemon)
    set_counters(0)
    after = daemon.metrics_when(
        "the reset", lambda m: m.get("steadyd_gpu_ecc_errors_total", gpu="3", kind="corrected") == 0
    )
    assert (after.get("steadyd_compaction_stalls_total"), stalls(after)) == (0, set())
    assert [each for each in after.series if not each.value >= 0] == []
    for old in before.series:
        if re.search("_(stall|idle|busy|observed)_seconds_total", old.name):
            assert after.get(old.name, **old.labels) >= old.value, old
    assert "throttled" not in daemon.get("/api/v1/why")
    set_pressure(node, "/train", 50_000)
    name = "steadyd_workload_stall_seconds_total"
    metrics = daemon.metrics_when("a new stall", lambda m: m.get(name, cause="disk_io"))
    assert metrics.get(name, cause="disk_io") <= 0.05


def test_a_counter_that_leaps_charges_no_more_than_the_time_that_passed(node):
    daemon = node.start()
    healed(daemon)
    set_pressure(node, "/train", 10**15)
    node.tell_driver(f"gpu.0.throttle.hw_thermal_ns = {10**15}")

    def throttling():
        why = json.loads(daemon.get("/api/v1/why"))
        return [event["text"] for event in why["events"] if event["kind"] == "throttling"]

    [text] = daemon.wait_until("the throttling", throttling)
    assert re.search(r"for [\d.]+ m?s$", text)
    assert 0 < daemon.metrics().get("steadyd_workload_stall_seconds_total", cause="disk_io") < 60


def test_a_reused_pid_does_not_inherit_a_reporters_steps(node):
    daemon, steps = node.start(), "steadyd_step_duration_seconds_count"
    with Reporter(node) as reporter:
        add_job(node, reporter.pid, "/old")
        daemon.metrics_when("its steps", lambda m: m.get(steps, workload="/old"))
    add_job(node, reporter.pid, "/new", started=999)
    node.tell_driver(f"gpu.0.processes = {reporter.pid}:1000")
    daemon.metrics_when(
        "the heir", lambda m: m.select("steadyd_workload_gpu_info", workload="/new")
    )
    assert_fresh(daemon)
    assert daemon.metrics().select(steps, workload="/new") == []


def test_a_reporters_pid_reused_by_a_bystander_makes_no_workload(node):
    daemon = node.start()
    with Reporter(node) as reporter:
        add_job(node, reporter.pid, "/old")
        daemon.metrics_when("its pool", lambda m: m.select("steadyd_allocator_reserved_bytes"))
    remove_job(node, reporter.pid, "/old")
    daemon.metrics_when("its end", lambda m: not m.select("steadyd_allocator_reserved_bytes"))
    # Until it has missed a message, nothing says that it has ended.
    time.sleep(2)
    assert_fresh(daemon)
    add_job(node, reporter.pid, "/bystander", started=999)
    assert_fresh(daemon)
    assert daemon.metrics().select("steadyd_workload_info", workload="/bystander") == []


@pytest.mark.parametrize("restart", [False, True], ids=["under_the_worker", "between_workers"])
def test_readings_follow_their_gpu_when_the_order_changes(node, restart):
    node.tell_driver(*place(0, 1, 2, 3))
    node.write("dev/kmsg", "4,1,0,-;NVRM: Xid (PCI:0000:13:00): 48, pid=7\n")
    daemon = node.start()
    before = healed(daemon)
    pid = daemon.process.pid
    if restart:
        signal_worker(pid, GPU_WORKER, signal.SIGSTOP)
    node.tell_driver(*place(3, 2, 1, 0))
    if restart:
        signal_worker(pid, GPU_WORKER, signal.SIGKILL)
    heat = "steadyd_gpu_temperature_celsius"
    after = daemon.metrics_when("the new order", lambda m: m.get(heat, gpu="0", uuid=UUIDS[3]))
    after = daemon.metrics_when("them all", lambda m: len(m.select(heat)) == 4)
    for name in ("gpu_temperature_celsius", "gpu_energy_joules_total", "gpu_up"):
        assert by_uuid(after, name) == by_uuid(before, name)
    # Another GPU's lower energy count must not pass for a reset of this one.
    assert by_uuid(after, "gpu_xid_unrepaired") == {UUIDS[3]: 1}


def test_a_gpu_that_is_lost_as_the_order_changes_is_one_lost_gpu(node):
    node.tell_driver(*place(0, 1, 2, 3))
    daemon = node.start()
    healed(daemon)
    signal_worker(daemon.process.pid, GPU_WORKER, signal.SIGSTOP)
    node.tell_driver(*place(1, 2, 3, 0), "gpu.3.lost = true")
    signal_worker(daemon.process.pid, GPU_WORKER, signal.SIGKILL)
    metrics = daemon.metrics_when("it", lambda m: m.get("steadyd_gpu_up", gpu="0", uuid=UUIDS[1]))
    assert by_uuid(metrics, "gpu_up") == dict(zip(UUIDS, [0, 1, 1, 1], strict=True))
