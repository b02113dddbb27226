"""The table of flaws."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from .case import Case as C
from .plan import Plan

SAVES = Plan(save_every=10, save_seconds=0.8)
PREVIEWS = Plan(previews=0.06)
# Its last save is still going when it is asked about.
LONG_SAVE = {"save_every": 1, "save_seconds": 40}
STUCK = {"stuck": True}

CHECKPOINT, GC, INPUT = {"checkpoint": ""}, {"gc": ""}, {"input": ""}
HOST_CODE, HANG, SLOW_RANK = {"host_code": ""}, {"hang": ""}, {"slow_rank": ""}
UNEVEN = {"uneven_work": "uneven work"}
# A rank is named only after many steps, and growth needs longer still.
LONG, LONGER = 26, 38


def pair(exchange: Any, later: Any, after: float = 0, **others: Any) -> Plan:
    """Two ranks, of which the second is or becomes different."""
    return Plan(ranks=2, exchange=exchange, who=(1,), later=later, after=after, **others)


def hang(name: str, truth: str, plan: Plan, **expected: Any) -> C:
    return C(name, "hang", truth, replace(plan, after=4), lead=6, **{"finds": HANG, **expected})


def slow(name: str, truth: str, plan: Plan, because: str, **expected: Any) -> C:
    first = "peers" if because == "unexplained" else because
    expected |= {"first": first, "because": because, "finds": SLOW_RANK, "seconds": LONG}
    # The steps from before it fell behind must first leave the last 30 s.
    lead = plan.after + (9 if plan.after else 3)
    return C(name, "slow-rank", truth, plan, culprit=1, lead=lead, **expected)


# fmt: off
_TABLE = [
    C("blocks-in-item", "healthy", "", Plan(workers=1)),
    C("hidden-host-code", "healthy", "", Plan(gpu=0.2, hidden=0.15)),
    C("steps-get-heavier", "healthy", "", Plan(later={"gpu": 0.25}, after=16), seconds=LONGER),
    C("extra-evaluation", "healthy", "", Plan(evaluations=(70, 110, 125, 190)), seconds=LONG),
    C("fixed-run-follows", "healthy", "", Plan(workers=2), before=Plan(batch=0.15, seconds=12),
      seconds=10),
    C("equal-ranks", "healthy", "", pair("nccl", {}, gpu=0.2), seconds=LONG),

    C("save-to-slow-file", "checkpoint", "checkpoint", SAVES, finds=CHECKPOINT),
    C("save-large-state", "checkpoint", "checkpoint", Plan(save_every=8, state_mb=400),
      finds=CHECKPOINT),
    C("save-old-torch", "checkpoint", "checkpoint", replace(SAVES, framework="old-torch"),
      finds=CHECKPOINT),
    C("save-paddle", "checkpoint", "checkpoint", replace(SAVES, framework="paddle"),
      finds=CHECKPOINT),
    C("rank-0-saves", "checkpoint", "checkpoint+peers", replace(SAVES, ranks=2, exchange="ddp",
      save_every=0, later={"save_every": 10}), first="checkpoint", excusable=0, finds=CHECKPOINT,
      seconds=LONG),
    C("long-save", "checkpoint", "checkpoint+peers",
      Plan(ranks=2, exchange="ddp", later=LONG_SAVE, after=4), first="checkpoint", excusable=0,
      lead=6),

    C("changing-shapes", "compile", "compile", Plan(recompiles="shape"),
      finds={"compile": "size|shape"}),
    C("changing-number", "compile", "compile", Plan(recompiles="number"),
      finds={"compile": "offset|number|Python value"}),
    C("many-cycles", "gc", "gc", Plan(objects=80_000), finds=GC),

    C("previews", "host-code", "host_code", PREVIEWS, place="draw_previews", finds=HOST_CODE),
    C("previews-old-torch", "host-code", "host_code", replace(PREVIEWS, framework="old-torch"),
      place="draw_previews", finds=HOST_CODE),
    C("previews-paddle", "host-code", "host_code", replace(PREVIEWS, framework="paddle"),
      place="draw_previews", finds=HOST_CODE),
    C("random-pauses", "host-code", "host_code", Plan(pauses=1.2), place="ask_scheduler",
      unsaid="checkpoint", seconds=LONG),
    C("hidden-then-guilty", "host-code", "host_code", Plan(gpu=0.15, hidden=0.12, metrics=0.08),
      place="post_metrics", harmless="plan_next_step"),
    C("hidden-loader", "host-code", "host_code",
      Plan(gpu=0.15, batch=0.12, loads_early=True, metrics=0.08), place="post_metrics"),
    C("launch-bound", "host-code", "host_code", Plan(gpu=0.003, layers=300),
      advice=("batch", "CUDA graphs")),

    C("torchdata-nodes", "loader", "input",
      Plan(loader="nodes", workers=2, batch=0.33, validates=True), finds=INPUT),
    C("webdataset", "loader", "input", Plan(loader="webdataset", batch=0.07, validates=True),
      finds=INPUT),
    C("asked-after-exit", "loader", "input", Plan(batch=0.1, seconds=14), advice=("num_workers",)),
    C("sweep-of-two", "loader", "input", Plan(batch=0.1, numbered=True),
      beside=Plan(numbered=True, first_gpu=1), seconds=LONG),
    C("workers-grow", "loader", "", Plan(workers=2, leak_mb=4), finds={"loader_memory": ""},
      seconds=LONGER),

    C("saves-and-previews", "two causes", "checkpoint+host_code", replace(SAVES, previews=0.04),
      place="draw_previews"),
    C("collects-and-loads", "two causes", "gc+input", Plan(batch=0.08, collect_every=3)),

    hang("stuck-outside-all-reduce", "host_code+peers", pair("all_reduce", STUCK), culprit=1,
         place="wait_for_lease"),
    hang("stuck-outside-ddp", "host_code+peers", pair("ddp", STUCK), culprit=1,
         place="wait_for_lease"),
    hang("stuck-outside-nccl", "host_code", pair("nccl", STUCK), culprit=1, place="wait_for_lease"),
    hang("stuck-old-torch", "host_code+peers", pair("all_reduce", STUCK, framework="old-torch"),
         culprit=1, place="wait_for_lease"),
    hang("mismatched-collectives", "peers", pair("all_reduce", {"exchange": "broadcast"}),
         finds={"hang": "(?=.*all_?reduce)(?=.*broadcast)"}),
    hang("worker-deadlocks", "input", Plan(workers=2, deadlock_at=40), excusable=0,
         finds={"hang": "loader"}),
    hang("steps-stop", "host_code", Plan(later=STUCK), excusable=0,
         finds={"hang": "wait_for_lease"}),

    slow("slow-host-code", "host_code+peers", pair("ddp", {"metrics": 0.1}), "host_code",
         place="post_metrics"),
    slow("one-slow-loader", "input+peers", pair("ddp", {"batch": 0.1}), "input"),
    slow("twice-the-gpu-work", "peers", pair("ddp", {"gpu": 0.2}), "unexplained"),
    slow("quarter-slower-later", "peers", pair("ddp", {"gpu": 0.25}, 12, gpu=0.2), "unexplained"),
    slow("twice-the-gpu-work-nccl", "", pair("nccl", {"gpu": 0.2}), "unexplained"),
    slow("quarter-slower-nccl", "", pair("nccl", {"gpu": 0.25}, gpu=0.2), "unexplained"),
    slow("slow-host-later-nccl", "host_code", pair("nccl", {"metrics": 0.1}, 12), "host_code",
         place="post_metrics"),
    C("slightly-slower", "slow-rank", "", pair("ddp", {"gpu": 0.215}, gpu=0.2), seconds=LONG),

    C("slowest-rank-changes", "uneven-work", "peers", Plan(ranks=3, exchange="ddp", uneven=True),
      finds=UNEVEN, seconds=LONG),
    C("heavy-pipeline-stage", "uneven-work", "peers",
      Plan(ranks=4, exchange="pipeline", who=(2, 3), later={"gpu": 0.2}), finds=UNEVEN,
      seconds=LONG),
]
# fmt: on

CASES = {case.name: case for case in _TABLE}
