"""Runs one loop with the reporter on and off by turns: LOOP CPUS SECONDS STEP_SECONDS.

It prints each block's time for a step, and what the reporter's thread used, as JSON.
"""

# The frameworks are not installed where mypy runs.
# mypy: disable-error-code="import-not-found"

import gc
import json
import os
import re
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import steadyd
import torch
import training_loops
from timetable import ARMS, ON, Timetable


def hook_switch() -> Callable[[bool], None]:
    """Takes out, or puts back, all that the reporter runs in the trainer's own thread."""
    optimizer = sys.modules["torch.optim.optimizer"]
    tables = (optimizer._global_optimizer_pre_hooks, optimizer._global_optimizer_post_hooks)
    hooks = [dict(table) for table in tables]
    iterator = torch.utils.data.dataloader._BaseDataLoaderIter
    timed_next = iterator.__next__
    collections = steadyd._reporter._collections
    assert all(hooks), "the reporter no longer hooks optimizers in this way"

    def switch(is_on: bool) -> None:
        for table, own in zip(tables, hooks, strict=True):
            table.clear()
            table.update(own if is_on else {})
        iterator.__next__ = timed_next if is_on else timed_next.__wrapped__
        gc.callbacks[:] = [each for each in gc.callbacks if each is not collections._callback]
        if is_on:
            collections.follow()

    return switch


def usage(thread: threading.Thread) -> tuple[float, int]:
    """Its CPU seconds and context switches."""
    status = Path(f"/proc/self/task/{thread.native_id}/status").read_text()
    switches = sum(map(int, re.findall(r"ctxt_switches:\s+(\d+)", status)))
    return time.clock_gettime(time.pthread_getcpuclockid(thread.ident or 0)), switches


def queued_seconds() -> float:
    """For how long the calling thread has waited for a CPU."""
    return int(Path("/proc/thread-self/schedstat").read_text().split()[1]) / 1e9


def measure(loop: str, seconds: float, step_seconds: float) -> dict[str, Any]:
    # The thread sleeps until there is a timetable, but the loader is made with the hooks in place.
    reporter: Any = sys.modules["steadyd._reporter"]
    start_thread, steadyd._reporter._start_thread = steadyd._reporter._start_thread, lambda: None
    steadyd.watch()
    step = getattr(training_loops, loop)(step_seconds)
    switch = hook_switch()

    timetable = Timetable(seconds, step_seconds)
    reporter.monotonic, reporter.sleep = timetable.monotonic, timetable.sleep
    start_thread()
    [thread] = (each for each in threading.enumerate() if each.name == "steadyd")
    cpu_before, switches_before = usage(thread)
    queued_before = queued_seconds()

    times: dict[str, list[float]] = {arm: [] for arm in ARMS}
    for block, arm in enumerate(timetable.arms):
        switch(arm == ON)
        steps, end = 0, timetable.start_of(block + 1)
        began = now = time.monotonic()
        while now < end or not steps:
            step()
            steps, now = steps + 1, time.monotonic()
        times[arm].append((now - began) / steps)

    cpu, switches = usage(thread)
    on_seconds = timetable.monotonic()
    return {
        "versions": f"Python {sys.version.split()[0]}, torch {torch.__version__}",
        "times": times,
        "queued_share": (queued_seconds() - queued_before) / seconds,
        "thread_cpu_share": (cpu - cpu_before) / on_seconds,
        "thread_switches_per_second": (switches - switches_before) / on_seconds,
        "sampled_share": sum(steadyd._reporter.profile.seconds.values()) / on_seconds,
    }


if __name__ == "__main__":
    loop, cpus, seconds, step_seconds = sys.argv[1:]
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-int(cpus) :])
    print(json.dumps(measure(loop, float(seconds), float(step_seconds))))
