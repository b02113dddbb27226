"""The rules that give dcgm-exporter's names, from real daemons in a real Prometheus."""

import json
import re
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from urllib.parse import urlencode

import pytest

from harness import ROOT, Metrics, Prometheus, prometheus3
from harness.alerts import ALERTS, rules_in
from harness.populate import SNAPSHOT, add_process

pytestmark = pytest.mark.slow

FILE = ALERTS / "compat/dcgm-exporter.yml"
NAMES = {rule["record"] for rule in rules_in(FILE) if rule["record"].startswith("DCGM_")}
MIB = 1 << 20
TEMPERATURE = "DCGM_FI_DEV_GPU_TEMP"
# It needs two minutes of samples, so promtool checks it.
NVLINK = "DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL"
OWNER = ("namespace", "pod", "container")
EXPORTED = tuple(f"exported_{label}" for label in OWNER)

# What the driver says of one GPU, and what DCGM makes of that. No two values are alike, and 29,
# 57 and 58 are percentages that do not survive being made a ratio and multiplied again.
READINGS = {
    "DCGM_FI_DEV_SM_CLOCK": ("clock.sm = 1755", 1755),
    "DCGM_FI_DEV_MEM_CLOCK": ("clock.memory = 2619", 2619),
    "DCGM_FI_DEV_MEMORY_TEMP": ("memory_temperature = 73", 73),
    "DCGM_FI_DEV_GPU_TEMP": ("temperature = 64", 64),
    "DCGM_FI_DEV_POWER_USAGE": ("power_mw = 612345", 612.345),
    "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION": ("energy_mj = 4123456789", 4123456789),
    "DCGM_FI_DEV_PCIE_REPLAY_COUNTER": ("pcie.replays = 13", 13),
    "DCGM_FI_DEV_GPU_UTIL": ("utilization = 57", 57),
    "DCGM_FI_DEV_MEM_COPY_UTIL": ("memory_utilization = 29", 29),
    "DCGM_FI_DEV_ENC_UTIL": ("encoder_utilization = 58", 58),
    "DCGM_FI_DEV_DEC_UTIL": ("decoder_utilization = 7", 7),
    "DCGM_FI_DEV_FB_FREE": (f"memory_total = {81000 * MIB}", 20499),
    "DCGM_FI_DEV_FB_USED": (f"memory_used = {60000 * MIB + MIB * 3 // 4}", 60000),
    "DCGM_FI_DEV_FB_RESERVED": (f"memory_reserved = {500 * MIB}", 500),
    "DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS": ("remapped.uncorrected = 2", 2),
    "DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS": ("remapped.corrected = 5", 5),
    "DCGM_FI_DEV_ROW_REMAP_FAILURE": ("remapped.failed = true", 1),
    "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE": ("gpm.tensor = 62.5", 0.625),
    "DCGM_FI_PROF_DRAM_ACTIVE": ("gpm.dram = 37.5", 0.375),
    "DCGM_FI_PROF_PCIE_TX_BYTES": ("gpm.pcie_tx_mib = 100", 100 * MIB),
    "DCGM_FI_PROF_PCIE_RX_BYTES": ("gpm.pcie_rx_mib = 2000", 2000 * MIB),
}

# What the eight panels of NVIDIA's dashboard ask for, with each answer for GPUs 1 and 2 of
# busy-8gpu. Every selector is narrowed by `instance` and `gpu`, whose choices are the values of
# those labels on the temperature.
PANELS = [
    ("{}", TEMPERATURE, [61, 62]),
    ("avg({})", TEMPERATURE, [61.5]),
    ("{}", "DCGM_FI_DEV_POWER_USAGE", [610, 620]),
    ("sum({})", "DCGM_FI_DEV_POWER_USAGE", [1230]),
    ("{} * 1e6", "DCGM_FI_DEV_SM_CLOCK", [1950e6, 1965e6]),
    ("{}", "DCGM_FI_DEV_GPU_UTIL", [91, 92]),
    ("{}", "DCGM_FI_DEV_FB_USED", [61 * 1024, 62 * 1024]),
    ("{}", "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", [0.515, 0.525]),
]


