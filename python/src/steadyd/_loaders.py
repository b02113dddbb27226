"""The books on data loaders: their settings, and how long the job waited for them."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable
from itertools import islice
from time import monotonic
from typing import NamedTuple

from ._guard import Fields, known
from ._workers import Workers

MAX_LOADERS = 8
MAX_PENDING = 1 << 17
MAX_LOOKED_BACK = 64


class Loader:
    """Outlives its DataLoader while an iterator holds it, as in `for x in DataLoader(...)`."""

    def __init__(self) -> None:
        self.settings: Fields = {}
        self.batches = 0
        self.worker_starts = 0
        self.batch_bytes: int | None = None
        self.wants_batch_size = True
        self.waited = Covered()
        self.starting = Covered()
        self.workers = Workers([])

    def report(self) -> Fields:
        self.wants_batch_size = True
        return known(
            {
                **self.settings,
                "batches": self.batches,
                "wait_seconds": round(self.waited.seconds, 6),
                "worker_starts": self.worker_starts,
                "start_seconds": round(min(self.starting.seconds, self.waited.seconds), 6),
                "batch_bytes": self.batch_bytes,
                "worker_bytes": self.workers.private_bytes(),
            }
        )


class Covered:
    """The length of a union of intervals, so that nested or parallel waits count once."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._until = float("-inf")

    def add(self, start: float, end: float) -> None:
        """Add intervals in order of their start."""
        if end > self._until:
            self.seconds += end - max(start, self._until)
            self._until = end


class Wait(NamedTuple):
    start: float
    loader: Loader | None
    starting: bool


class Loaders:
    def __init__(self) -> None:
        self.used = False
        self.batches = 0
        self._open: dict[int, Wait] = {}
        self._closed: deque[tuple[Wait, float]] = deque(maxlen=MAX_PENDING)
        self._total = Covered()
        # By id: an attribute would be pickled with the DataLoader, which need not be hashable.
        self._owned: dict[int, tuple[weakref.ref[object], Loader]] = {}
        self._live: dict[int, weakref.ref[Loader]] = {}

    def of(self, data_loader: object) -> Loader:
        key = id(data_loader)
        if key not in self._owned:
            loader = Loader()
            self._owned[key] = weakref.ref(data_loader, _forget(self._owned.pop, key)), loader
            self._live[id(loader)] = weakref.ref(loader, _forget(self._live.pop, id(loader)))
        return self._owned[key][1]

    def begin(self, wait: Wait) -> None:
        self.used = True
        self._open[id(wait)] = wait

    def end(self, wait: Wait) -> None:
        # In this order the reporter's thread may see a wait twice, but cannot miss it.
        self._closed.append((wait, monotonic()))
        self._open.pop(id(wait), None)

    def report(self) -> Fields:
        if not self.used:
            return {}
        self._settle()
        live = [loader for ref in self._live.copy().values() if (loader := ref()) is not None]
        live.sort(key=lambda loader: loader.waited.seconds, reverse=True)
        return {
            "loader_wait_seconds": round(self._total.seconds, 6),
            "loaders": [loader.report() for loader in live[:MAX_LOADERS]],
        }

    def was_waiting(self, moment: float) -> bool:
        """`moment` must be later than the last report."""
        if any(wait.start <= moment for wait in self._open.copy().values()):
            return True
        latest = list(islice(reversed(self._closed), MAX_LOOKED_BACK))
        return any(wait.start <= moment <= end for wait, end in latest)

    def waited(self) -> float:
        self._settle()
        return self._total.seconds

    def _settle(self) -> None:
        now = monotonic()
        spans = [(wait, now) for wait in self._open.copy().values()]
        spans += [self._closed.popleft() for _ in range(len(self._closed))]
        spans.sort(key=lambda span: span[0].start)
        for (start, loader, starting), end in spans:
            self._total.add(start, end)
            if loader is not None:
                loader.waited.add(start, end)
                if starting:
                    loader.starting.add(start, end)


def _forget(pop: Callable[[int, None], object], key: int) -> Callable[[object], object]:
    return lambda _: pop(key, None)
