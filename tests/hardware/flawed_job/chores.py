"""What a job does between its steps, in any framework.

An answer must name the last statement of these functions, so keep the time there.
"""

from __future__ import annotations

import gc
import io
import json
import random
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from diary import Diary

ROWS = [{"row": row, "loss": row / 7} for row in range(50)]
# Steps for which a step's objects stay alive.
REMEMBERED = 25


def draw_previews(seconds: float) -> None:
    done = time.monotonic() + seconds
    while time.monotonic() < done:
        json.dumps(ROWS, indent=1)


def post_metrics(seconds: float) -> None:
    time.sleep(seconds)


def plan_next_step(seconds: float) -> None:
    time.sleep(seconds)


def ask_scheduler(seconds: float) -> None:
    time.sleep(seconds)


def wait_for_lease() -> None:
    threading.Event().wait()


def cycles(count: int) -> list[list[Any]]:
    nodes: list[list[Any]] = [[] for _ in range(count)]
    for node in nodes:
        node.append(nodes)
    return nodes


class SlowFile(io.BytesIO):
    """Takes `seconds` for each megabyte, as a file in an object store does."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._seconds = seconds

    def write(self, data: Any) -> int:
        time.sleep(self._seconds * len(data) / 1e6)
        return super().write(data)


class Chores:
    """Those that follow a step's sync, so that the GPU has nothing to do meanwhile."""

    def __init__(self, plan: SimpleNamespace, diary: Diary, save: Callable[[Any], None]) -> None:
        self._plan, self._diary, self._save = plan, diary, save
        self._random = random.Random(1)
        self._kept = deque((cycles(plan.objects) for _ in range(REMEMBERED)), REMEMBERED)

    def do(self, step: int) -> None:
        plan = self._plan
        self._diary.begin("host_code")
        if plan.stuck:
            wait_for_lease()
        if plan.previews:
            draw_previews(plan.previews)
        if plan.metrics:
            post_metrics(plan.metrics)
        if plan.pauses and self._random.random() < 0.06:
            ask_scheduler(plan.pauses * self._random.uniform(0.5, 1.5))
        if plan.objects:
            self._kept.append(cycles(plan.objects))
        if plan.collect_every and step % plan.collect_every == 0:
            gc.collect()
        if plan.save_every and step % plan.save_every == 0:
            # Writing over a file makes ext4 flush it, and the diary cannot tell the disk's time.
            path = Path(plan.folder, "state")
            path.unlink(missing_ok=True)
            self._diary.begin("checkpoint")
            slow = plan.save_seconds / plan.state_mb
            self._save(SlowFile(slow) if slow else str(path))
