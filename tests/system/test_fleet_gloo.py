"""A real PyTorch job on gloo, with one rank and its reporter on each of three real daemons.

The daemons read the real /proc and have no GPU. One job is healthy, then slow, then stuck.
"""

import json
import subprocess
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from frameworks import SCRIPTS, job_environment, torch_python
from harness import Node

pytestmark = pytest.mark.slow

RANKS, SLOW, STUCK = 3, 1, 2
HEALTHY_SECONDS, SLOW_SECONDS = 15, 20


@pytest.fixture(scope="module")
def job(steadyd, standin_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gloo")
    command = [torch_python(), SCRIPTS / "train_across_nodes.py", folder]
    with ExitStack() as stack:
        daemons, ranks = [], []
        for rank in range(RANKS):
            node = stack.enter_context(Node(steadyd, standin_dir))
            node.load_scenario("no-driver")
            node.env["STEADYD_FINDINGS__HANG_AFTER"] = "6s"
            daemons.append(node.start())
            socket = node.flags["--path.runtime"] / "reporter.sock"
            env = job_environment(socket, HOME=str(folder), RANK=str(rank), WORLD_SIZE=str(RANKS))
            process = stack.enter_context(
                subprocess.Popen(command, env=env, stdout=subprocess.PIPE)
            )
            stack.callback(process.kill)
            ranks.append(process)
        nodes = [daemon.address for daemon in daemons]

        def why():
            done = node.run("why", f"--nodes={','.join(nodes)}", "--json")
            assert done.returncode == 0, done.stderr
            return json.loads(done.stdout)

        for process in ranks:
            assert b"started" in process.stdout.readline()
        time.sleep(HEALTHY_SECONDS)
        healthy = why()
        (folder / f"slow-{SLOW}").touch()
        time.sleep(SLOW_SECONDS)
        slow = why()
        (folder / f"slow-{SLOW}").rename(folder / f"stuck-{STUCK}")
        for daemon in daemons:
            daemon.metrics_when("the hang", lambda it: it.select("steadyd_finding", id="hang"))
        stuck = why()
    pids = [process.pid for process in ranks]
    return SimpleNamespace(nodes=nodes, pids=pids, healthy=healthy, slow=slow, stuck=stuck)


def named(answer):
    assert answer["culprit"], answer
    return [answer["culprit"][key] for key in ("node", "rank", "pid", "cause")]


def test_a_healthy_job_has_no_culprit(job):
    answer = job.healthy
    assert {row["node"]: row["ranks"] for row in answer["parts"]} == dict.fromkeys(job.nodes, 1)
    assert all(row["wait_ratio"] is not None for row in answer["parts"]), answer
    # On a busy machine all may wait for gloo, which is no one node's doing.
    assert answer["culprit"] is None and answer["verdict"] in ("even", "unknown"), answer


def test_a_rank_with_a_slow_dataset_is_named(job):
    assert named(job.slow) == [job.nodes[SLOW], SLOW, job.pids[SLOW], "input"], job.slow
    assert job.slow["verdict"] == "slow_node"


def test_a_stuck_rank_is_named_with_its_place_and_not_the_one_that_was_slow(job):
    answer = job.stuck
    assert named(answer) == [job.nodes[STUCK], STUCK, job.pids[STUCK], "host_code"], answer
    assert answer["verdict"] == "hung"
    assert "has not joined the collective" in answer["headline"]
    assert "upload (train_across_nodes.py:" in answer["evidence"]
    assert "2 ranks wait in a collective" in answer["evidence"]
