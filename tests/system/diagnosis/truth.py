"""What really happened, by the trainer's own record."""

from collections import Counter
from dataclasses import dataclass

from lab import Record, Run

from .situation import Situation

# Shares of the GPUs' time, below which a situation has not come about.
LEAST_CAUSE, LEAST_DECOY, LEAST_OWN_IDLE = 0.08, 0.1, 0.2
MOST_HEALTHY_IDLE = 0.05
# What the host's load adds on the host's clock.
NOISE = ("machine_pause", "cpu_contention")


@dataclass(frozen=True)
class Truth:
    """Seconds, summed over GPUs."""

    held: float
    idle: dict[str, float]
    spun: float
    # What tasks other than the ranks lost, whether or not a GPU waited.
    aside: dict[str, float]
    # Of the first run's ranks.
    pids: list[int]


def truth_of(situation: Situation, record: Record) -> Truth:
    idle: Counter[str] = Counter()
    aside: Counter[str] = Counter()
    accounts = iter(record.accounts)
    # A notebook's GPU idles for its sake only if nothing else is on it.
    in_use = {run.gpu for run in situation.runs if run.gpu_seconds}
    for job in situation.jobs:
        for _ in range(job.ranks if isinstance(job, Run) else 1):
            account = next(accounts)
            aside.update(account.aside)
            if not isinstance(job, Run) or (not job.gpu_seconds and job.gpu in in_use):
                continue
            waits = dict(account.idle)
            waits[_delay_cause(situation, job)] = waits.pop("delay")
            total = record.seconds - account.worked - account.spun
            rest = max(total - sum(waits.values()), 0)
            waits["machine_pause"] = min(rest, record.paused)
            # A wait that has not ended is in no account. A short one is only the window's edge.
            if (unfinished := rest - waits["machine_pause"]) > record.seconds / 2:
                cause = situation.truth or "host_code"
                waits[cause] = waits.get(cause, 0) + unfinished
            idle.update(waits)
    return Truth(
        held=record.seconds * situation.gpus,
        idle={cause: seconds for cause, seconds in idle.most_common() if seconds > 0},
        spun=sum(account.spun for account in record.accounts),
        aside={cause: seconds for cause, seconds in aside.most_common() if seconds > 0},
        pids=[account.pid for account in record.accounts[: situation.runs[0].ranks]],
    )


def _delay_cause(situation: Situation, run: Run) -> str:
    quotas = {condition.throttles for condition in situation.conditions}
    return "cpu_limit" if quotas & {"", run.cgroup} else "cpu_contention"


def staging_faults(situation: Situation, truth: Truth) -> list[str]:
    """The ways in which the situation did not come about, so that its answer proves nothing."""
    each_gpu = truth.held / situation.gpus
    faults = [
        f"{cause} kept the GPUs idle for only {truth.idle.get(cause, 0):.1f} s"
        for cause in situation.causes
        if truth.idle.get(cause, 0) < LEAST_CAUSE * each_gpu
    ]
    if situation.decoy and truth.aside.get(situation.decoy, 0) < LEAST_DECOY * each_gpu:
        faults.append(f"{situation.decoy} held hardly anything up")
    if (situation.culprit is not None or situation.is_hung) and truth.spun < truth.held / 10:
        faults.append(f"the GPUs spun for only {truth.spun:.1f} s")
    if situation.is_healthy:
        excused = () if situation.node.has_own_clock else NOISE
        lost = sum(seconds for cause, seconds in truth.idle.items() if cause not in excused)
        if lost > MOST_HEALTHY_IDLE * truth.held:
            faults.append(f"the GPUs idled for {lost:.1f} s")
    elif situation.decoy and sum(truth.idle.values()) < LEAST_OWN_IDLE * each_gpu:
        faults.append("there was no idle time to blame on the bystander")
    return faults
