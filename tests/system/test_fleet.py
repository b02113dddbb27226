"""Four real daemons and a real Prometheus watch twenty simulated runs, side by side.

All are healthy at first, and then some get a slow node. The rules' minutes are seconds here.
"""

import json
import socket
import time
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import product

import pytest

from fleet import mocks
from fleet.cluster import A100, H100, Cluster, Run, Step
from harness import Prometheus
from harness.alerts import write_fast_rules

# A starved daemon sets a GPU's idle time against the stalls of another second.
pytestmark = [pytest.mark.slow, pytest.mark.deadline]

# The instance labels. They lead nowhere, as when an address is relabelled to a node's name.
NAMES = [f"gpu{number}.invalid" for number in range(4)]
HEALTHY_SECONDS, CHANGED_SECONDS = 25, 50
# How much longer a busy machine may take to fire the alerts.
GRACE_SECONDS = 30
# A sample covers a second.
STEPS = {"long": 2.7, "short": 0.11}
FIRED = 'last_over_time(ALERTS{alertname="SteadydSlowNode", alertstate="firing"}[1h])'


@dataclass(frozen=True)
class Slow:
    run: Run
    node: int
    cause: str
    factor: float


def slow(name, node, factor, seconds, cause):
    """With no cause, its kernels take longer. With one, its GPU idles before each step."""
    late = Step(seconds * factor)
    if cause == "cpu_limit":
        late = Step(seconds, idle=seconds * (factor - 1), is_throttled=True)

    def plan(_, changed):
        return [late if changed and at == node else Step(seconds) for at in range(len(NAMES))]

    return Slow(Run(name, plan), node, cause, factor)


def healthy(name, seconds, loads=(1, 1, 1, 1), phase=None, **nodes):
    """`phase` is the step that every node takes after the change."""
    usual = [Step(seconds * load) for load in loads]
    return Run(name, lambda _, changed: [phase] * 4 if changed and phase else usual, **nodes)


SLOW = {
    f"{factor}x-{length}-steps-{cause}": slow(str(100 + at), at % 4, factor, STEPS[length], cause)
    for at, (length, cause, factor) in enumerate(
        product(STEPS, ["unexplained", "cpu_limit"], [1.15, 1.3, 2])
    )
} | {"pods": slow("red/llama", 2, 1.3, STEPS["short"], "unexplained")}
ONE_WEAKER = {"loads": (1, 1.8, 1, 1), "models": (H100, A100, H100, H100)}
HEALTHY = {
    "equal-nodes": healthy("200", STEPS["long"]),
    "unequal-nodes-long-steps": healthy("201", STEPS["long"], **ONE_WEAKER),
    "unequal-nodes-short-steps": healthy("202", STEPS["short"], **ONE_WEAKER),
    # The last stage has the loss to compute, and the first has the most activations to keep.
    "pipeline": healthy("203", 0.7, (0.75, 0.7, 0.7, 1), memory_gib=(70, 58, 50, 44)),
    "joint-evaluation": healthy("204", STEPS["long"], phase=Step(0.9, intensity=0.5)),
    # In short steps: on a busy machine the stand-in's ring repeats or skips a sample of a long one.
    "joint-idling": healthy("205", STEPS["short"], phase=Step(0.015, idle=0.04)),
    "pods-of-the-same-name": healthy("blue/llama", STEPS["short"]),
}


class Fleet:
    def __init__(self, cluster, daemons, prometheus):
        self.cluster, self.prometheus = cluster, prometheus
        self.addresses = [daemon.address for daemon in daemons]
        self.url = f"http://{prometheus.address}"
        self.changed_at, self.fired_early = None, []
        # By run: every answer that was given while it was healthy.
        self.while_healthy = {}

    def run(self, *arguments):
        return self.cluster.nodes[0].run("why", *arguments)

    def why(self, run, *arguments, nodes=None):
        where = f"--nodes={','.join(nodes)}" if nodes else f"--prometheus={self.url}"
        done = self.run(where, f"--workload={run}", "--json", *arguments)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def watch(self, runs, seconds):
        end = time.monotonic() + seconds
        while True:
            for run in runs:
                self.while_healthy.setdefault(run.name, []).append(self.why(run.name))
            time.sleep(min(4, max(end - time.monotonic(), 0)))
            if time.monotonic() >= end:
                return

    def alerted(self, run):
        """The nodes for which the alert has ever fired."""
        return {it.labels["instance"] for it in self.prometheus.query(FIRED) if name(it) == run}


