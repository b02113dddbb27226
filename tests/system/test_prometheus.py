"""Prometheus's own tools judge what the daemon serves."""

import subprocess
from collections import Counter

import pytest

from harness import SCENARIOS, SNAPSHOTS, Metrics, Prometheus


def complaints(text):
    lint = subprocess.run(
        ["promtool", "check", "metrics"], input=text, capture_output=True, text=True, timeout=60
    )
    # promtool 2 lets a series appear twice.
    seen = Counter((s.name, *sorted(s.labels.items())) for s in Metrics(text).series)
    twice = [f"{series} appears twice" for series, count in seen.items() if count > 1]
    return twice + ([lint.stdout + lint.stderr] if lint.returncode else [])


@pytest.mark.parametrize(
    "text", ["# HELP a A.\n# TYPE a counter\na 1\n", "# HELP a A.\n# TYPE a gauge\na 1\na 2\n"]
)
def test_a_misnamed_counter_or_a_repeated_series_draws_a_complaint(text):
    assert complaints(text)


@pytest.mark.parametrize("snapshot", SNAPSHOTS)
def test_promtool_accepts_each_snapshot(node, snapshot):
    node.load_snapshot(snapshot)
    scrape = node.start().metrics()
    assert scrape.state("vmstat") == "ok"
    assert complaints(scrape.text) == []


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_promtool_accepts_each_scenario(node, scenario):
    node.load_snapshot("6.12-idle")
    node.load_scenario(scenario)
    node.write("dev/kmsg", "4,1,1000,-;NVRM: Xid (PCI:0000:10:00): 48, pid=7, name=python\n")
    scrape = node.start().metrics_when(
        "the GPUs, or their driver's failure",
        lambda m: m.select("steadyd_gpu_info") or m.state("gpu") == "failed",
    )
    assert scrape.select("steadyd_gpu_xid_errors_total", xid="48")
    assert complaints(scrape.text) == []


def test_a_driver_that_lacks_the_newer_symbols_is_read_through_the_older(node):
    node.load_scenario("old-driver", "missing =", build="old-driver")
    scrape = node.start().metrics_when("GPUs", lambda m: m.select("steadyd_gpu_up"))
    assert scrape.state("gpu") == "ok"
    assert scrape.get("steadyd_gpu_temperature_celsius", gpu="0") == 61
    assert scrape.get("steadyd_gpu_process_memory_bytes", pid="4100") == 42932895744
    assert scrape.get("steadyd_gpu_memory_reserved_bytes", gpu="0") is None


def test_prometheus_stores_the_live_kernel_and_follows_the_gpus(node, tmp_path):
    node.load_scenario("busy-8gpu")
    with open("/proc/meminfo") as meminfo:
        total = int(meminfo.readline().split()[1]) * 1024
    with Prometheus(tmp_path, [node.start().address]) as prometheus:
        assert prometheus.wait_for("steadyd_memory_total_bytes")[0].value == total
        assert prometheus.wait_for("sum(steadyd_gpu_up)")[0].value == 8
        prometheus.wait_for("rate(steadyd_gpu_busy_seconds_total[1m]) > 0")
        prometheus.wait_for(
            "histogram_quantile(0.5, rate(steadyd_wakeup_delay_seconds_bucket[1m])) > 0"
        )

        node.tell_driver("gpu.3.lost = true")
        [lost] = prometheus.wait_for("steadyd_gpu_up == 0")
        assert lost.labels["gpu"] == "3"
        assert len(prometheus.query("steadyd_gpu_temperature_celsius")) == 7


def test_a_hostile_label_value_reaches_prometheus_intact(node, tmp_path):
    node.load_scenario("absurd")
    with Prometheus(tmp_path, [node.start().address]) as prometheus:
        [info] = prometheus.wait_for('steadyd_gpu_info{gpu="0"}')
    assert info.labels["name"] == r'NVIDIA "H100" \ {x="y"} <b>é</b>'
