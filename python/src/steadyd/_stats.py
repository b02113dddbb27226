"""The process's own figures as one flat dict, for an experiment tracker."""

from __future__ import annotations

from ._guard import Fields
from ._loaders import Loaders
from ._profile import Profile
from ._steps import Steps

POOL_FIGURES = ("allocated_bytes", "reserved_bytes", "peak_allocated_bytes", "retries", "ooms")


def flatten(steps: Steps, loaders: Loaders, profile: Profile, latest: Fields) -> dict[str, float]:
    """What is costly to read comes from the `latest` report, and so is up to a second old."""
    figures: dict[str, float] = {**steps.pace(), "loader_wait_seconds": loaders.waited()}
    timed = profile.seconds if profile.slot is not None else {"gc": profile.seconds["gc"]}
    shares = profile.shares()
    for activity, seconds in timed.items():
        figures[f"{activity}_seconds"] = seconds
        figures[f"{activity}_share"] = shares.get(activity, 0.0)
    if profile.slot is not None:
        figures["checkpoints"] = profile.checkpoints.count
    if recompiles := latest.get("profile", {}).get("recompiles", {}).get("count"):
        figures["recompiles"] = recompiles
    if worker_bytes := sum(each.get("worker_bytes", 0) for each in latest.get("loaders", ())):
        figures["loader_worker_bytes"] = worker_bytes
    for device in latest.get("devices", ()):
        for name in POOL_FIGURES:
            if name in device:
                figures[f"gpu{device['index']}_{name}"] = device[name]
    return {f"steadyd/{name}": value for name, value in figures.items()}