def name(series):
    return "/".join(filter(None, map(series.labels.get, ["namespace", "group"])))


@pytest.fixture(scope="module")
def fleet(steadyd, standin_dir, tmp_path_factory):
    directory = tmp_path_factory.mktemp("fleet")
    write_fast_rules(directory / "alerts")
    runs = [*(case.run for case in SLOW.values()), *HEALTHY.values()]
    with Cluster(steadyd, standin_dir, len(NAMES), runs) as cluster:
        daemons = [node.start() for node in cluster.nodes]
        started = time.monotonic()
        targets = [
            {"targets": [daemon.address], "labels": {"instance": instance}}
            for instance, daemon in zip(NAMES, daemons, strict=True)
        ]
        sections = {
            "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
            "scrape_configs": [{"job_name": "steadyd", "static_configs": targets}],
        }
        rules = [directory / "alerts" / file for file in ("recording.yml", "progress.yml")]
        with Prometheus(directory, rules=rules, sections=sections) as prometheus:
            fleet = Fleet(cluster, daemons, prometheus)
            prometheus.wait_for(f"count(steadyd_workload_peer_info) == {len(runs) * len(NAMES)}")
            prometheus.wait_for('count(steadyd_workload_info{group="llama"}) == 8')
            time.sleep(max(started + HEALTHY_SECONDS - time.monotonic(), 0))
            fleet.watch(runs, 0)
            fleet.fired_early = prometheus.query(FIRED)
            cluster.changed, fleet.changed_at = True, time.time()
            fleet.watch(HEALTHY.values(), CHANGED_SECONDS)
            last = time.monotonic() + GRACE_SECONDS
            while time.monotonic() < last and not all(
                fleet.alerted(case.run.name) for case in SLOW.values()
            ):
                fleet.watch(HEALTHY.values(), 2)
            yield fleet


def named(answer):
    return answer["culprit"] and tuple(answer["culprit"][key] for key in ("node", "rank", "cause"))


@pytest.mark.parametrize("case", SLOW.values(), ids=SLOW)
def test_the_command_names_a_slow_node_its_rank_and_its_cause(fleet, case):
    answer = fleet.why(case.run.name)
    assert named(answer) == (NAMES[case.node], case.node, case.cause), answer
    assert answer["verdict"] == "slow_node"
    assert (sorted(answer["nodes"]), answer["unreachable"]) == (NAMES, [])
    # A spinning GPU shows some activity, which hides a part of the wait.
    waited = (1 - 1 / case.factor) * (answer["time"] - fleet.changed_at) * (len(NAMES) - 1)
    assert waited * 0.5 < answer["culprit"]["peer_seconds"] < waited * 1.5, answer
    [before] = fleet.while_healthy[case.run.name]
    assert (before["verdict"], before["culprit"]) == ("even", None), before


@pytest.mark.parametrize("case", SLOW.values(), ids=SLOW)
def test_the_alert_names_a_slow_node_and_no_other(fleet, case):
    assert fleet.alerted(case.run.name) == {NAMES[case.node]}
    assert case.run.name not in map(name, fleet.fired_early)


@pytest.mark.parametrize("run", HEALTHY.values(), ids=HEALTHY)
def test_no_node_of_a_healthy_run_is_ever_named(fleet, run):
    for answer in [*fleet.while_healthy[run.name], fleet.why(run.name)]:
        assert len(answer["parts"]) == len(NAMES), answer
        assert answer["culprit"] is None and answer["verdict"] in ("even", "unknown"), answer
    compared = fleet.prometheus.query("instance_cohort:steadyd_workload_peer_wait_ratio:compared")
    assert {it.labels["instance"] for it in compared if name(it) == run.name} == set(NAMES)
    assert fleet.alerted(run.name) == set()


