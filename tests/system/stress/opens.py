"""Counts the times that a file is opened. For a fixture's /proc/vmstat, those are the ticks."""

import ctypes
import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import Self

IN_CLOSE_NOWRITE, IN_OPEN = 0x10, 0x20
EVENT = struct.Struct("iIII")


class Opens:
    """If inotify's queue overflows, the count is too low, and never too high."""

    def __init__(self, path: Path) -> None:
        libc = ctypes.CDLL(None, use_errno=True)
        self._queue, self._count = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), 0
        # The kernel merges equal events that follow each other, so the closes keep them apart.
        if libc.inotify_add_watch(self._queue, bytes(path), IN_OPEN | IN_CLOSE_NOWRITE) < 0:
            raise OSError(ctypes.get_errno(), f"cannot watch {path}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._queue)

    def count(self) -> int:
        with suppress(BlockingIOError):
            while events := os.read(self._queue, 1 << 16):
                self._count += sum(mask == IN_OPEN for _, mask, _, _ in EVENT.iter_unpack(events))
        return self._count
