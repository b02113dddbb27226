"""A real Alertmanager, on the example configuration, makes one notification of one fault."""

import json
import time

import pytest

from harness import Alertmanager, Receiver
from harness.alerts import CASES, fast_routing

# The labels that promtool has seen each rule give.
LABELS = {c["name"]: c["alert_rule_test"][0]["exp_alerts"][0]["exp_labels"] for c in CASES}


def on(nodes, *names, **labels):
    return [
        {**LABELS[f"Steadyd{name}"], "alertname": f"Steadyd{name}", "instance": str(node), **labels}
        for node in nodes
        for name in names
    ]


# What fires, and then each notification: its receiver and the alerts in it.
FAULTS = {
    "a GPU falls off the bus": (
        on([0], "GpuXid", "GpuLost", "GpuMissing", "DriverSilent", "GpuHeldIdle"),
        ["page GpuLost"],
    ),
    "a double-bit error": (
        on([0], "GpuXid", "GpuEccErrors", "GpuRemapPending", "GpuNeedsRecovery"),
        ["page GpuXid"],
    ),
    "a contained error": (
        on([0], "GpuXidContained", "GpuEccErrors", "GpuRemapPending"),
        ["ticket GpuEccErrors GpuRemapPending GpuXidContained"],
    ),
    "two nodes lose a GPU": (on([0, 1], "GpuLost"), ["page GpuLost", "page GpuLost"]),
    "a lost GPU's node goes down": (on([0], "GpuLost", "Down"), ["page GpuLost", "ticket Down"]),
    "a rack goes down": (on(range(16), "Down", "SettingDrift"), ["ticket Down"]),
    "a bad driver update": (on(range(64), "DriverSilent", "GpuSilent"), ["ticket DriverSilent"]),
    "a driver update leaves every node unfit": (
        on(range(64), "NodeUnfit", scope="fleet") + on(range(64), "DriverSilent"),
        ["page NodeUnfit"],
    ),
    "a remap fails on each of two nodes": (
        on([0, 1], "NodeUnfit", "GpuRemapFailed", "GpuEccErrors", "GpuNeedsRecovery"),
        ["page NodeUnfit", "page NodeUnfit"],
    ),
    "a switch fails, beside a node with a fault of its own": (
        on(range(32), "NodeUnfit", scope="fleet")
        + on(range(32), "RdmaPortDegraded", "CableError")
        + on([32], "NodeUnfit", "NvlinkDown", "LinkErrors"),
        ["page NodeUnfit", "page NodeUnfit"],
    ),
    "an unfit node goes down": (on([0], "NodeUnfit", "Down"), ["page NodeUnfit", "ticket Down"]),
    "an unfit node's disk is another fault": (
        on([0], "NodeUnfit", "DiskReadOnly"),
        ["page NodeUnfit", "ticket DiskReadOnly"],
    ),
    "a rack loses power under a run": (
        on(range(16), "RebootedUnderJob", "UncleanReboot"),
        ["ticket RebootedUnderJob"],
    ),
    "an idle rack loses power": (on(range(16), "UncleanReboot"), ["ticket UncleanReboot"]),
    "a bad cable": (on([0], "CableError", "RdmaPortDegraded"), ["ticket CableError"]),
    "an NFS server stops": (
        on(range(64), "NfsOutage", "HungTask")
        + on(range(64), "GpuTimeLost", cause="network_storage"),
        ["ticket NfsOutage"],
    ),
    "a run hangs": (on(range(64), "JobHung", "StepRateFell", "GpuHeldIdle"), ["page JobHung"]),
    "a hang beside another run's trouble": (
        on([0], "JobHung") + on([0], "GpuStarved", workload="8", group="8"),
        ["page JobHung", "ticket GpuStarved"],
    ),
    "a hot GPU slows a run": (
        on([0], "GpuHot", "GpuThrottled", "GpuSlow", "SlowNode") + on(range(64), "StepRateFell"),
        ["ticket GpuHot GpuThrottled"],
    ),
    "compaction slows a run": (
        on([0], "GpuTimeLost", "SlowNode", "LatencySpikes") + on(range(64), "StepRateFell"),
        ["ticket GpuTimeLost SlowNode"],
    ),
    "a slow rank holds up every node": (
        on([0], "SlowRank")
        + on(range(1, 64), "GpuTimeLost", cause="peers")
        + on(range(64), "StepRateFell"),
        ["ticket SlowRank"],
    ),
    "every node waits for the network": (
        on(range(64), "GpuTimeLost", cause="peers"),
        ["ticket GpuTimeLost"],
    ),
    "a hot GPU slows one rank": (on([0], "GpuThrottled", "SlowRank"), ["ticket GpuThrottled"]),
    "a job's own code does not explain late wake-ups": (
        on([0], "GpuTimeLost", cause="host_code") + on([0], "LatencySpikes"),
        ["ticket GpuTimeLost", "ticket LatencySpikes"],
    ),
    "a fragmented pool": (
        on(range(8), "AllocatorFragmented", "AllocatorHeadroom"),
        ["ticket AllocatorFragmented"],
    ),
    "the fleet drifts": (on(range(1000), "SettingDrift"), ["ticket SettingDrift"]),
    "a setting is contested, and another drifts": (
        on([0], "SettingContested", "SettingDrift") + on([0], "SettingDrift", setting="swap"),
        ["ticket SettingContested", "ticket SettingDrift"],
    ),
    "a revert fails": (on([0], "RevertFailed", "SettingDrift"), ["ticket RevertFailed"]),
    "the enforcer stops": (on([0], "EnforcerStopped", "SettingDrift"), ["ticket EnforcerStopped"]),
}


@pytest.fixture(scope="module")
def notifications(tmp_path_factory):
    """Of all the faults at once, each on nodes and under a job of its own."""
    directory = tmp_path_factory.mktemp("routing")
    with Receiver() as receiver, Alertmanager(directory, fast_routing(), receiver) as alertmanager:
        alertmanager.wait_until("readiness", lambda: alertmanager.get("/-/ready"))
        for job, (alerts, _) in FAULTS.items():
            alertmanager.send([{**a, "job": job, "instance": job + a["instance"]} for a in alerts])

        def all_are_sent():
            active = json.loads(alertmanager.get("/api/v2/alerts?inhibited=false"))
            sent = {alert["fingerprint"] for each in receiver.received for alert in each.alerts}
            return receiver.received and sent >= {alert["fingerprint"] for alert in active}

        alertmanager.wait_until("every alert that is not inhibited", all_are_sent)
        # A repeat would come after one group interval.
        time.sleep(3)
    return receiver.received


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_told_once(notifications, fault):
    told = [
        " ".join([each.receiver, *sorted(set(each.values("alertname")))]).replace("Steadyd", "")
        for each in notifications
        if fault in each.values("job")
    ]
    assert sorted(told) == FAULTS[fault][1]