def test_a_weaker_node_is_said_to_set_the_pace(fleet):
    answer = fleet.why(HEALTHY["unequal-nodes-long-steps"].name)
    assert answer["verdict"] == "even"
    assert f"at the pace of {NAMES[1]}" in answer["headline"] and "A100" in answer["headline"]


def test_one_name_in_two_namespaces_is_two_runs(fleet):
    done = fleet.run(f"--prometheus={fleet.url}", "--workload=llama")
    assert done.returncode == 2
    assert "red/llama (4 nodes)" in done.stderr and "blue/llama (4 nodes)" in done.stderr


def test_the_terminal_leads_with_the_node_the_rank_and_the_cause(fleet):
    case = SLOW["1.3x-short-steps-cpu_limit"]
    done = fleet.run(f"--nodes={','.join(fleet.addresses)}", f"--workload={case.run.name}")
    assert (done.returncode, done.stderr) == (0, "")
    start = (
        f"The 3 other nodes of Slurm job {case.run.name} wait for {fleet.addresses[case.node]}: "
    )
    text = " ".join(done.stdout.split())
    assert text.startswith(f"{start}rank {case.node} "), text
    assert "because of cpu_limit" in text


def test_a_node_that_is_down_does_not_hide_the_slow_one(fleet):
    case = SLOW["1.15x-short-steps-unexplained"]
    nodes, down = list(fleet.addresses), (case.node + 1) % len(NAMES)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nodes[down] = f"127.0.0.1:{closed.getsockname()[1]}"
        answer = fleet.why(case.run.name, nodes=nodes)
    assert named(answer) == (nodes[case.node], case.node, case.cause), answer
    assert answer["unreachable"] == [nodes[down]]
    assert answer["headline"].endswith("1 of 4 nodes did not answer.")


def test_skewed_clocks_change_nothing_now_or_in_the_past(fleet):
    case = SLOW["1.3x-short-steps-unexplained"]
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(mocks.mock(mocks.skewed(address, seconds)))
            for address, seconds in zip(fleet.addresses, [-7200, 40, 10_800, -40], strict=True)
        ]

        def after_the_change(seconds):
            ago = time.time() - fleet.changed_at - seconds
            return fleet.why(case.run.name, f"--until={ago:.0f}s ago", nodes=nodes)

        answers = [
            after_the_change(-3),
            after_the_change(30),
            fleet.why(case.run.name, nodes=nodes),
        ]
    culprit = (nodes[case.node], case.node, case.cause)
    assert [named(answer) for answer in answers] == [None, culprit, culprit], answers
    assert [answer["verdict"] for answer in answers] == ["even", "slow_node", "slow_node"]


@pytest.mark.parametrize("old", ["the slow node", "another node", "all"])
@pytest.mark.parametrize("case", ["2x-long-steps-cpu_limit", "2x-long-steps-unexplained"])
def test_nodes_on_the_released_version_take_part(fleet, case, old):
    case = SLOW[case]
    chosen = {"the slow node": [case.node], "another node": [case.node - 1], "all": range(4)}[old]
    nodes = list(fleet.addresses)
    with ExitStack() as stack:
        for at in chosen:
            nodes[at] = stack.enter_context(mocks.mock(mocks.released(nodes[at])))
        answer = fleet.why(case.run.name, nodes=nodes)
        well = fleet.why(HEALTHY["unequal-nodes-long-steps"].name, nodes=nodes)
    assert (answer["nodes"], answer["unreachable"]) == (nodes, []), answer
    assert answer["culprit"], answer
    assert (answer["culprit"]["node"], answer["culprit"]["cause"]) == (nodes[case.node], case.cause)
    assert any("older steadyd" in note for note in answer["notes"])
    assert len(well["parts"]) == len(NAMES) and well["culprit"] is None, well
