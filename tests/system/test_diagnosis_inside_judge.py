"""The judge of the situations inside real jobs, their truth, and the GPUs that give it."""

import os
import sys
import time
from dataclasses import replace

import pytest

from diagnosis.inside import CASES, Entry, judge, lines_of
from diagnosis.inside.truth import JobTruth, idle_by_cause
from frameworks.gpus import History, SimulatedGpus
from frameworks.scripts.simulated_gpu import Gpu

LINE = lines_of("post_metrics")[0]
GUILTY = f"post_metrics (chores.py:{LINE})"
HARMLESS = f"plan_next_step (chores.py:{lines_of('plan_next_step')[0]})"
STUCK = f"wait_for_lease (chores.py:{lines_of('wait_for_lease')[0]})"


def truth(held, spun=0, steps_per_second=5, **idle):
    return JobTruth(held, idle, spun, {}, [70, 71], steps_per_second)


def share(cause, seconds, evidence=""):
    return {"cause": cause, "seconds": seconds, "evidence": evidence}


def finding(name, summary=""):
    return {"id": name, "summary": summary, "evidence": ""}


def first(cause, summary="", fix=()):
    return {"cause": cause, "summary": summary, "fix": list(fix)}


def culprit(**changes):
    right = {"rank": 1, "pid": 71, "gpu": 1, "cause": "host_code", "peer_seconds": 10}
    return right | {"evidence": GUILTY} | changes


def run(ranks=1, rate=5):
    return {"ranks": ranks, "steps_per_second": rate, "step_seconds": 1 / rate}


QUIET = {
    **{key: [] for key in ("idle", "findings", "incidents", "ruled_out")},
    **{"headline": "", "held_seconds": 20, "waiting_seconds": 0, "runs": [run()]},
    **{"fix_first": None, "culprit": None},
}
HOST = {"idle": [share("host_code", 6, f"{GUILTY} 90%")], "fix_first": first("host_code")}
PAIR = {"runs": [run(2)], "held_seconds": 40}
# The truth of each case, and a right answer.
RIGHT = {
    "blocks-in-item": (truth(20), {}),
    "hidden-then-guilty": (truth(20, host_code=6), HOST),
    "launch-bound": (
        truth(20, host_code=6),
        HOST | {"fix_first": first("host_code", fix=["Raise the batch size.", "Use CUDA graphs."])},
    ),
    "random-pauses": (
        truth(20, host_code=6),
        HOST
        | {
            "idle": [
                share("host_code", 6, f"ask_scheduler (chores.py:{lines_of('ask_scheduler')[0]})")
            ]
        },
    ),
    "slow-host-code": (
        truth(40, host_code=10, peers=10),
        HOST | PAIR | {"culprit": culprit(), "findings": [finding("slow_rank")]},
    ),
    "twice-the-gpu-work-nccl": (
        truth(40, spun=10),
        PAIR
        | {"culprit": culprit(cause="unexplained"), "findings": [finding("slow_rank")]}
        | {"fix_first": first("peers"), "waiting_seconds": 10},
    ),
    "slowest-rank-changes": (
        truth(60, peers=20),
        {"idle": [share("peers", 20)], "fix_first": first("peers"), "runs": [run(3)]}
        | {"findings": [finding("uneven_work", "It has uneven work.")]},
    ),
    "stuck-outside-ddp": (
        truth(40, steps_per_second=0, host_code=20, peers=20),
        PAIR
        | {"culprit": culprit(evidence=STUCK), "findings": [finding("hang")]}
        | {"fix_first": first(None, "It has hung.")},
    ),
}


def host_code(evidence):
    return {"idle": [share("host_code", 6, evidence)]}


@pytest.mark.parametrize("name", RIGHT)
def test_the_judge_passes_a_right_answer(name):
    true, answer = RIGHT[name]
    assert judge(CASES[name], true, QUIET | answer).faults == []