def uuid(gpu):
    return f"GPU-00000000-0000-0000-0000-{gpu:012}"


def job(daemon, **labels):
    target = {"targets": [daemon.address], "labels": {"instance": "gpu-7:19841", **labels}}
    return {"job_name": "steadyd", "static_configs": [target]}


@pytest.fixture
def monitor(tmp_path):
    """Starts a Prometheus with the rules, none of which may fail before the test ends."""
    with ExitStack() as stack:
        started = []

        def start(*jobs, program="prometheus"):
            sections = {"scrape_configs": jobs}
            server = Prometheus(tmp_path, rules=[FILE], program=program, sections=sections)
            started.append(stack.enter_context(server))
            return server

        yield start
        for prometheus in started:
            own = Metrics(prometheus.get("/metrics"))
            assert own.get("prometheus_rule_evaluation_failures_total") == 0
            assert "Error on ingesting" not in prometheus.log()


def pod_uid(number):
    return f"0a1b2c3d-0000-4000-8000-{number:012}"


def add_workload(node, pid, cgroup):
    add_process(node, pid, "python")
    node.write(f"proc/{pid}/cgroup", f"0::/{cgroup}\n")
    parts = cgroup.split("/")
    for depth in range(1, len(parts) + 1):
        directory = f"sys/fs/cgroup/{'/'.join(parts[:depth])}"
        node.write(f"{directory}/cgroup.events", "populated 1\nfrozen 0\n")
        node.write(f"{directory}/cgroup.procs", f"{pid}\n" if depth == len(parts) else "")


def add_pod(node, pid, name):
    """With no name, the kubelet's logs do not show it."""
    container = f"{pid:064}"
    add_workload(node, pid, f"kubepods/pod{pod_uid(pid)}/{container}")
    if name:
        node.write(f"var/log/pods/research_{name}_{pod_uid(pid)}/main/0.log", "")
        node.write(f"var/log/containers/{name}_research_main-{container}.log", "")


def pod(name):
    return dict(zip(OWNER + EXPORTED, ("research", name, "main") * 2, strict=True))


def computes(gpu, *pids):
    return f"gpu.{gpu}.processes = {','.join(f'{pid}:{MIB}' for pid in pids)}"


def owners(prometheus):
    """The labels that name each GPU's workload. At no time may a GPU have two series."""
    found = prometheus.query(TEMPERATURE)
    wanted = (*OWNER, *EXPORTED, "hpc_job")
    by_gpu = {
        int(each.labels["gpu"]): {key: each.labels[key] for key in wanted if key in each.labels}
        for each in found
    }
    assert len(by_gpu) == len(found)
    return by_gpu


def after(prometheus, condition):
    """Waits until `condition` has an answer, and the rules have all run since."""
    prometheus.wait_for(condition)
    [now] = prometheus.query("vector(time())")
    # The group is done with one round when it starts the next.
    prometheus.wait_for(f"timestamp(gpu:dcgm_pci_bus_id:info) > {now.value} + 2")


@pytest.mark.parametrize("version", [2, 3])
def test_each_name_has_dcgms_unit_and_labels(node, monitor, version):
    lines = (f"gpu.1.{line}" for line, _ in READINGS.values())
    node.load_scenario("busy-8gpu", "gpu.1.pci = 00000000:3B:00.0", *lines)
    daemon = node.start()
    program = prometheus3() / "prometheus" if version == 3 else "prometheus"
    prometheus = monitor(job(daemon, cluster="north"), program=program)
    after(prometheus, "steadyd_gpu_activity_ratio")

    found = prometheus.query(f'{{__name__=~"DCGM_.+", gpu="1", __name__!="{NVLINK}"}}')
    assert {each.name: each.value for each in found} == {
        name: value for name, (_, value) in READINGS.items()
    }
    assert READINGS.keys() | {NVLINK} == NAMES
    for each in found:
        assert each.labels == {
            "gpu": "1",
            "UUID": uuid(1),
            "pci_bus_id": "00000000:3B:00.0",
            # Its minor number is 0.
            "device": "nvidia1",
            "modelName": "NVIDIA H100 80GB HBM3",
            "Hostname": "gpu-7",
            "hostname": "gpu-7",
            "DCGM_FI_DRIVER_VERSION": "580.95.05",
            "recorded_from": "steadyd",
            "job": "steadyd",
            "instance": "gpu-7:19841",
            "cluster": "north",
        }


