"""Reads one thread's stack: what it is doing, and at which line of the job's code."""

from __future__ import annotations

import gc
import operator
import sys
from types import FrameType
from typing import NamedTuple

from . import _code
from ._code import (
    CHECKPOINT,
    COMPILE,
    FORWARD,
    HOST,
    INPUT,
    MODEL,
    OWN,
    PEERS,
    PICKLE,
    PLUMBING,
    REST,
    SYNC,
    Function,
)

MAX_DEPTH = 256
# A loader or a save that calls back into the job's code lies no further above it than this. The
# start of a compile can.
MAX_CALLERS = 24
DATA_LOADER_FILES = ("dataloader.py", "dataloader_iter.py")

# A function, its file's base name and a line. Never source text, and never a value.
Place = tuple[str, str, int]


class Sample(NamedTuple):
    # None outside the job's code, as at a notebook's prompt.
    activity: str | None
    place: Place | None = None
    collective: str | None = None
    is_pipeline: bool = False
    # The library that a batch is awaited from, unless that is a DataLoader.
    other_loader: str | None = None
    # It sleeps until another thread puts something in a queue.
    awaits_queue: bool = False


def can_sample() -> bool:
    """Without the GIL, another thread's frames change while they are read."""
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def current_frames() -> dict[int, FrameType]:
    if sys.version_info[:2] != (3, 11):
        return sys._current_frames()
    # A collection inside that call deadlocks 3.11 (cpython issue 106883). These four run with no
    # bytecode between them, so no other thread finds the collector off.
    calls = (gc.isenabled, gc.disable, sys._current_frames, gc.enable)
    was_enabled, _, frames, _ = map(operator.call, calls)  # type: ignore[attr-defined,unused-ignore,arg-type]
    if not was_enabled:
        gc.disable()
    return frames  # type: ignore[return-value,unused-ignore]


def loop_packages(frame: FrameType | None) -> frozenset[str]:
    """The libraries that run the training loop, such as a Trainer. Their code counts as the job's.

    `frame` is inside a step. Those above the job's own code, such as a notebook's, are left out.
    """
    packages: list[str] = []
    while frame is not None and len(packages) < MAX_DEPTH:
        code = frame.f_code
        packages.append((_code.known.get(id(code)) or _code.learn(code)).package)
        frame = frame.f_back
    if OWN in packages:
        packages = packages[: len(packages) - packages[::-1].index(OWN)]
    return frozenset(packages) - PLUMBING | {OWN}


def read(innermost: FrameType, job_packages: frozenset[str]) -> Sample:
    """This holds the GIL, so the loop does as little as it can for a frame with no role."""
    known, frame = _code.known, innermost
    first = known.get(id(frame.f_code)) or _code.learn(frame.f_code)
    place: Place | None = None
    phase: Function | None = None
    collective = framework_call = None
    in_plumbing, in_forward, in_data_loader, is_pipeline = True, False, False, False
    depth, deepest = 0, MAX_DEPTH
    while (depth := depth + 1) <= deepest:
        function = known.get(id(frame.f_code)) or _code.learn(frame.f_code)
        role = function.role
        if function.package not in PLUMBING:
            in_plumbing = False
            is_forward = function.name == "forward"
            in_forward = in_forward or is_forward
            if place is None and (is_forward or function.package in job_packages):
                place = function.name, function.file, frame.f_lineno or 0
                deepest = depth + MAX_CALLERS
        if role == REST:
            return Sample(None)
        if role is not None and (role != MODEL or in_plumbing):
            # The outermost decides: a checkpoint's barrier is a part of the checkpoint.
            if role in (CHECKPOINT, COMPILE, INPUT):
                phase = function
                in_data_loader = in_data_loader or function.file in DATA_LOADER_FILES
            elif role == PICKLE:
                phase = None
            elif role == PEERS:
                collective = function.name
            elif in_plumbing and framework_call in (None, MODEL):
                framework_call = role
        is_pipeline = is_pipeline or function.is_pipeline
        if function.is_compiler:
            deepest = MAX_DEPTH
        if (caller := frame.f_back) is None:
            break
        frame = caller

    if phase is not None:
        other_loader = phase.package if phase.role == INPUT and not in_data_loader else None
        return Sample(phase.role, place, collective, is_pipeline, other_loader)
    if collective is not None:
        return Sample(PEERS, place, collective, is_pipeline)
    blocked = SYNC if first.name == "synchronize" else first.blocked_in(innermost.f_lasti)
    if blocked == REST or (place is None and framework_call is None):
        return Sample(None)
    activity = blocked or framework_call or (FORWARD if in_forward else HOST)
    return Sample(activity, place, None, is_pipeline, awaits_queue=_awaits_queue(innermost))


def _awaits_queue(frame: FrameType) -> bool:
    caller = frame.f_back if frame.f_code.co_name == "wait" else None
    return caller is not None and caller.f_code.co_filename.endswith("/queue.py")


def is_compiling(frames: dict[int, FrameType]) -> bool:
    """The backward graph is compiled on first use, by the thread that runs `backward` on a GPU."""
    nobody: frozenset[str] = frozenset()
    return any(read(frame, nobody).activity == COMPILE for frame in frames.values())
