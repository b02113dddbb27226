"""What really happened: when each GPU idled, against what its rank's diary has for that time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from flawed.case import Case
from flawed.launch import Entry, Job

from frameworks.gpus import History, Span, seconds_within

from ..truth import LEAST_CAUSE, MOST_HEALTHY_IDLE, NOISE, Truth

CAUSE_OF = {
    "stepped": "host_code",
    # The GPU has finished, and the host has yet to be woken.
    "sync": "cpu_contention",
}
# The share of the GPUs' time for which the others must have waited for a culprit.
LEAST_PEERS = 0.05


@dataclass(frozen=True)
class JobTruth(Truth):
    # Of the first run's first rank.
    steps_per_second: float

    @property
    def peers(self) -> float:
        """Seconds for which GPUs idled or spun for another rank."""
        return self.idle.get("peers", 0) + self.spun


def truth_of(jobs: Sequence[Job], gpus: Sequence[History], start: float, end: float) -> JobTruth:
    idle: Counter[str] = Counter()
    held = spun = 0.0
    runs = [(job.plan, job.ranks()) for job in jobs]
    for plan, ranks in runs:
        for rank in ranks:
            gpu = gpus[plan.first_gpu + rank.number]
            until = min([end, *(entry.time for entry in rank.diary if entry.phase == "ended")])
            held += until - start
            spun += seconds_within(gpu.spun, start, until)
            for cause, seconds in idle_by_cause(rank.diary, gpu.idle(start, until)):
                idle[cause] += seconds  # type: ignore[assignment]
    ranks = runs[0][1]
    steps = sum(entry.phase == "stepped" and start <= entry.time < end for entry in ranks[0].diary)
    return JobTruth(
        held=held,
        idle={cause: seconds for cause, seconds in idle.most_common() if seconds > 0},
        spun=spun,
        aside={},
        pids=[rank.pid for rank in ranks],
        steps_per_second=steps / (end - start),
    )


def idle_by_cause(diary: Sequence[Entry], gaps: list[Span]) -> Iterator[tuple[str, float]]:
    """The share of a phase that its trainer spent queueing for a CPU is not that phase's doing."""
    unfinished = diary[-1]._replace(time=float("inf"))
    for entry, following in pairwise([*diary, unfinished]):
        if seconds := seconds_within(gaps, entry.time, following.time):
            queued = (following.queued - entry.queued) / (following.time - entry.time)
            queued = min(max(queued, 0), 1)
            yield "cpu_contention", seconds * queued
            yield CAUSE_OF.get(entry.phase, entry.phase), seconds * (1 - queued)


def staging_faults(case: Case, truth: JobTruth) -> list[str]:
    """The ways in which the case did not come about, so that its answer proves nothing."""
    faults = [
        f"{cause} kept the GPUs idle for only {truth.idle.get(cause, 0):.1f} s"
        for cause in case.causes
        if truth.idle.get(cause, 0) < LEAST_CAUSE * truth.held / case.gpus
    ]
    if case.culprit is not None and truth.peers < LEAST_PEERS * truth.held:
        faults.append(f"the others waited for only {truth.peers:.1f} s")
    if case.is_hung and truth.steps_per_second:
        faults.append("it went on stepping")
    lost = sum(seconds for cause, seconds in truth.idle.items() if cause not in NOISE)
    if case.is_healthy and lost > MOST_HEALTHY_IDLE * truth.held:
        faults.append(f"the GPUs idled for {lost:.1f} s")
    return faults