def test_a_pci_address_is_written_as_nvml_does_or_not_at_all(node, monitor):
    addresses = [f"00000000:{letter * 2}:00.0" for letter in "ABCDEF"] + ["0000000C:DB:00.0"]
    lines = (f"gpu.{gpu}.pci = {address}" for gpu, address in enumerate(addresses))
    node.load_scenario("busy-8gpu", *lines, "gpu.7.pci = 0000000A:AA:00.0")
    prometheus = monitor(job(node.start()))
    after(prometheus, "steadyd_gpu_temperature_celsius")
    found = sorted(prometheus.query(TEMPERATURE), key=lambda each: each.labels["gpu"])
    assert [each.labels.get("pci_bus_id") for each in found] == [*addresses, None]


def test_every_query_of_nvidias_dashboard_has_its_answer(node, monitor):
    node.load_scenario("busy-8gpu")
    prometheus = monitor(job(node.start()))
    after(prometheus, "steadyd_gpu_activity_ratio")

    def choices(label):
        query = urlencode({"match[]": TEMPERATURE})
        return json.loads(prometheus.get(f"/api/v1/label/{label}/values?{query}"))["data"]

    assert choices("instance") == ["gpu-7:19841"]
    assert choices("gpu") == list("01234567")
    for shape, name, expected in PANELS:
        query = shape.format(f'{name}{{instance=~"gpu-7:19841", gpu=~"1|2"}}')
        assert sorted(each.value for each in prometheus.query(query)) == expected, query


# A scrape in Kubernetes may label every series with steadyd's own pod, and so rename a workload's.
@pytest.mark.parametrize(
    "own",
    [{}, {"namespace": "monitoring", "pod": "steadyd-x7k2p", "container": "steadyd"}],
    ids=["plain", "scrape-names-its-own-pod"],
)
def test_a_gpu_names_its_workload_only_if_it_has_just_one(node, monitor, own):
    node.load_snapshot(SNAPSHOT)
    for pid, name in {101: "train-0", 102: "serve-a", 103: "serve-b", 104: None}.items():
        add_pod(node, pid, name)
    add_workload(node, 105, "system.slice/slurmstepd.scope/job_4412/step_0/user/task_0")
    add_workload(node, 106, "system.slice/notebook.service")
    on_gpus = [(101,), (101,), (102, 103), (104,), (105,), (106,), (102, 106), ()]
    node.load_scenario("busy-8gpu", *(computes(gpu, *pids) for gpu, pids in enumerate(on_gpus)))
    prometheus = monitor(job(node.start(), node="gpu-seven", **own))
    named = '{container="main"} or steadyd_workload_info{exported_container="main"}'
    prometheus.wait_for(f"count(steadyd_workload_info{named}) == 3")
    after(prometheus, "count(steadyd_workload_gpu_info) == 9")

    nobody = {gpu: {} for gpu in range(8)}
    train = pod("train-0")
    assert owners(prometheus) == nobody | {0: train, 1: train, 4: {"hpc_job": "4412"}}
    assert {each.labels["Hostname"] for each in prometheus.query(TEMPERATURE)} == {"gpu-seven"}


