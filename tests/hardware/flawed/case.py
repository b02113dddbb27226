"""Some runs of the flawed job, what must be said of them, and how they are played."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field

from .launch import Job
from .plan import Plan

# The daemon's, so that a hang need not last for minutes.
CONFIG = '[findings]\nhang_after = "10s"\n'
# For the daemon to notice that a job has ended.
AFTERMATH = 3


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    # What keeps the GPUs idle, joined by "+". Empty when no cause is to blame.
    truth: str
    plan: Plan
    # A run on another GPU, and one that has ended before this one starts.
    beside: Plan | None = None
    before: Plan | None = None
    # The cause to fix first, where that is not simply the largest.
    first: str | None = None
    # The rank that the others wait for, and its own cause.
    culprit: int | None = None
    because: str | None = None
    # A rank that it is neither wrong to name nor wrong to leave out.
    excusable: int | None = None
    # The function of flawed_job/chores.py that took the time, and one that cost the GPU nothing.
    place: str | None = None
    harmless: str | None = None
    # Findings that must be there, each with a pattern for its summary and evidence.
    finds: Mapping[str, str] = field(default_factory=dict)
    # Patterns that the first fix must match, and one that no diagnosis may.
    advice: Sequence[str] = ()
    unsaid: str | None = None
    # How long the jobs step before the window that is asked about, and how long that is.
    lead: float = 3
    seconds: int = 16

    @property
    def causes(self) -> list[str]:
        return self.truth.split("+") if self.truth else []

    @property
    def plans(self) -> list[Plan]:
        return [self.plan, self.beside] if self.beside else [self.plan]

    @property
    def gpus(self) -> int:
        return max(plan.first_gpu + plan.ranks for plan in self.plans)

    @property
    def is_healthy(self) -> bool:
        return self.kind == "healthy"

    @property
    def is_hung(self) -> bool:
        return self.kind == "hang"

    @property
    def ends(self) -> bool:
        """It is asked about after its exit."""
        return self.plan.seconds < self.lead + self.seconds

    @contextmanager
    def played(self, start: Callable[[Plan], AbstractContextManager[Job]]) -> Iterator[list[Job]]:
        """The window has just passed, and the jobs still run."""
        if self.before:
            with start(self.before) as job:
                job.wait_for_end()
        with ExitStack() as stack:
            jobs = [stack.enter_context(start(plan)) for plan in self.plans]
            for job in jobs:
                job.wait_for_steps()
            if self.ends:
                jobs[0].wait_for_end()
                time.sleep(AFTERMATH)
            else:
                time.sleep(self.lead + self.seconds)
                for job in jobs:
                    job.must_run()
            yield jobs
