"""Whether the job's other Python threads are so busy that the trainer may wait for the GIL."""

from __future__ import annotations

import threading
from time import clock_gettime, monotonic

MAX_THREADS = 32
# Of one CPU, all together.
BUSY = 0.5


class Rivals:
    def __init__(self) -> None:
        self._at = monotonic()
        self._seconds: dict[int, float] = {}

    def have_been_busy(self, trainer: int | None) -> bool:
        """Since the last call."""
        skipped = (trainer, threading.get_ident())
        ids = [each.native_id for each in threading.enumerate() if each.ident not in skipped]
        seconds = {each: _cpu_seconds(each) for each in ids[:MAX_THREADS] if each}
        used = sum(max(total - self._seconds.get(each, 0), 0) for each, total in seconds.items())
        then, self._at, self._seconds = self._at, monotonic(), seconds
        return used > (self._at - then) * BUSY


def _cpu_seconds(thread: int) -> float:
    """`pthread_getcpuclockid` can crash for a thread that has ended. This is the id it gives."""
    try:
        return clock_gettime(~thread << 3 | 6)
    except OSError:
        return 0.0
