"""Judges whether a soak's readings are flat."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

# The allocator takes memory from the kernel in steps.
SLACK_KIB = 384
# Every 10 s the daemon may give back its free pages, which it then faults in again. A median over
# few such cycles depends on where in them it falls.
TRIM_KIB, TRIMS_EVEN_OUT_SECONDS = 1200, 60
# How many ended jobs linger varies by one or two, and a restarted worker's GPUs come and go.
SERIES_SHARE = 0.1


@dataclass(frozen=True)
class Reading:
    seconds: float
    ticks: int
    allocated_kib: int
    heap_kib: int
    workers_kib: int
    sqlite_kib: int
    descriptors: int
    threads: int
    children: int
    series: int
    store_kib: int


@dataclass(frozen=True)
class Growth:
    what: str
    before: float
    after: float
    allowance: float

    @property
    def is_flat(self) -> bool:
        return self.after - self.before <= self.allowance

    def __str__(self) -> str:
        figures = f"{self.before:g} to {self.after:g}, against an allowance of {self.allowance:.0f}"
        return f"{'flat' if self.is_flat else 'GREW'}  {self.what}: {figures}"


def judge(
    first: Sequence[Reading], calm: Sequence[Reading], last: Sequence[Reading], filling: float = 0
) -> list[Growth]:
    """Takes the three thirds of a run. No worker is restarted in the calm one.

    `filling` is the KiB a second that the history in memory may gain, for a run that ends before
    it is full.
    """

    def middle(readings: Sequence[Reading], field: str) -> float:
        return float(median(getattr(reading, field) for reading in readings))

    def growth(field: str, allowance: float) -> Growth:
        return Growth(field, middle(first, field), middle(last, field), allowance)

    memory = SLACK_KIB + filling * (middle(last, "seconds") - middle(first, "seconds"))
    resident = memory + (TRIM_KIB if len(first) < TRIMS_EVEN_OUT_SECONDS else 0)
    # The workers' memory starts afresh at each restart, so only the calm third can show a leak.
    third = len(calm) // 3
    early, late = (middle(part, "workers_kib") for part in (calm[third:-third], calm[-third:]))
    return [
        growth("allocated_kib", memory),
        growth("heap_kib", resident),
        Growth("workers_kib", early, late, SLACK_KIB),
        growth("sqlite_kib", resident),
        # A reading can catch a file that is being read, or a worker that is being replaced.
        growth("descriptors", 3),
        growth("threads", 0),
        growth("children", 1),
        growth("series", SERIES_SHARE * middle(first, "series")),
    ]
