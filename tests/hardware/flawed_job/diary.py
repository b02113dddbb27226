"""What the trainer was doing and when, by its own clock. flawed/launch.py reads it."""

from __future__ import annotations

import ctypes
import gc
import os
from time import monotonic

# Unlike those of `os`, these calls keep the GIL. A sampler that waits for it would otherwise get
# it here, and see the diary in place of the job.
LIBC = ctypes.PyDLL(None)


class Diary:
    """A line has the time, the nanoseconds queued for a CPU so far, and the phase that begins."""

    def __init__(self, folder: str, rank: int) -> None:
        self._pid, self._phase = os.getpid(), "host_code"
        self._file = os.open(f"{folder}/diary-{rank}-{self._pid}", os.O_WRONLY | os.O_CREAT)
        self._schedstat = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        self._buffer = ctypes.create_string_buffer(64)
        gc.callbacks.append(self._collecting)

    def begin(self, phase: str) -> None:
        self._phase = phase
        self._write(phase)

    def _collecting(self, event: str, details: object) -> None:
        # Loader workers inherit the callback.
        if os.getpid() == self._pid:
            self._write("gc" if event == "start" else self._phase)

    def _write(self, phase: str) -> None:
        LIBC.pread(self._schedstat, self._buffer, ctypes.c_size_t(63), ctypes.c_long(0))
        line = f"{monotonic()} {int(self._buffer.value.split()[1])} {phase}\n".encode()
        LIBC.write(self._file, line, ctypes.c_size_t(len(line)))
