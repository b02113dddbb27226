"""Where a trainer that makes no progress is, and for how long it has been in that function."""

from __future__ import annotations

from time import monotonic, process_time

from ._guard import Fields, known
from ._stack import Sample

# A thread that is on a CPU for more of the time is not just waking now and then.
RUNNING = 0.3


class Stillness:
    def __init__(self) -> None:
        self._sample = Sample(None)
        self._progress: object = None
        self._since = 0.0
        self._has_strayed = False
        self._cpu = (monotonic(), process_time(), 0.0)

    def note(self, now: float, sample: Sample, progress: object) -> None:
        stays = progress == self._progress and _function(sample) == _function(self._sample)
        # A loop that polls is now and then caught in the call that it polls with.
        if not stays and progress == self._progress and not self._has_strayed:
            self._has_strayed = True
            return
        self._sample, self._progress, self._has_strayed = sample, progress, False
        self._since = self._since if stays else now

    def report(self, thread_cpu: float | None = None) -> Fields:
        """`thread_cpu` is the CPU time of the thread that steps."""
        now, cpu, own = monotonic(), process_time(), thread_cpu or 0.0
        (then, before, own_before), self._cpu = self._cpu, (now, cpu, own)
        sample, span = self._sample, max(now - then, 0.05)
        if self._progress is None:
            return {}
        return known(
            {
                "activity": sample.activity,
                "place": sample.place,
                "collective": sample.collective,
                "still_seconds": round(now - self._since, 3),
                "cpus": round((cpu - before) / span, 2),
                "is_running": own - own_before > span * RUNNING,
            }
        )


def _function(sample: Sample) -> object:
    return sample.activity, sample.collective, sample.place and sample.place[:2]
