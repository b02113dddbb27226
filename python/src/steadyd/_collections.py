"""Times the garbage collector, without running any Python in the job's threads.

A signal that arrives during a collection is handled by the next Python code to run. In a callback
that would swallow the job's Ctrl-C, and torch.compile would try to trace the callback.
"""

from __future__ import annotations

import gc
from collections import deque
from functools import partial
from time import monotonic

MAX_PENDING = 1 << 14


def _noting_the_time(times: deque[float]) -> property:
    """Reading this property appends the time, through built-in functions alone."""
    return property(partial(next, map(times.append, iter(monotonic, None))))


class Collections:
    def __init__(self) -> None:
        self._starts: deque[float] = deque(maxlen=MAX_PENDING)
        self._stops: deque[float] = deque(maxlen=MAX_PENDING)
        phases = {"start": _noting_the_time(self._starts), "stop": _noting_the_time(self._stops)}
        # The collector calls this with "start" or "stop", and a second argument that goes unused.
        self._callback = partial(getattr, type("Phases", (), phases)())

    def follow(self) -> None:
        if self._callback not in gc.callbacks:
            gc.callbacks.append(self._callback)

    def take(self) -> list[tuple[float, float]]:
        """The start and the stop of each collection that has ended since the last call."""
        starts, ended = self._starts, []
        for _ in range(len(self._stops)):
            stop, start = self._stops.popleft(), None
            while starts and starts[0] <= stop:
                start = starts.popleft()
            if start is not None:
                ended.append((start, stop))
        return ended
