"""The series that the Fleet dashboard and the recording rules read, for nodes of eight GPUs."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass

GPUS = 8
NODES_IN_A_RUN = 8
# The most that each cause takes of a GPU's time. Every busy node loses some to every cause, which
# leaves the recording rules nothing to drop.
LOSSES = {
    "compaction": 0.02,
    "reclaim": 0.008,
    "swap": 0.002,
    "memory_limit": 0.004,
    "cpu_limit": 0.006,
    "cpu_contention": 0.005,
    "disk_io": 0.01,
    "network_storage": 0.01,
    "machine_pause": 0.001,
    "input": 0.06,
    "checkpoint": 0.015,
    "compile": 0.003,
    "gc": 0.004,
    "host_code": 0.02,
    "peers": 0.005,
    "stopped": 0.001,
    "unused": 0.02,
    "unexplained": 0.01,
}
RULES = {"thp.defrag": "never", "kernel.numa_balancing": "0", "vm.zone_reclaim_mode": "0"}
RULES |= {"vm.swappiness": "10", "gpu.persistence": "on"}
SETTINGS_WITHOUT_RULES = 18


@dataclass(frozen=True)
class Curve:
    """A constant, plus a counter whose rate swings around `rate` every half hour."""

    level: float = 0
    rate: float = 0
    swing: float = 0

    def at(self, seconds: int) -> float:
        period = 1800 / math.tau
        return self.level + self.rate * seconds + self.swing * period * math.sin(seconds / period)


ONE, ZERO = Curve(1), Curve()
Series = tuple[dict[str, str], Curve]


def node(number: int) -> Iterator[Series]:
    own = {"job": "steadyd", "instance": f"gpu-{number:04}:19841"}
    is_down = number % 400 == 399
    yield {"__name__": "up", **own}, ZERO if is_down else ONE
    if not is_down:
        for name, labels, curve in (*_gpus(number), *_health(number)):
            yield {"__name__": f"steadyd_{name}", **own, **labels}, curve


def _identity(number: int, gpu: int) -> dict[str, str]:
    return {"gpu": str(gpu), "uuid": f"GPU-{number:08x}-0000-0000-0000-{gpu:012x}"}


def _is_used(number: int) -> bool:
    return number // NODES_IN_A_RUN % 12 != 1


def is_slow(number: int) -> bool:
    return _is_used(number) and number % 50 == 7


def _peers(number: int, workload: dict[str, str]) -> Iterator[tuple[str, dict[str, str], Curve]]:
    first = number - number % NODES_IN_A_RUN
    has_slow_node = any(map(is_slow, range(first, first + NODES_IN_A_RUN)))
    wait = 0.13 if has_slow_node and not is_slow(number) else 0.01
    yield "workload_peer_info", workload | {"hardware": "H100, 700 W", "work": "same"}, ONE
    yield "workload_watched_seconds", workload, Curve(rate=1)
    yield "workload_gpu_held_back_ratio", workload, ZERO
    yield "workload_gpu_intensity_ratio", workload | {"sign": "sm"}, Curve(0.8 * (1 - wait))
    for basis in ("seen", "past"):
        yield "workload_peer_wait_ratio", workload | {"basis": basis}, Curve(wait)


def _gpus(number: int) -> Iterator[tuple[str, dict[str, str], Curve]]:
    run = number // NODES_IN_A_RUN
    is_used = _is_used(number)
    chance = random.Random(number)
    shares = {cause: most * chance.randint(1, 10) / 10 * is_used for cause, most in LOSSES.items()}
    if is_slow(number):
        shares[chance.choice(list(LOSSES))] = chance.uniform(0.2, 0.4)
    lost = sum(shares.values())
    idle = {cause: Curve(rate=share, swing=share / 2) for cause, share in shares.items()}
    workload = {"workload": str(4400 + run)}
    for gpu in range(GPUS):
        labels = _identity(number, gpu)
        yield "gpu_observed_seconds_total", labels, Curve(rate=1)
        yield "gpu_busy_seconds_total", labels, Curve(rate=is_used - lost, swing=-lost / 2)
        yield "gpu_waiting_seconds_total", labels, Curve(rate=0.03 * is_used)
        yield "gpu_idle_seconds_total", labels | {"cause": "no_workload"}, Curve(rate=1 - is_used)
        for cause, curve in idle.items():
            yield "gpu_idle_seconds_total", labels | {"cause": cause}, curve
        if is_used:
            yield "workload_gpu_info", workload | labels, ONE
            yield "workload_gpu_allocated_info", workload | labels, ONE
            yield "workload_gpu_memory_bytes", workload | labels, Curve(60 << 30)
    if is_used:
        yield from _peers(number, workload)
        yield "workload_info", workload | {"kind": "slurm", "group": workload["workload"]}, ONE
        for cause, share in shares.items():
            curve = Curve(rate=GPUS * share, swing=GPUS * share / 2)
            yield "workload_gpu_idle_seconds_total", workload | {"cause": cause}, curve
            curve = Curve(rate=GPUS * 0.03 * share / lost)
            yield "workload_gpu_waiting_seconds_total", workload | {"cause": cause}, curve


def _health(number: int) -> Iterator[tuple[str, dict[str, str], Curve]]:
    yield "build_info", {"version": "0.2.0"}, ONE
    yield "policy_chosen", {}, ONE
    driver = "575.57.08" if number % 100 == 42 else "580.95.05"
    for gpu in range(GPUS):
        labels = _identity(number, gpu)
        yield "gpu_info", labels | {"name": "NVIDIA H100 80GB HBM3", "driver_version": driver}, ONE
        is_lost = (number % 300, gpu) == (5, 3)
        yield "gpu_up", labels, ZERO if is_lost else ONE
        if is_lost:
            yield "finding", {"id": "gpu_lost", "severity": "critical", "subject": "GPU 3"}, ONE
    verdict = "unfit" if number % 300 == 5 else "unknown" if number % 100 == 9 else "fit"
    for each in ("fit", "unfit", "unknown"):
        yield "fitness", {"verdict": each}, ONE if each == verdict else ZERO
    yield "source_state", {"source": "rdma", "state": "unsupported"}, ZERO
    if verdict == "unknown":
        yield "source_problem_info", {"source": "kmsg", "reason": "permission denied"}, ONE
    if number % 50 == 7:
        subject = str(4400 + number // NODES_IN_A_RUN)
        yield "finding", {"id": "compaction", "severity": "warning", "subject": subject}, ONE
    for setting, wanted in RULES.items():
        drifted = setting == "thp.defrag" and number % 40 == 3
        value = "always" if drifted else wanted
        yield "setting_info", {"setting": setting, "value": value, "wanted": wanted}, ONE
        yield "setting_drifted", {"setting": setting}, ONE if drifted else ZERO
    for other in range(SETTINGS_WITHOUT_RULES):
        yield "setting_info", {"setting": f"vm.other_{other}", "value": "0"}, ONE
