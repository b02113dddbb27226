"""tests/hardware/check.py, with the stand-in behind steadyd and a script for nvidia-smi."""

import json
import subprocess

import pytest

from harness import ROOT
from harness.users import unprivileged

pytestmark = pytest.mark.deadline

# The `consumer` scenario in nvidia-smi's units and words, written out and not captured.
CONSUMER = {
    "index": "0",
    "uuid": "GPU-00000000-0000-0000-0000-000000000000",
    "name": "NVIDIA GeForce RTX 4090",
    "driver_version": "580.95.05",
    "memory.total": "24564",
    "memory.used": "8448",
    "memory.free": "15604",
    "utilization.gpu": "85",
    "utilization.memory": "30",
    "power.draw": "380.00",
    "enforced.power.limit": "450.00",
    "temperature.gpu": "68",
    "temperature.memory": "N/A",
    "clocks.sm": "2730",
    "clocks.mem": "10501",
    "clocks.max.sm": "3105",
    "ecc.errors.corrected.volatile.total": "[N/A]",
    "ecc.errors.uncorrected.volatile.total": "[N/A]",
    "pcie.link.gen.current": "4",
    "pcie.link.gen.max": "4",
    "pcie.link.width.current": "16",
    "pcie.link.width.max": "16",
    "persistence_mode": "Disabled",
    "mig.mode.current": "[N/A]",
}
SMI = f"""#!/usr/bin/python3
import sys
print(", ".join({CONSUMER}[query] for query in sys.argv[1].split("=")[1].split(",")))
"""


def place_for_recording(node):
    (folder := node.root / "out").mkdir(exist_ok=True)
    folder.chmod(0o777)
    return folder / "hardware.rec"


@pytest.fixture
def check(node, steadyd):
    def run(*scenario, smi=SMI):
        node.load_scenario("consumer", *scenario)
        script = node.write("check.py", (ROOT / "tests/hardware/check.py").read_text())
        program = node.write("nvidia-smi", smi)
        program.chmod(0o755)
        # The system's Python, which any user can run and which has no packages of ours.
        command = [*unprivileged(), "/usr/bin/python3", script, steadyd, "--nvidia-smi", program]
        command += ["--recording", place_for_recording(node)]
        return subprocess.run(command, env=node.env, capture_output=True, text=True, timeout=120)

    return run


def differing(result):
    return {line.split()[1] for line in result.stdout.splitlines() if line.endswith("DIFFERS")}


def test_it_passes_when_both_read_the_same_within_noise(check):
    result = check("gpu.0.power_mw = 384000")
    assert (result.returncode, differing(result)) == (0, set()), result.stderr
    assert "23 of 23 values agree" in result.stdout


def test_it_saves_a_recording_that_can_be_replayed(check, node):
    assert check().returncode == 0
    why = json.loads(node.run("why", "--json", "--from", str(place_for_recording(node))).stdout)
    assert (why["gpus"], why["recording"]["complete"]) == (1, True)


def test_it_names_each_wrong_missing_or_invented_value(check):
    result = check(
        "gpu.0.name = Another",
        "gpu.0.power_mw = 38000",
        "gpu.0.temperature = unsupported",
        "gpu.0.memory_temperature = 50",
        "gpu.0.persistence = true",
        "gpus = 2",
    )
    assert result.returncode == 1, result.stderr
    assert differing(result) == {
        *("name", "power.draw", "temperature.gpu", "temperature.memory", "persistence_mode"),
        "count",
    }


def test_it_fails_when_steadyd_sees_no_gpu(check):
    result = check("init = error:LIB_RM_VERSION_MISMATCH")
    assert result.returncode == 1, result.stderr
    assert {"count", "name"} <= differing(result)


def test_it_cannot_pass_on_a_machine_with_no_gpu(check):
    result = check("gpus = 0", smi="#!/bin/sh\n")
    assert (result.returncode, result.stdout) == (2, "")
    assert "lists no GPU" in result.stderr