def test_the_pod_that_was_given_a_gpu_owns_it_whoever_computes(node, monitor):
    node.load_snapshot(SNAPSHOT)
    for pid, name in {101: "asleep", 102: "guest", 103: "slice-a", 104: "slice-b"}.items():
        add_pod(node, pid, name)
    given = {101: [uuid(0), uuid(1)], 103: [f"{uuid(2)}::0"], 104: [f"{uuid(2)}::1"]}
    entries = [
        {"PodUID": pod_uid(pid), "ResourceName": "nvidia.com/gpu", "DeviceIDs": {"-1": devices}}
        for pid, devices in given.items()
    ]
    node.write(
        "var/lib/kubelet/device-plugins/kubelet_internal_checkpoint",
        json.dumps({"Data": {"PodDeviceEntries": entries}}),
    )
    node.load_scenario("busy-8gpu", "gpu.*.processes =", computes(1, 102), computes(2, 103))
    prometheus = monitor(job(node.start()))
    # A time slice is no allocation, so that GPU goes to the pod that computes on it.
    prometheus.wait_for('count(steadyd_workload_info{pod!=""}) == 3')
    after(prometheus, "count(steadyd_workload_gpu_allocated_info) == 2")

    named = {gpu: labels["pod"] for gpu, labels in owners(prometheus).items() if labels}
    assert named == {0: "asleep", 1: "asleep", 2: "slice-a"}


def test_a_gpu_that_passes_to_another_pod_never_has_two_series(node, monitor):
    node.load_snapshot(SNAPSHOT)
    add_pod(node, 101, "first")
    add_pod(node, 102, "second")
    node.load_scenario("busy-8gpu", "gpu.*.processes =", computes(0, 101))
    prometheus = monitor(job(node.start()))
    prometheus.wait_for(f'{TEMPERATURE}{{pod="first"}}')
    node.tell_driver(computes(0, 102))
    prometheus.wait_for(f'{TEMPERATURE}{{pod="second"}}')

    assert owners(prometheus)[0] == pod("second")
    [most] = prometheus.query(f'max_over_time(count({TEMPERATURE}{{gpu="0"}})[5m:250ms])')
    assert most.value == 1


def test_a_lost_gpu_has_no_readings_and_the_others_keep_theirs(node, monitor):
    node.load_scenario("busy-8gpu", "gpu.5.lost = true")
    prometheus = monitor(job(node.start()))
    prometheus.wait_for(f'{TEMPERATURE}{{gpu="3"}}')
    node.tell_driver("gpu.3.lost = true")
    after(prometheus, 'steadyd_gpu_up{gpu="3"} == 0')

    found = prometheus.query('{__name__=~"DCGM_.+"}')
    assert {each.labels["gpu"] for each in found} == set("012467")


def test_a_gpu_under_mig_has_only_the_whole_gpus_readings_and_no_pod(node, monitor):
    node.load_snapshot(SNAPSHOT)
    add_pod(node, 4100, "on-an-instance")
    add_pod(node, 4102, "on-a-whole-gpu")
    node.load_scenario("mig", "gpu.0.mig.2.processes =")
    prometheus = monitor(job(node.start()))
    prometheus.wait_for('count(steadyd_workload_info{container="main"}) == 2')
    after(prometheus, 'steadyd_workload_gpu_info{gpu="0"}')

    assert owners(prometheus) == {0: {}, 1: pod("on-a-whole-gpu")}
    for name in ("DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_DEV_FB_USED"):
        assert [each.labels["gpu"] for each in prometheus.query(name)] == ["1"]


@contextmanager
def serving(directory):
    handler = partial(SimpleHTTPRequestHandler, directory=directory)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_gpu_is_left_to_a_dcgm_exporter_for_as_long_as_that_reports_it(node, monitor, tmp_path):
    (tmp_path / "metrics").write_text(f'{TEMPERATURE}{{gpu="0",UUID="{uuid(0)}"}} 33\n')
    node.load_scenario("busy-8gpu")
    with serving(tmp_path) as address:
        target = {"targets": [address], "labels": {"instance": "gpu-7:19841"}}
        prometheus = monitor(job(node.start()), {"job_name": "dcgm", "static_configs": [target]})
        prometheus.wait_for("steadyd_gpu_temperature_celsius")
        after(prometheus, f'{TEMPERATURE}{{job="dcgm"}}')
        temperatures = sorted(each.value for each in prometheus.query(TEMPERATURE))
        assert temperatures == [33, *range(61, 68)]

    after(prometheus, 'up{job="dcgm"} == 0')
    assert sorted(each.value for each in prometheus.query(TEMPERATURE)) == list(range(60, 68))


