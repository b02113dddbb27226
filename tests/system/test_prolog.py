"""The Slurm prolog. Any status but 0 drains the node."""

import subprocess

import pytest

from harness import ROOT
from harness.users import unprivileged

pytestmark = pytest.mark.deadline

CONFIG = "etc/steadyd/steadyd.toml"


@pytest.fixture
def node(node):
    node.load_snapshot("6.12-idle")
    node.load_scenario("busy-8gpu")
    return node


def prolog(node, steadyd, **variables):
    """Run it as Slurm does, with no PATH."""
    script = node.write("prolog.sh", (ROOT / "slurm/prolog.sh").read_text())
    script.chmod((ROOT / "slurm/prolog.sh").stat().st_mode)
    env = {name: value for name, value in node.env.items() if name != "PATH"}
    env |= {"STEADYD": str(steadyd), "SLURM_JOB_ID": "7", "SLURM_SCRIPT_CONTEXT": "prolog_slurmd"}
    command = [*unprivileged(), script, *(f"{flag}={path}" for flag, path in node.flags.items())]
    return subprocess.run(command, env=env | variables, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("gpu.3.lost = true", "[gpu_lost]"),
        ("gpu.3.recovery_action = 1", "GPU 3 needs a reset"),
        ("gpu.3.remapped.failed = true", "GPU 3 has faulty memory"),
        ("init = error:LIB_RM_VERSION_MISMATCH", "No job can use a GPU"),
    ],
)
def test_an_unfit_gpu_drains_the_node_and_says_why(node, steadyd, fault, reason):
    node.tell_driver(fault)
    result = prolog(node, steadyd)
    assert (result.returncode, reason in result.stderr) == (1, True), result.stderr


@pytest.mark.parametrize(
    ("config", "driver"),
    [
        pytest.param("", "", id="a healthy node"),
        pytest.param('[policy]\nprofile = "strict"\n', "", id="drift"),
        pytest.param("", "gpu.3.remapped.pending = true", id="a warning about a GPU"),
        pytest.param("", "fault.* = hang", id="a hung driver"),
        pytest.param("", "gpu.3.fault.* = crash", id="a crash in the driver"),
    ],
)
def test_anything_less_lets_the_job_start_in_silence(node, steadyd, config, driver):
    node.write(CONFIG, config)
    node.tell_driver(driver)
    result = prolog(node, steadyd, STEADYD_PROLOG_SECONDS="50")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_a_bad_config_or_a_missing_binary_lets_the_job_start(node, steadyd):
    node.tell_driver("gpu.3.lost = true")
    node.write(CONFIG, "critical \n")
    for program, status in [(steadyd, 2), (node.root / "absent", 127)]:
        result = prolog(node, program)
        assert (result.returncode, f"no verdict (status {status})" in result.stderr) == (0, True)


@pytest.mark.parametrize(
    ("script", "status"),
    [
        pytest.param("echo 'critical  GPU 3'; exec sleep 600", 124, id="a timeout"),
        pytest.param("trap '' TERM; exec sleep 600", 137, id="deaf to the timeout"),
        pytest.param("echo 'version GLIBC_2.99 not found'; exit 1", 1, id="the loader's error"),
    ],
)
def test_a_check_that_gives_no_verdict_lets_the_job_start(node, script, status):
    program = node.write("broken", f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    result = prolog(node, program, STEADYD_PROLOG_SECONDS="3")
    assert (result.returncode, f"no verdict (status {status})" in result.stderr) == (0, True)
