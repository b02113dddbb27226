"""What 12b507b released. A later version may add to it, but not remove or retype any of it.

Each job is a process of its own that uses only public names, so the package's inside may change.
"""

import inspect
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import steadyd

TESTS = Path(__file__).resolve().parent
DATAGRAMS = TESTS.parents[1] / "tests/fixtures/released/12b507b/datagrams.jsonl"
THREE_STEPS = "import steadyd\nfor _ in range(4): steadyd.step()"


def run(source, **env):
    env = {**os.environ, **env}
    command = [sys.executable, "-c", source]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done


def last_report(daemon):
    """A job reports as it exits, and before that only if it has run for a second."""
    report = json.loads(daemon.recv(1 << 16))
    while True:
        try:
            report = json.loads(daemon.recv(1 << 16))
        except BlockingIOError:
            return report


def types(fields):
    return {(name, type(value)) for name, value in fields.items()}


@pytest.mark.parametrize("name", ["step", "watch"])
def test_each_function_is_exported_and_needs_no_argument(name):
    assert name in steadyd.__all__
    inspect.signature(getattr(steadyd, name)).bind()
    done = run(f"from steadyd import {name}; print({name}(), {name}())")
    assert (done.stdout, done.stderr) == ("None None\n", "")


def test_steps_reach_the_chosen_socket_in_the_released_format(daemon):
    run(THREE_STEPS)
    report = last_report(daemon)
    released = json.loads(DATAGRAMS.read_text().splitlines()[0])
    assert report["v"] == released["v"]
    assert types(released["steps"]) <= types(report["steps"])
    assert len(report["steps"]["buckets"]) == len(released["steps"]["buckets"])
    assert report["steps"]["count"] == sum(report["steps"]["buckets"]) == 3


def test_what_is_new_lies_in_fields_that_a_released_daemon_ignores(daemon):
    run(THREE_STEPS + "\nimport time; time.sleep(2.5)")
    report = last_report(daemon)
    released = {name for line in DATAGRAMS.read_text().splitlines() for name in json.loads(line)}
    assert (report["v"], set(report) - released) == (1, {"profile", "stuck"})


@pytest.mark.parametrize(
    ("rank", "size"),
    [
        ("RANK", "WORLD_SIZE"),
        ("PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM"),
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ],
)
def test_each_launchers_rank_is_reported(daemon, rank, size):
    run(THREE_STEPS, **{rank: "5", size: "8"})
    report = last_report(daemon)
    assert (report["rank"], report["world_size"]) == (5, 8)


@pytest.mark.parametrize(("value", "loaded"), [("1", True), ("0", False)])
def test_steadyd_watch_loads_the_package_at_start(value, loaded):
    done = run("import sys; print('steadyd' in sys.modules)", STEADYD_WATCH=value)
    assert done.stdout == f"{loaded}\n"


@pytest.mark.parametrize(("value", "told"), [("1", True), ("", False)])
def test_steadyd_debug_tells_of_a_missing_socket(socket_path, value, told):
    assert (os.fspath(socket_path) in run(THREE_STEPS, STEADYD_DEBUG=value).stderr) == told