# fmt: off
FAULTS = [
    ("blocks-in-item", {"findings": [finding("too_few_cpus")]}, []),
    ("blocks-in-item", {"findings": [finding("step_rate_fell")]}, ["finds step_rate_fell"]),
    ("blocks-in-item", {"incidents": [share("gc", 1)]}, ["finds an incident of gc"]),
    ("blocks-in-item", {"idle": [share("host_code", 1)]}, ["blames host_code"]),
    ("blocks-in-item", {"runs": [run(rate=10)]},
     ["has 10.0 steps a second of 0.10 s each, for 5.0"]),
    ("blocks-in-item", {"runs": [run(), run()]}, ["has runs of [1, 1] ranks, not [1]"]),
    ("hidden-then-guilty", host_code(""), ["leaves post_metrics out of the evidence"]),
    ("hidden-then-guilty", host_code("post_metrics (chores.py:1) 90%"),
     [f"points at post_metrics (chores.py:1), not at line {LINE}"]),
    ("hidden-then-guilty", host_code(f"{HARMLESS} 60%, {GUILTY} 40%"),
     [f"points at {HARMLESS}, not at line {LINE}"]),
    ("hidden-then-guilty", host_code(f"{GUILTY} 60%, {HARMLESS} 40%"),
     ["blames plan_next_step, which the GPU's queue hid"]),
    ("hidden-then-guilty", host_code(f"{GUILTY} 90%, {HARMLESS} 10%"), []),
    ("hidden-then-guilty", {"findings": [finding("checkpoint")]}, ["blames checkpoint"]),
    ("hidden-then-guilty", {"findings": [finding("hang")]}, ["raises hang"]),
    ("launch-bound", {"fix_first": first("host_code", "Raise the batch size.")},
     ["has no /CUDA graphs/ in the first fix"]),
    ("random-pauses", {"incidents": [share("unexplained", 1, "probably a checkpoint")]},
     ["speaks of /checkpoint/"]),
    ("slow-host-code", {"culprit": None},
     ["names no culprit", "leaves post_metrics out of the evidence"]),
    ("slow-host-code", {"culprit": culprit(pid=70)}, ["has 70 as the culprit's pid, not 71"]),
    ("slow-host-code", {"culprit": culprit(gpu=0)}, ["has 0 as the culprit's gpu, not 1"]),
    ("slow-host-code", {"culprit": culprit(cause="input")},
     ["has input as the culprit's cause, not host_code"]),
    ("slow-host-code", {"culprit": culprit(peer_seconds=2)},
     ["has peers wait 2.0 s, not 10.0"]),
    ("slow-host-code", {"fix_first": first("peers")}, ["puts peers first"]),
    ("slow-host-code", {"findings": [finding("uneven_work")]},
     ["does not find slow_rank", "raises uneven_work"]),
    ("twice-the-gpu-work-nccl", {"waiting_seconds": 20}, ["has 20.0 s of waiting for 10.0"]),
    ("twice-the-gpu-work-nccl", {"fix_first": None}, ["puts nothing first"]),
    ("slowest-rank-changes", {"culprit": culprit()}, ["makes a culprit of rank 1"]),
    ("slowest-rank-changes", {"findings": [finding("uneven_work")]},
     ["has no /uneven work/ in the finding uneven_work"]),
    ("stuck-outside-ddp", {"fix_first": first("host_code")}, ["puts host_code first"]),
    ("stuck-outside-ddp", {"culprit": culprit(rank=0, pid=70, evidence=STUCK)},
     ["has 0 as the culprit's rank, not 1", "has 70 as the culprit's pid, not 71"]),
]
# fmt: on


@pytest.mark.parametrize(("name", "change", "faults"), FAULTS)
def test_the_judge_finds_each_fault_in_an_answer(name, change, faults):
    true, answer = RIGHT[name]
    assert judge(CASES[name], true, QUIET | answer | change).faults == faults


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("blocks-in-item", {"idle": {"host_code": 2}}),
        ("hidden-then-guilty", {"idle": {}}),
        ("twice-the-gpu-work-nccl", {"spun": 0}),
        ("stuck-outside-ddp", {"steps_per_second": 1}),
    ],
)
def test_a_case_that_did_not_come_about_is_a_miss(name, change):
    true, answer = RIGHT[name]
    assert judge(CASES[name], replace(true, **change), QUIET | answer).unstaged


def test_a_phase_is_charged_only_with_time_in_which_the_gpu_idled():
    gaps = History(worked=[(0, 3)], spun=[(8, 9)]).idle(0, 10)
    diary = [Entry(0, 0, "input"), Entry(2, 0, "gc"), Entry(4, 0, "compile"), Entry(8, 1, "peers")]
    charged = [each for each in idle_by_cause(diary, gaps) if each[1]]
    assert charged == [("gc", 1), ("cpu_contention", 1), ("compile", 3), ("peers", 1)]


@pytest.fixture
def gpus(node, monkeypatch):
    with SimulatedGpus(node, 2) as gpus:
        monkeypatch.setenv("SIMULATED_GPUS", gpus.env["SIMULATED_GPUS"])
        yield gpus


def test_launches_return_at_once_and_a_gpu_spins_until_its_peer_arrives(gpus, node):
    quick, slow = Gpu(0), Gpu(1)
    began = time.monotonic()
    for gpu, seconds in ((quick, 0.5), (slow, 2)):
        gpu.launch(seconds)
        gpu.collective("all_reduce", ranks=2)
    launched = time.monotonic()
    quick.synchronize()
    assert launched - began < 2 <= time.monotonic() - began
    early, late = gpus.history()
    assert early.spun == [(early.worked[0][1], late.worked[0][1])]
    assert late.spun == []
    with open(node.env["NVML_STANDIN_SCENARIO"]) as scenario:
        assert f"gpu.1.processes = {os.getpid()}:" in scenario.read()


def test_a_blocking_item_has_no_python_frame_of_its_own(gpus):
    item, frames = Gpu().result(type("Tensor", (), {"item": int})).item, []
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame))
    try:
        value = item()
    finally:
        sys.setprofile(None)
    assert (value, frames) == (0, [])
