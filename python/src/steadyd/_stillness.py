"""Where a trainer that makes no progress is, and for how long it has been in that function."""

from __future__ import annotations

from time import monotonic, process_time

from ._guard import Fields, known
from ._stack import Sample


class Stillness:
    def __init__(self) -> None:
        self._sample = Sample(None)
        self._progress: object = None
        self._since = 0.0
        self._has_strayed = False
        self._cpu = (monotonic(), process_time())

    def note(self, now: float, sample: Sample, progress: object) -> None:
        stays = progress == self._progress and _function(sample) == _function(self._sample)
        # A loop that polls is now and then caught in the call that it polls with.
        if not stays and progress == self._progress and not self._has_strayed:
            self._has_strayed = True
            return
        self._sample, self._progress, self._has_strayed = sample, progress, False
        self._since = self._since if stays else now

    def report(self) -> Fields:
        now, cpu = monotonic(), process_time()
        (then, before), self._cpu = self._cpu, (now, cpu)
        sample = self._sample
        if self._progress is None:
            return {}
        return known(
            {
                "activity": sample.activity,
                "place": sample.place,
                "collective": sample.collective,
                "still_seconds": round(now - self._since, 3),
                "cpus": round((cpu - before) / max(now - then, 0.05), 2),
            }
        )


def _function(sample: Sample) -> object:
    return sample.activity, sample.collective, sample.place and sample.place[:2]
