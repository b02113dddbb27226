"""What the waste rules record of a fleet in which every run lasts an hour."""

import random
from collections import Counter
from collections.abc import Iterator

from simulated_fleet import LOSSES

INTERVAL = 300
USERS, ACCOUNTS, NAMESPACES = 500, 40, 20
CAUSES = [*LOSSES, "spinning"]


def hour(number: int, runs: int) -> Iterator[tuple[dict[str, str], float]]:
    """Each series that the Waste dashboard reads, with the mean of its samples.

    No two runs have one owner, and each wastes time on every cause, which leaves nothing to sum.
    """
    chance = random.Random(number)
    everyone: Counter[str] = Counter()
    for slot, user in enumerate(chance.sample(range(max(USERS, runs)), runs)):
        owner = {"job": "steadyd", "user": f"user-{user}"}
        run = {"group": f"run-{number * runs + slot}"}
        if user % 3:
            owner["account"] = f"account-{user % ACCOUNTS}"
            run["job_name"] = f"train-{user}"
        else:
            owner["namespace"] = f"team-{user % NAMESPACES}"
        wasted = Counter({cause: 10 * chance.randint(1, 10) for cause in CAUSES})
        leading = chance.choice(CAUSES)
        wasted[leading] = 100 * chance.randint(2, 30 + user % 5 * 30)
        total = round(wasted.total(), -2)
        for level, labels in (("owner", owner), ("run", owner | run)):
            yield _named(level, "held_seconds:increase", labels), 64 * INTERVAL
            yield _named(level, "wasted_seconds:increase", labels), total
        top = owner | run | {"cause": leading}
        yield _named("run_cause", "wasted_seconds:top_increase", top), wasted[leading]
        for cause, mean in wasted.items():
            yield _named("owner_cause", "wasted_seconds:increase", owner | {"cause": cause}), mean
        for cause, mean in wasted.most_common(3):
            labels = owner | {"cause": cause}
            yield _named("owner_cause", "wasted_seconds:top_increase", labels), mean
        everyone += wasted
    for cause, mean in everyone.items():
        labels = {"job": "steadyd", "cause": cause}
        yield _named("job_cause", "wasted_seconds:increase", labels), mean


def _named(level: str, name: str, labels: dict[str, str]) -> dict[str, str]:
    return {"__name__": f"{level}:steadyd_workload_gpu_{name}", **labels}
