"""The enforcer on fixture trees, for what needs no kernel or what the guests lack."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from harness import Server
from harness.users import unprivileged

CONFIG = "etc/steadyd/steadyd.toml"
SWAPPINESS = "proc/sys/vm/swappiness"
STATE = "var/lib/steadyd"


@pytest.fixture
def node(node):
    node.load_snapshot("6.12-idle")
    return node


def files(node):
    return {path: path.read_text() for path in node.root.rglob("*") if path.is_file()}


def test_the_dry_run_prints_the_plan_that_runs_and_only_that_is_written(node):
    node.write(CONFIG, '[policy]\nprofile = "strict"\ncpu.governor = "performance"\n')
    governors = [
        node.write(f"sys/devices/system/cpu/cpufreq/policy{n}/scaling_governor", f"{name}\n")
        for n, name in enumerate(["powersave", "performance", "schedutil"])
    ]
    before = files(node)
    dry = node.run("enforce", "--dry-run", "--once")
    assert (dry.returncode, files(node)) == (1, before)
    assert not (node.root / STATE).exists()
    real = node.run("enforce", "--once")
    plan = [
        "set thp.defrag from madvise to never",
        "set thp.enabled from always to never",
        "set vm.swappiness from 60 to 10",
        "set cpu.governor (policy0) from powersave to performance",
        "set cpu.governor (policy2) from schedutil to performance",
    ]
    assert dry.stdout.splitlines()[:-1] == [f"would {line}" for line in plan]
    assert (real.returncode, real.stdout.splitlines()[:-1]) == (0, plan)
    assert sum(path.read_text() != text for path, text in before.items()) == len(plan)
    assert node.run("rollback").returncode == 0
    assert [path.read_text() for path in governors] == [before[path] for path in governors]


def test_sighup_loads_a_new_policy_and_keeps_the_old_one_over_a_broken_file(node):
    def reload(text):
        node.write(CONFIG, text)
        enforcer.process.send_signal(signal.SIGHUP)
        daemon.process.send_signal(signal.SIGHUP)

    def becomes(value):
        enforcer.wait_until(value, lambda: (node.root / SWAPPINESS).read_text() == f"{value}\n")

    daemon = node.start()
    assert daemon.metrics().get("steadyd_policy_chosen") == 0
    with Server(node.command("enforce"), env=node.env) as enforcer:
        becomes("10")
        reload("[policy]\nvm.swappiness = 3\n")
        becomes("3")
        daemon.metrics_when("the new rule", lambda m: m.select("steadyd_setting_info", wanted="3"))
        reload("[policy]\nvm.swappiness = 999\n")
        enforcer.wait_until("the refusal", lambda: "the old policy stays" in enforcer.log())
        node.write(SWAPPINESS, "50\n")
        becomes("3")
        assert daemon.metrics().select("steadyd_setting_info", wanted="3")


def test_the_enforcer_has_no_network_socket_and_no_nvml(node):
    node.load_scenario("busy-8gpu", "gpu.0.persistence = false")
    node.env["NVML_STANDIN_CALLS"] = str(calls := node.write("calls", ""))
    with Server(node.command("enforce"), env=node.env) as enforcer:
        enforcer.wait_until("a pass", (node.root / STATE / "status.json").exists)
        tables = [Path(f"/proc/net/{name}") for name in ("tcp", "udp", "tcp6", "udp6")]
        rows = (row for table in tables if table.exists() for row in table.read_text().splitlines())
        network = {f"socket:[{row.split()[9]}]" for row in rows}
        listing = ["find", f"/proc/{enforcer.process.pid}/fd", "-printf", "%l\n"]
        held = subprocess.check_output([*unprivileged(), *listing], text=True).splitlines()
        assert str(node.root / STATE / "enforcer.lock") in held
        assert network.isdisjoint(held)
    assert calls.read_text() == ""


def test_the_state_files_are_versioned_and_only_the_journal_is_private(node):
    node.write("proc/sys/kernel/random/boot_id", "this-boot\n")
    node.run("enforce", "--once")
    node.run("hold", "1m")
    for name, mode in [("journal.jsonl", 0o600), ("status.json", 0o644), ("hold.json", 0o644)]:
        path = node.root / STATE / name
        first = json.loads(path.read_text().splitlines()[0])
        assert (first["version"], path.stat().st_mode & 0o777) == (1, mode)
        assert name == "hold.json" or first["boot_id"] == "this-boot"


def test_a_damaged_hold_file_stops_reverting_until_resume(node):
    node.write(f"{STATE}/hold.json", "{")
    result = node.run("enforce", "--once")
    assert (result.returncode, (node.root / SWAPPINESS).read_text()) == (2, "60\n")
    assert "nothing is reverted" in result.stderr
    assert [node.run(*command).returncode for command in (["resume"], ["enforce", "--once"])] == [
        0,
        0,
    ]
