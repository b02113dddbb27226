"""Turns step marks into durations. The job only appends a time; the reporter's thread sums up."""

from __future__ import annotations

import heapq
from bisect import bisect_left
from collections import deque
from time import monotonic

from ._guard import Fields

BOUNDS = (0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60)
MAX_RECENT = 64
SLOWEST = 8
MAX_PENDING = 1 << 18
MAX_OPTIMIZERS = 4096


class Steps:
    def __init__(self) -> None:
        # No lock: a signal handler may mark a step. None restarts the clock.
        self._pending: deque[float | None] = deque(maxlen=MAX_PENDING)
        self._by_hand = False
        self._in_optimizer = False
        self._leader: int | None = None
        self._others: dict[int, float] = {}
        self._previous: float | None = None
        self._last_end = 0.0
        self._seconds = 0.0
        self._buckets = [0] * (len(BOUNDS) + 1)
        self._unreported: deque[tuple[float, float]] = deque(maxlen=MAX_PENDING)
        self._latest: deque[float] = deque(maxlen=MAX_RECENT)
        # The job's thread keeps these two, so they are never behind.
        self.marks = 0
        self.marked_at = float("-inf")

    def mark_by_hand(self) -> None:
        if not self._by_hand:
            self._by_hand = True
            self._pending.append(None)
        self._mark(monotonic())

    def _mark(self, now: float) -> None:
        self._pending.append(now)
        self.marks += 1
        self.marked_at = now

    def optimizer_began(self) -> None:
        self._in_optimizer = True

    def optimizer_ended(self, optimizer: int) -> None:
        """Mark once for nested `step()` calls, and only for the optimizer that steps most often."""
        if self._by_hand or not self._in_optimizer:
            return
        self._in_optimizer = False
        now = monotonic()
        if optimizer in self._others:
            # It stepped twice while the leader stood still, so its earlier step was one too.
            self._pending.append(self._others[optimizer])
        elif self._leader not in (None, optimizer) and len(self._others) < MAX_OPTIMIZERS:
            self._others[optimizer] = now
            return
        self._leader = optimizer
        self._others.clear()
        self._mark(now)

    def pace(self) -> dict[str, float]:
        """The count so far, and the middle length and the rate of the last steps."""
        self._drain()
        pace: dict[str, float] = {"steps": sum(self._buckets)}
        if seconds := sum(self._latest):
            pace["step_seconds"] = sorted(self._latest)[len(self._latest) // 2]
            pace["steps_per_second"] = len(self._latest) / seconds
        return pace

    def report(self) -> Fields | None:
        """None until the first mark."""
        self._drain()
        finished = list(self._unreported)
        self._unreported.clear()
        if self._previous is None and not any(self._buckets):
            return None
        now = monotonic()
        report: Fields = {
            "count": sum(self._buckets),
            "seconds": round(self._seconds, 6),
            "buckets": list(self._buckets),
            "recent": [[round(took, 6), round(now - end, 6)] for took, end in _thin(finished)],
        }
        if report["count"]:
            report["since_last"] = round(now - self._last_end, 6)
        return report

    def _drain(self) -> None:
        waiting = len(self._pending)
        marks = [self._pending.popleft() for _ in range(waiting)]
        if waiting == MAX_PENDING:
            self._previous = None  # Marks were dropped: the gap is not one long step.
        for mark in marks:
            if mark is not None and self._previous is not None:
                mark = max(mark, self._previous)  # Threads can append out of order.
                took = mark - self._previous
                self._seconds += took
                self._buckets[bisect_left(BOUNDS, took)] += 1
                self._last_end = mark
                self._unreported.append((took, mark))
                self._latest.append(took)
            self._previous = mark


def _thin(steps: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Keep the slowest few, which are the incidents, and an even sample, which is the baseline."""
    if len(steps) <= MAX_RECENT:
        return steps
    slowest = set(heapq.nlargest(SLOWEST, range(len(steps)), key=steps.__getitem__))
    rest = [index for index in range(len(steps)) if index not in slowest]
    room = MAX_RECENT - SLOWEST
    sample = {rest[place * (len(rest) - 1) // (room - 1)] for place in range(room)}
    return [steps[index] for index in sorted(slowest | sample)]
