"""What a healthy daemon's scrape looks like."""

import json
import time
from collections.abc import Collection

from harness import Daemon, Metrics

EVERY_TICK = ("vmstat", "meminfo", "pressure", "buddyinfo", "stat", "thp", "shm", "probe", "gpu")


def unwell(metrics: Metrics) -> dict[str, str]:
    """The sources that have failed or are stale."""
    states = (each.labels for each in metrics.select("steadyd_source_state") if each.value)
    return {s["source"]: s["state"] for s in states if s["state"] in ("failed", "stale")}


def healed(daemon: Daemon) -> Metrics:
    """For `busy_node`."""
    return daemon.metrics_when(
        "every source, GPU and job",
        lambda m: not unwell(m) and len(m.select("steadyd_workload_gpu_info")) == 4,
    )


def assert_fresh(daemon: Daemon, but: Collection[str] = ()) -> None:
    """No other source is unwell, and those read at every tick answer again after this call."""
    called = time.time()

    def answered() -> bool:
        report = json.loads(daemon.get("/api/v1/report"))
        others = [each for each in report["sources"] if each["name"] not in but]
        assert [each for each in others if each["state"] in ("failed", "stale")] == []
        oldest = max(each["age_seconds"] for each in others if each["name"] in EVERY_TICK)
        return bool(report["time"] - oldest > called)

    daemon.wait_until("new samples", answered)
