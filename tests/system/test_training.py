"""Real PyTorch and Paddle report to the real daemon, which reads the real /proc.

A job shares its cgroup, and so its workload, with whatever else runs here. A busy machine adds
incidents of its own, so each test looks for the one that it caused.
"""

import json
import os
import shutil
import subprocess
import time

import pytest

from frameworks import Training, old_torch_python, paddle_python
from harness import public_directory
from harness.users import hand_over, unprivileged

pytestmark = pytest.mark.slow

LONG = 300  # Each test ends its job as soon as it has seen enough.
PAUSE = 4.0


@pytest.fixture
def daemon(node):
    # Without the stand-in, NVML would be the test machine's own.
    node.load_scenario("no-driver")
    return node.start()


@pytest.fixture
def socket_path(node):
    return node.flags["--path.runtime"] / "reporter.sock"


def why(node):
    result = node.run("why", "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def wait_for(job, event):
    return next(line for line in job.stdout if f'"{event}"' in line)


def stepped_for(daemon, seconds):
    return daemon.metrics_when(
        f"{seconds} s of steps",
        lambda scrape: (scrape.get("steadyd_step_duration_seconds_sum") or 0) >= seconds,
    )


def test_a_slow_dataset_is_diagnosed_as_input(node, daemon, socket_path):
    with Training(seconds=LONG, batch_seconds=0.4).start(socket_path) as job:
        wait_for(job, "started")
        scrape = stepped_for(daemon, 8)
        answer = why(node)
    [workload] = answer["workloads"]
    assert scrape.get("steadyd_finding", id="input", subject=workload["workload"]) == 1
    assert scrape.get("steadyd_loader_workers") == 2
    assert 4 < workload["stalls"]["input"] <= answer["window_seconds"]
    assert answer["fix_first"]["cause"] == "input"
    [finding] = (each for each in answer["findings"] if each["id"] == "input")
    assert "2 loader workers" in finding["evidence"]
    assert answer["reporter_hint"] is None


@pytest.mark.parametrize(("framework", "version"), [("torch", "2.14."), ("paddle", "3.3.1")])
def test_a_fast_dataset_is_not_and_a_pause_is_an_incident(
    node, daemon, socket_path, framework, version
):
    training = Training(framework, seconds=LONG, step_seconds=0.1, pause_at=7, pause_seconds=PAUSE)
    with training.start(socket_path) as job:
        wait_for(job, "pause")
        paused, before = time.time(), daemon.metrics()

        def the_pause():
            slow = (each for each in why(node)["incidents"] if each["slow_step"])
            return [each for each in slow if each["seconds"] > PAUSE * 0.8]

        daemon.metrics_when("the pause to end", lambda scrape: slower_than(scrape, "2.5"))
        [incident] = daemon.wait_until("an incident", the_pause)
        after, answer = daemon.metrics(), why(node)

    steps = before.get("steadyd_step_duration_seconds_count")
    assert 0.1 <= before.get("steadyd_step_duration_seconds_sum") / steps < 0.5
    assert before.get("steadyd_step_duration_seconds_bucket", le="0.05") == 0
    [about] = after.select("steadyd_workload_framework_info", framework=framework)
    assert about.labels["version"].startswith(version)

    assert not before.select("steadyd_finding", id="input")
    assert "input" not in {each["id"] for each in answer["findings"]}
    assert after.get("steadyd_loader_wait_seconds_total") > 0

    assert incident["workload"] == about.labels["workload"]
    assert incident["cause"] != "input"
    assert incident["start"] < paused + 0.5 < incident["start"] + incident["length_seconds"]
    assert incident["seconds"] < PAUSE + 2


def slower_than(scrape, bound):
    within = scrape.get("steadyd_step_duration_seconds_bucket", le=bound)
    return scrape.get("steadyd_step_duration_seconds_count") - within


def test_each_rank_under_torchrun_has_its_own_exact_count(daemon, socket_path):
    finished = Training(ranks=2, workers=0, seconds=4).run(socket_path)
    # The first optimizer call only starts the clock.
    expected = {"0": finished[0]["steps"] - 1, "1": finished[1]["steps"] - 1}

    def counts(scrape):
        series = scrape.select("steadyd_step_duration_seconds_count")
        return {each.labels["rank"]: each.value for each in series}

    scrape = daemon.metrics_when("the last reports", lambda scrape: counts(scrape) == expected)
    results = scrape.select("steadyd_reporter_messages_total")
    assert {each.labels["result"] for each in results if each.value} == {"accepted"}


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


@pytest.mark.parametrize(
    ("python", "framework", "version", "variable"),
    [
        (old_torch_python, "torch", "2.1.0", "PYTORCH_ALLOC_CONF=expandable_segments:True"),
        (paddle_python, "paddle", "3.3.1", "FLAGS_eager_deletion_threshold=0"),
    ],
)
def test_the_framework_shows_from_outside(node, python, framework, version, variable):
    """The daemon may inspect only its own user's processes, who cannot reach the test cache."""
    name, value = variable.split("=")
    source = f"import {framework}; print('ready', flush=True); input()"
    with public_directory() as home:
        hand_over(home)
        without_reporter = python().resolve().parents[1]
        unneeded = shutil.ignore_patterns("include", "share", "conda-meta", "test", "tests", "pip")
        shutil.copytree(without_reporter, home / "env", True, unneeded, link_or_copy)
        with subprocess.Popen(
            [*unprivileged(), home / "env/bin/python", "-c", source],
            env={"PATH": os.environ["PATH"], "HOME": str(home), name: value},
            cwd=home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as job:
            assert job.stdout.readline() == "ready\n"
            node.load_scenario("consumer", f"gpu.0.processes = {job.pid}:1048576")
            daemon = node.start()
            info = "steadyd_workload_framework_info"
            scrape = daemon.metrics_when("the framework", lambda scrape: scrape.select(info))
            answer = why(node)
            job.communicate("\n")
    assert scrape.get(info, framework=framework, version=version) == 1
    assert scrape.get("steadyd_reporter_messages_total", result="accepted") == 0
    [finding] = (each for each in answer["findings"] if each["id"] == "allocator_setting")
    assert name in finding["evidence"]
    assert "STEADYD_WATCH=1" in answer["reporter_hint"]
