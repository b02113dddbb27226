"""Counts something that comes back now and then, such as a checkpoint."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass

from ._guard import Fields, known

REMEMBERED = 8
# In a job that marks no steps, two sightings this far apart are two episodes.
APART_SECONDS = 5.0


@dataclass
class _Episode:
    start: float
    step: int
    seconds: float = 0.0


class Episodes:
    def __init__(self) -> None:
        self.count = 0
        self._recent: deque[_Episode] = deque(maxlen=REMEMBERED)
        self._progress: object = None
        self._seen_at = float("-inf")

    def add(self, now: float, seconds: float, step: int, progress: object) -> None:
        """Sightings with the same `progress` are one episode."""
        is_apart = not step and now - seconds - self._seen_at > APART_SECONDS
        if progress != self._progress or is_apart:
            self.count += 1
            self._recent.append(_Episode(now - seconds, step))
        self._progress, self._seen_at = progress, now
        self._recent[-1].seconds += seconds

    def report(self) -> Fields:
        if not self.count:
            return {}
        recent = list(self._recent)
        pairs = list(zip(recent, recent[1:]))
        # The latest may still be going on.
        whole = recent[:-1] or recent
        return known(
            {
                "count": self.count,
                "seconds": round(sum(each.seconds for each in whole) / len(whole), 3),
                "every_seconds": _middle([round(b.start - a.start, 3) for a, b in pairs]),
                "every_steps": _middle([b.step - a.step for a, b in pairs]) or None,
            }
        )


def _middle(values: list[float]) -> float | None:
    return sorted(values)[(len(values) - 1) // 2] if values else None
