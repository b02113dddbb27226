"""The memory of one loader's worker processes."""

from __future__ import annotations

import os

PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
# Each read hands the GIL back and forth, so the workers take turns.
READS_A_REPORT = 2


class Workers:
    def __init__(self, pids: list[int]) -> None:
        self._pids = pids
        self._bytes: dict[int, int] = {}
        self._turn = 0

    def private_bytes(self) -> int | None:
        """Of all together. None until each has been read, and once one has ended."""
        for _ in self._pids[:READS_A_REPORT]:
            pid = self._pids[self._turn % len(self._pids)]
            self._turn += 1
            self._bytes[pid] = _private_bytes(pid)
            if not self._bytes[pid]:
                self._pids, self._bytes = [], {}
                break
        return (sum(self._bytes.values()) or None) if len(self._bytes) == len(self._pids) else None


def _private_bytes(pid: int) -> int:
    """Unlike `smaps`, `statm` takes no lock of the worker's."""
    try:
        with open(f"/proc/{pid}/statm", "rb", buffering=0) as file:
            _, resident, shared, *_ = map(int, file.read(256).split())
    except OSError:
        return 0
    return (resident - shared) * PAGE_BYTES
