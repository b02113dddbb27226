"""Real PyTorch runs are listed, explained and compared: the advice is applied, and measured.

Every step's time is a sleep, so a busy machine changes the rates little.
"""

import json
import re
from dataclasses import dataclass, replace

import pytest

from frameworks import Training
from harness import Daemon, Node

pytestmark = [pytest.mark.slow, pytest.mark.deadline]

SCRIPT = "train_torch.py"
OPTION, SECRET = "--hub-token", "made-up-4f9c2e7a"


class WithASecret(Training):
    def command(self, scratch):
        return [*super().command(scratch), OPTION, SECRET]


# A single worker hides the loader behind the step, which doubles the rate.
SLOW = WithASecret(seconds=9, step_seconds=0.1, batch_seconds=0.1, workers=0)


@dataclass
class Desk:
    """A daemon, and what its user does."""

    node: Node
    daemon: Daemon

    def say(self, *arguments):
        result = self.node.run(*arguments)
        assert result.returncode == 0, result.stderr
        return " ".join((result.stdout + result.stderr).split())

    def ask(self, *arguments):
        return json.loads(self.say(*arguments, "--json"))

    def train(self, training):
        """Runs a job to its end, and gives its row, which has to be the only new one."""
        earlier = {run["id"] for run in self.ask("runs")["runs"]}
        finished = training.run(self.node.flags["--path.runtime"] / "reporter.sock")

        def new_runs():
            runs = [run for run in self.ask("runs")["runs"] if run["id"] not in earlier]
            return all(run["ended_by"] for run in runs) and runs

        [run] = self.daemon.wait_until("the run's end", new_runs)
        assert run["pid"] == min(rank["pid"] for rank in finished)
        return run


@pytest.fixture(scope="module")
def desk(steadyd, standin_dir):
    with Node(steadyd, standin_dir) as node:
        # Without the stand-in, NVML would be the test machine's own.
        node.load_scenario("no-driver")
        yield Desk(node, node.start())


@pytest.fixture(scope="module")
def slow(desk):
    return desk.train(SLOW)


@pytest.fixture(scope="module")
def advised(desk, slow):
    """The same job, changed as `why` says."""
    advice = desk.say("why", "--run", slow["id"])
    workers = re.search(r"Set num_workers=(\d+)", advice)
    assert workers, advice
    return replace(SLOW, workers=int(workers[1]), seconds=8)


@pytest.fixture(scope="module")
def fast(desk, advised):
    return desk.train(advised)


def test_a_run_that_has_ended_is_explained(desk, slow):
    answer = desk.ask("why", "--run", slow["id"])
    print(desk.node.run("why", "--run", slow["id"]).stdout)

    assert (slow["name"], slow["ended_by"], slow["ranks"]) == (SCRIPT, "exit", 1)
    assert 3.5 < slow["steps_per_second"] < 5.25
    assert answer["fix_first"]["cause"] == "input"
    assert "The loader has no workers" in answer["fix_first"]["summary"]
    assert answer["run"]["setup"]["loader"]["num_workers"] == "0"
    [incident] = (each for each in answer["incidents"] if each["cause"] == "input")
    assert not incident["ongoing"]


def test_the_advice_makes_it_faster_and_compare_tells_why(desk, slow, advised, fast):
    comparison = desk.ask("compare", slow["id"], fast["id"])
    words = desk.say("compare", slow["id"], fast["id"])
    print(desk.node.run("compare", slow["id"], fast["id"]).stdout)

    assert comparison["verdict"] == "faster"
    assert 1.5 < comparison["speed_ratio"] < 2.4
    [waited] = (each for each in comparison["causes"] if each["cause"] == "input")
    assert waited["a"] > 0.3 > 0.15 > waited["b"]
    assert not waited["within_noise"]
    workers = {"group": "loader", "name": "num_workers", "a": "0", "b": str(advised.workers)}
    assert workers in comparison["differences"]
    headline = rf"{SCRIPT} \({fast['id']}\) was \S+ (faster than|times as fast as) {SCRIPT}"
    assert re.match(headline, words)
    assert f"num_workers 0 {advised.workers}" in words
    assert desk.ask("compare", fast["id"], slow["id"])["verdict"] == "slower"


def test_the_same_job_again_is_about_as_fast(desk, advised, fast):
    again = desk.train(advised)
    comparison = desk.ask("compare", f"{SCRIPT}~1", "last")
    print(desk.node.run("compare", fast["id"], again["id"]).stdout)

    assert (comparison["a"]["id"], comparison["b"]["id"]) == (fast["id"], again["id"])
    assert comparison["verdict"] != "not_comparable", comparison["reason"]
    # A machine that got busier does make one of them a little slower.
    assert comparison["speed_ratio"] == pytest.approx(1, abs=0.15)
    if comparison["speed_ratio"] == pytest.approx(1, abs=0.015):
        assert comparison["verdict"] == "within_noise"
    # The kernel's settings are the test machine's, and anyone may change them.
    assert [each for each in comparison["differences"] if each["group"] != "kernel"] == []


def test_two_ranks_under_torchrun_are_one_run(desk):
    run = desk.train(WithASecret(ranks=2, workers=0, seconds=4))
    assert (run["name"], run["ranks"], run["ended_by"]) == (SCRIPT, 2, "exit")


def test_the_script_is_named_everywhere_and_its_arguments_nowhere(desk, slow, fast):
    commands = [
        ("runs",),
        ("why",),
        *(("why", "--run", run["id"]) for run in desk.ask("runs")["runs"]),
        ("compare", slow["id"], fast["id"]),
    ]
    said = {
        " ".join((*command, *form)): desk.say(*command, *form).encode()
        for command in commands
        for form in ((), ("--json",))
    }
    store = desk.node.root / "var/lib/steadyd-history"
    said["the store"] = b"".join(path.read_bytes() for path in store.iterdir())
    said["the log"] = desk.daemon.log().encode()
    about_runs = [place for place in said if place not in ("why", "why --json")]
    said |= {route: desk.daemon.get(route).encode() for route in ("/metrics", "/api/v1/report")}

    assert [place for place in about_runs if SCRIPT.encode() not in said[place]] == []
    # The first argument is JSON, with the last of these among its keys.
    for argument in (SECRET, OPTION, "batches_per_epoch"):
        assert [place for place in said if argument.encode() in said[place]] == []
