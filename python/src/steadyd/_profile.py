"""The books on where the trainer's time goes, kept from stack samples and timed collections.

Time is cut into slots, and each is sampled once, at a moment that looks random so that it cannot
keep time with the steps. That moment is the same in every process, so ranks can be compared.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import deque
from time import monotonic
from typing import NamedTuple

from ._code import (
    ACTIVITIES,
    CHECKPOINT,
    COMPILE,
    COPY,
    FORWARD,
    GC,
    HOST,
    INPUT,
    MODEL,
    PEERS,
    SYNC,
)
from ._episodes import Episodes
from ._guard import Fields, known
from ._stack import Place, Sample
from ._stillness import Stillness

SLOT_SECONDS = 0.1
MAX_ROWS = 16
MAX_SLOTS = 64
# Once the trainer has waited for the GPU its queue is empty, as if the last launch were long ago.
DRAINED_SECONDS = 1.0
SHARE_REPORTS = 30
# Any compiled job compiles in this many first steps or batches.
WARM_UP = 3
RUNS_PYTHON = (HOST, FORWARD, MODEL)


class Progress(NamedTuple):
    steps: int
    batches: int
    # When the latest step was marked, which is when its last kernel was launched.
    marked_at: float


def due(slot: int) -> float:
    scrambled = (slot * slot * 0x9E3779B97F4A7C15 >> 40) % 1024
    return (slot + scrambled / 1024) * SLOT_SECONDS


class Profile:
    def __init__(self) -> None:
        self.seconds = dict.fromkeys(ACTIVITIES, 0.0)
        self.checkpoints = Episodes()
        self.compiles = Episodes()
        self.is_pipeline = False
        # Other threads are busy. Where the trainer waits for their GIL is not what takes the time.
        self.has_rivals = False
        # The next one to account for, once sampling has begun.
        self.slot: int | None = None
        self._unsettled: list[tuple[float, Sample, Progress]] = []
        self._other_loader: Fields = {}
        self._longest_collection = 0.0
        self._launched_at = self._marked_at = float("-inf")
        # Seconds, and seconds times lag, since the last report.
        self._rows: dict[tuple[str, Place | None], list[float]] = {}
        self._waits: deque[str] = deque(maxlen=MAX_SLOTS)
        self._totals: deque[tuple[float, dict[str, float]]] = deque(maxlen=SHARE_REPORTS)
        self.stillness = Stillness()

    def next_due(self, now: float) -> float:
        slot = int(now / SLOT_SECONDS)
        slot += due(slot) <= now
        if self.slot is None:
            self.slot = slot
            self._totals.append((now, dict(self.seconds)))
        return due(slot)

    def add(self, now: float, sample: Sample, progress: Progress) -> None:
        """The thread wakes to cold caches, so the books are kept in one go, by `settle`."""
        self._unsettled.append((now, sample, progress))

    def settle(self, collections: list[tuple[float, float]]) -> None:
        """`collections` are those since the last call, oldest first."""
        samples, self._unsettled = self._unsettled, []
        done = 0
        for now, sample, progress in samples:
            before, done = done, bisect_left(collections, (now, now))
            self._settle(now, sample, progress, collections[before:done])
        self._add_collections(collections[done:])

    def _settle(
        self, now: float, sample: Sample, progress: Progress, collections: list[tuple[float, float]]
    ) -> None:
        """The sample stands for every slot that fell due, as whatever held the GIL kept us out."""
        activity = sample.activity
        if progress.marked_at != self._marked_at:
            self._launched_at = self._marked_at = progress.marked_at
        # These make garbage of their own, and would not be rid of it by tuning the collector.
        if activity in (CHECKPOINT, COMPILE, INPUT):
            collections = []
        self._add_collections(collections)
        seconds = self._pass_slots(now, sample, collections)
        self.stillness.note(now, sample, progress)
        self.is_pipeline = self.is_pipeline or sample.is_pipeline
        if activity is None or not seconds or (self.has_rivals and activity in RUNS_PYTHON):
            return
        self._book(activity, None if activity == MODEL else sample.place, seconds, now)
        if activity == MODEL:
            self._launched_at = now
        elif activity in (SYNC, COPY, PEERS):
            self._launched_at = min(self._launched_at, now - DRAINED_SECONDS)
        elif activity == CHECKPOINT:
            self.checkpoints.add(now, seconds, progress.steps, progress.steps or progress.batches)
        elif activity == COMPILE and max(progress.steps, progress.batches) > WARM_UP:
            self.compiles.add(now, seconds, progress.steps, progress)
        elif sample.other_loader:
            waited = round(self._other_loader.get("wait_seconds", 0) + seconds, 3)
            self._other_loader = {"library": sample.other_loader, "wait_seconds": waited}

    def _add_collections(self, collections: list[tuple[float, float]]) -> None:
        if collections:
            lengths = [stop - start for start, stop in collections]
            self._longest_collection = max(self._longest_collection, *lengths)
            self._book(GC, None, sum(lengths), collections[-1][1])

    def _pass_slots(
        self, now: float, sample: Sample, collections: list[tuple[float, float]]
    ) -> float:
        """The time that the sample stands for. A slot that fell in a collection is not its own."""
        seconds = 0.0
        while self.slot is not None and (moment := due(self.slot)) <= now:
            self.slot += 1
            is_collecting = any(start <= moment <= stop for start, stop in collections)
            seconds += 0 if is_collecting else SLOT_SECONDS
            waits = not is_collecting and (sample.activity == PEERS or sample.collective)
            self._waits.append("w" if waits else ".")
        return seconds

    def _book(self, activity: str, place: Place | None, seconds: float, now: float) -> None:
        self.seconds[activity] += seconds
        row = self._rows.setdefault((activity, place), [0.0, 0.0])
        row[0] += seconds
        row[1] += seconds * min(max(now - self._launched_at, 0.0), 3600.0)

    def shares(self) -> dict[str, float]:
        """Of about the last half minute."""
        if not self._totals:
            return {}
        then, before = self._totals[0]
        span = max(monotonic() - then, SLOT_SECONDS)
        return {name: min((self.seconds[name] - before[name]) / span, 1.0) for name in before}

    def report(self, has_peers: bool) -> Fields:
        self._totals.append((monotonic(), dict(self.seconds)))
        waits, slot = "".join(self._waits), self.slot
        self._waits.clear()
        return known(
            {
                "sampled": slot is not None,
                "seconds": {name: round(total, 3) for name, total in self.seconds.items() if total},
                "recent": self._take_rows(),
                "waits": [slot - len(waits), waits] if has_peers and slot and waits else None,
                "checkpoints": self.checkpoints.report(),
                "compiles": self.compiles.report(),
                "longest_gc_seconds": round(self._longest_collection, 3) or None,
                "other_loader": self._other_loader,
            }
        )

    def _take_rows(self) -> list[Fields]:
        """Past the cap, a row loses its place and keeps its time."""
        rows, self._rows = self._rows, {}
        kept: dict[tuple[str, Place | None], list[float]] = {}
        for key in sorted(rows, key=rows.__getitem__, reverse=True):
            row = kept.setdefault(key if len(kept) < MAX_ROWS else (key[0], None), [0.0, 0.0])
            row[0] += rows[key][0]
            row[1] += rows[key][1]
        return [
            known(
                {
                    "activity": activity,
                    "seconds": round(seconds, 3),
                    "lag": round(lags / seconds, 3),
                    "place": place,
                }
            )
            for (activity, place), (seconds, lags) in kept.items()
            if seconds >= 0.001
        ]
