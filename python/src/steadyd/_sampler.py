"""Takes one sample of the trainer's thread, and asks its framework what a stack cannot show."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable

from . import _stack
from ._code import BACKWARD, COMPILE, HOST, INPUT, MODEL, OWN, PEERS
from ._framework import Framework
from ._guard import quiet
from ._rivals import Rivals
from ._stack import Sample


class Sampler:
    def __init__(self) -> None:
        self._thread = threading.main_thread().ident
        self._clock: int | None = None
        self._job_packages = frozenset((OWN,))
        self._rivals = Rivals()
        self.has_seen_step = False

    @staticmethod
    def is_on() -> bool:
        return os.environ.get("STEADYD_STACKS") != "0" and _stack.can_sample()

    def follow_this_thread(self) -> None:
        """The job calls this at each step. Under Ray, for one, that is not the main thread."""
        if (thread := threading.get_ident()) != self._thread or self._clock is None:
            # Asked for by the thread itself: for one that has ended, that call can crash.
            self._thread, self._clock = thread, time.pthread_getcpuclockid(thread)
        if not self.has_seen_step:
            self.has_seen_step = True
            self._learn_the_loop()

    @quiet
    def cpu_seconds(self) -> float | None:
        """Of the thread that steps."""
        return None if self._clock is None else time.clock_gettime(self._clock)

    def has_had_rivals(self) -> bool:
        return self.is_on() and self._rivals.have_been_busy(self._thread)

    @quiet
    def _learn_the_loop(self) -> None:
        if self.is_on():
            self._job_packages = _stack.loop_packages(sys._getframe())

    @quiet
    def sample(
        self, framework: Framework | None, has_peers: bool, was_loading: Callable[[], bool]
    ) -> Sample:
        """`was_loading` tells whether a DataLoader was waited for when this sample fell due."""
        frames = _stack.current_frames()
        # Our own frame would make a cycle, which would keep the job's locals alive.
        frames.pop(threading.get_ident(), None)
        frame = frames.pop(self._thread or 0, None)
        if frame is None:
            return Sample(None)
        sample = _stack.read(frame, self._job_packages)
        # Another thread prefetches for it, and is itself waiting for the DataLoader.
        if sample.awaits_queue and was_loading():
            return sample._replace(activity=INPUT)
        # Something else held the GIL at that moment, and the loader was only the first to let go.
        if sample.activity == INPUT and not sample.other_loader and not was_loading():
            return Sample(None)
        if sample.activity == PEERS and not has_peers:
            return sample._replace(activity=HOST, collective=None)
        if sample.activity != BACKWARD:
            return sample
        if "torch._inductor.compile_fx" in sys.modules and _stack.is_compiling(frames):
            return sample._replace(activity=COMPILE)
        del frames, frame
        waits = framework.waits_in_backward() if framework and has_peers else False
        if waits:
            return sample._replace(activity=PEERS, collective="backward")
        return sample._replace(activity=None if waits is None else MODEL)
