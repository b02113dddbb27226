"""`steadyd why` on a real kernel, beside a trainer that drives the stand-in GPU's utilization.

Under icount the host's load cannot reach the guest, so those checks are strict. Disks need the real
clock, on which a busy host shows as pauses and waits for a CPU; those checks allow for both.
"""

import itertools
import json
from dataclasses import dataclass
from shlex import quote
from typing import Any

import pytest

from lab import Outcome, Recipe
from marks import only_in_full
from stalls import Watcher, gpu_guest, hold_gpu, trainer, workload_of
from stalls.gpu import SCENARIO

pytestmark = pytest.mark.guest

RUN_SECONDS = 7
NOISE = {"machine_pause", "cpu_contention", "unexplained"}
MEMORY = {"memory_limit", "reclaim", "swap", "memory_low", "swapping"}

numbers = itertools.count(1)


@dataclass
class Run:
    workload: str
    outcome: Outcome
    why: dict[str, Any]

    @property
    def idle(self) -> dict[str, float]:
        return {share["cause"]: share["seconds"] for share in self.why["idle"]}

    @property
    def stalls(self) -> dict[str, float]:
        [job] = self.why["workloads"]
        return dict(job["stalls"])

    @property
    def findings(self) -> set[str]:
        return {finding["id"] for finding in self.why["findings"]}

    @property
    def incidents(self) -> set[str]:
        return {incident["cause"] for incident in self.why["incidents"]}


def run_and_ask_midway(watcher, recipe):
    """The GPU also idles before and after a run, so this asks about its middle."""
    guest, route = watcher.guest, f"/api/v1/why?since=4s&workload={workload_of(recipe)}"
    # From inside, because the guest takes no commands during a run.
    script = f"""
        until grep -q 'utilization = [1-9]' {SCENARIO}; do sleep 0.2; done
        sleep {RUN_SECONDS - 1}; wget -qO /tmp/why.json 'http://{watcher.address}{route}'
    """
    asker = guest.start(f"sh -c {quote(script)}")
    outcome = recipe.go()
    assert asker.wait() == 0, asker.log()
    return outcome, guest.read("/tmp/why.json")


def run_and_then_ask(watcher, recipe):
    outcome = recipe.go()
    watcher.settle()
    return outcome, watcher.get(f"/api/v1/why?workload={workload_of(recipe)}")


def train(watcher, name, *, hidden=False, how=run_and_ask_midway):
    group, job = f"batch/job{next(numbers)}", trainer(hidden=hidden)
    with Recipe(watcher.guest, name, seconds=RUN_SECONDS, group=group, trainer=job) as recipe:
        watcher.wait_for(workload_of(recipe))
        outcome, answer = how(watcher, recipe)
    run = Run(workload_of(recipe), outcome, json.loads(answer))
    print(f"{name}: idle {run.idle}, stalls {run.stalls}, {outcome.gpu_idle} s idle in the run")
    observed = run.why["observed_seconds"]
    assert run.why["busy_seconds"] + sum(run.idle.values()) == pytest.approx(observed)
    return run


@pytest.mark.icount
class TestOnTheGuestsOwnClock:
    @pytest.fixture(scope="class")
    @classmethod
    def watcher(cls, steadyd, standin_dir):
        with (
            gpu_guest(steadyd, standin_dir, icount=3) as guest,
            Watcher(guest, "unprivileged") as watcher,
        ):
            yield watcher

    @pytest.mark.parametrize("cause", ["cpu_limit", only_in_full("memory_limit")])
    def test_stalls_that_the_queue_hides_are_measured_and_blame_nothing(self, watcher, cause):
        run = train(watcher, cause, hidden=True)
        assert run.outcome.gpu_idle < 0.5, "the queue did not hide the stalls"

        assert run.stalls[cause] > 0.2
        assert cause not in run.idle
        assert cause in run.why["ruled_out"]
        # The GPU does wait while the queue first fills, which can end just inside the window.
        opened = run.why["time"] - run.why["since_seconds"]
        later = [each for each in run.why["incidents"] if each["start"] >= opened]
        assert (run.why["fix_first"], later) == (None, [])
        assert run.workload not in {finding["subject"] for finding in run.why["findings"]}

    @pytest.mark.parametrize("cause", [only_in_full("cpu_limit"), "memory_limit"])
    def test_an_emptied_queue_is_blamed_on_its_cause(self, watcher, cause):
        run = train(watcher, cause)
        assert run.outcome.gpu_idle > 2, "the recipe did not starve the GPU"

        assert run.idle[cause] > 0.7 * sum(run.idle.values())
        assert run.why["fix_first"]["cause"] == cause
        assert cause in run.findings
        assert cause in run.incidents
        # The job has ended by now.
        answer = watcher.command(f"why --workload {run.workload}").stdout
        assert f"\n  {cause} " in answer

    def test_an_ordinary_user_is_told_of_a_root_owned_containers_small_shm(self, watcher):
        guest, cgroup = watcher.guest, f"/sys/fs/cgroup/docker/{'ab12' * 16}"
        script = f"""
            mkdir -p {cgroup} /dev/shm && echo $$ >{cgroup}/cgroup.procs &&
            mount -t tmpfs -o size=64m shm /dev/shm && exec sleep 600
        """
        with guest.start(f"unshare -m sh -c {quote(script)}") as container:
            process = f"/proc/{container.pid}"
            guest.wait_until(f"grep -q size=65536k {process}/mountinfo")
            assert guest.run(f"ls {process}/root/", user="nobody", check=False).code != 0
            hold_gpu(guest, container.pid)
            watcher.wait_for_series('finding.*shm_small.*subject="ab12ab12ab12"')
            answer = watcher.command("why --workload ab12ab12ab12").stdout
        assert "/dev/shm is only 64 MiB" in answer
        assert "--shm-size" in answer


class TestWithADisk:
    @pytest.fixture(scope="class")
    @classmethod
    def watcher(cls, steadyd, standin_dir):
        with (
            gpu_guest(steadyd, standin_dir, data_mb=1024) as guest,
            Watcher(guest, "unprivileged") as watcher,
        ):
            yield watcher

    def test_a_queue_emptied_by_a_slow_disk_is_blamed_on_it(self, watcher):
        run = train(watcher, "disk_io", how=run_and_then_ask)
        assert run.outcome.gpu_idle > 2, "the recipe did not starve the GPU"

        blamed = {cause: seconds for cause, seconds in run.idle.items() if cause not in NOISE}
        assert max(blamed, key=blamed.get) == "disk_io"
        assert blamed["disk_io"] > 0.3 * run.stalls["disk_io"]
        assert "disk_io" in run.incidents

    def test_streaming_more_than_the_memory_limit_raises_no_memory_finding(self, watcher):
        run = train(watcher, "streaming", how=run_and_then_ask)
        assert run.outcome.deltas["memory.events max"] > 0, "the reader never reached its limit"

        assert not MEMORY & (run.findings | run.incidents | run.idle.keys())
