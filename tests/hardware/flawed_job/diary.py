"""What the trainer was doing and when, by its own clock. flawed/launch.py reads it."""

from __future__ import annotations

import gc
import os
from time import monotonic


class Diary:
    """A line has the time, the nanoseconds queued for a CPU so far, and the phase that begins."""

    def __init__(self, folder: str, rank: int) -> None:
        self._pid, self._phase = os.getpid(), "host_code"
        self._file = os.open(f"{folder}/diary-{rank}-{self._pid}", os.O_WRONLY | os.O_CREAT)
        self._schedstat = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        gc.callbacks.append(self._collecting)

    def begin(self, phase: str) -> None:
        self._phase = phase
        self._write(phase)

    def _collecting(self, event: str, details: object) -> None:
        # Loader workers inherit the callback.
        if os.getpid() == self._pid:
            self._write("gc" if event == "start" else self._phase)

    def _write(self, phase: str) -> None:
        queued = int(os.pread(self._schedstat, 64, 0).split()[1])
        os.write(self._file, f"{monotonic()} {queued} {phase}\n".encode())