@pytest.fixture(params=[2, 3], ids="promtool-{}".format)
def evaluate(request, tmp_path):
    """Holds each query to its answer at its time, from series with a sample every 15 s."""
    program = prometheus3() / "promtool" if request.param == 3 else "promtool"

    def run(series, *checks):
        case = {
            "interval": "15s",
            "input_series": [{"series": name, "values": each} for name, each in series.items()],
            "promql_expr_test": [
                {
                    "eval_time": time,
                    "expr": query,
                    "exp_samples": [{"labels": name, "value": each} for name, each in rows.items()],
                }
                for time, query, rows in checks
            ],
        }
        tests = {"rule_files": [str(FILE)], "evaluation_interval": "15s", "tests": [case]}
        (tmp_path / "tests.yml").write_text(json.dumps(tests))
        command = [program, "test", "rules", tmp_path / "tests.yml"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


TARGET = 'job="steadyd", instance="gpu-7"'
GPU = f'{TARGET}, gpu="0", uuid="GPU-0"'


def test_nvlink_bandwidth_is_a_rate_in_thousands_of_kib(evaluate):
    def rising(kib_per_second):
        return f"{1 << 40}+{kib_per_second * 1024 * 15}x12 stale"

    query = f"sum({NVLINK})"
    evaluate(
        {
            f"steadyd_gpu_info{{{GPU}}}": "1x20",
            f'steadyd_gpu_nvlink_bytes_total{{{GPU}, direction="transmit"}}': rising(3_000_000),
            f'steadyd_gpu_nvlink_bytes_total{{{GPU}, direction="receive"}}': rising(4_000_500),
        },
        ("1m", query, {}),
        ("3m", query, {"{}": 7000}),
        ("3m30s", query, {}),
    )


def test_series_that_linger_with_their_old_labels_give_way_to_the_new(evaluate):
    """Nothing marks the old ones stale here, as when Prometheus is restarted."""
    old, new = "1x4", "_x5 1x10"
    workload = f'{TARGET}, workload="a", kind="kubernetes", namespace="ml", pod="train-0"'
    evaluate(
        {
            f'steadyd_gpu_info{{{GPU}, rack="a", driver_version="570"}}': old,
            f'steadyd_gpu_info{{{GPU}, rack="b", driver_version="580"}}': new,
            f'steadyd_gpu_temperature_celsius{{{GPU}, rack="a"}}': "60x4",
            f'steadyd_gpu_temperature_celsius{{{GPU}, rack="b"}}': "_x5 60x10",
            f'steadyd_workload_gpu_info{{{GPU}, rack="a", workload="a"}}': old,
            f'steadyd_workload_gpu_info{{{GPU}, rack="b", workload="a"}}': new,
            f'steadyd_workload_info{{{workload}, container="setup"}}': old,
            f'steadyd_workload_info{{{workload}, container="main"}}': new,
            # The rules' own results from before the restart.
            f'workload:dcgm_labels:info{{{TARGET}, workload="a", pod="older"}}': "1",
            f'gpu:dcgm_owner:info{{{TARGET}, uuid="GPU-0", pod="older"}}': "1",
            f'gpu:dcgm_pci_bus_id:info{{{TARGET}, uuid="GPU-0", pci_bus_id="older"}}': "1",
        },
        (
            "2m",
            f"sum by (rack, DCGM_FI_DRIVER_VERSION, pod, container) ({TEMPERATURE})",
            {'{rack="b", DCGM_FI_DRIVER_VERSION="580", pod="train-0", container="main"}': 60},
        ),
    )


def test_the_page_lists_each_name_with_its_source():
    page = (ROOT / "docs/dcgm.md").read_text()
    listed = dict(re.findall(r"^\| `(DCGM_\w+)` \| `(steadyd_\w+)", page, flags=re.MULTILINE))
    assert listed == {
        rule["record"]: re.search(r"steadyd_\w+", rule["expr"])[0]
        for rule in rules_in(FILE)
        if rule["record"] in NAMES
    }
    catalogue = (ROOT / "docs/metrics.md").read_text()
    used = {name for rule in rules_in(FILE) for name in re.findall(r"steadyd_\w+", rule["expr"])}
    assert [name for name in sorted(used) if f"| `{name}` |" not in catalogue] == []
