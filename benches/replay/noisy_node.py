"""Turns a few frames of a fixture node into endless ones whose every figure moves.

A fixture's readings stand still, and would compress far better than a real node's. Here each has
as many random digits as its source gives, and the jobs lose time in every other five minutes.
"""

import itertools
import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

STEPS_A_SECOND = 4
# Of the buckets that a reporter sends, the one that such steps fall in.
STEP_BUCKET, BUCKETS = 4, 12
GIB = 1 << 30
WORKERS = 8
# The jobs lose time in every other spell, and are looked at until a minute after it.
SPELL, LINGER = 300, 60
SAMPLES_A_SECOND = 10
# Where a trainer is while it does not wait for its loader, and how often.
PLACES: dict[tuple[str, tuple[str, str, int] | None], float] = {
    ("model", None): 5.0,
    ("copy", ("train", "train.py", 141)): 3.0,
    ("host_code", ("log_metrics", "train.py", 88)): 0.5,
    **{("forward", ("forward", "model.py", line)): 0.15 for line in range(50, 60)},
}


class NoisyNode:
    def __init__(self, opening: Json, pattern: list[Json]) -> None:
        self._opening, self._pattern = opening, [json.dumps(frame) for frame in pattern]
        self._random = random.Random(19841)
        self._totals: defaultdict[object, float] = defaultdict(float)

    def frames(self) -> Iterator[Json]:
        for second, text in enumerate(itertools.cycle(self._pattern)):
            frame: Json = json.loads(text)
            frame["settings"] = self._opening["settings"] if second == 0 else None
            lost = 0.3 if second // SPELL % 2 else 0.0
            self._move(frame, second, lost)
            if lost or (second >= SPELL and second % SPELL < LINGER):
                frame["looks"] = [self._look(frame, lost)]
            yield frame

    def _moment(self, second: float) -> Json:
        now = round(100_000 + second + self._random.uniform(0, 0.002), 9)
        return {"monotonic": now, "wall": 1.8e9 + now}

    def _count(self, key: object, mean: float) -> float:
        self._totals[key] += mean * self._random.uniform(0.8, 1.2)
        return self._totals[key]

    def _move(self, frame: Json, second: int, lost: float) -> None:
        frame["at"] = self._moment(second + 0.15)
        ages: defaultdict[float, float] = defaultdict(self._random.random)
        for source in frame["sources"]:
            source["age_seconds"] = ages[source["age_seconds"]]
        frame["wakeups"]["delays"]["sum"] = self._count("wakeups", 0.001)
        frame["own"]["cpu_seconds"] = round(self._count("own", 0.004), 9)
        for tick in frame["ticks"]:
            tick["at"] = self._moment(second)
            self._move_host(tick["host"])
            for rank, workload in enumerate(tick["workloads"]):
                self._move_usage(workload["usage"], rank, lost)
                pid = workload["profile"]["members"][0]["pid"]
                at = self._moment(second - 0.5)["monotonic"]
                frame["messages"].append(
                    {"pid": pid, "at": at, "message": self._report(rank, second, lost)}
                )
        for event in frame["gpu_events"]:
            if polled := event.get("Polled"):
                polled["at"] = self._moment(second + 0.01)["monotonic"]
                self._move_poll(polled["poll"], lost)

    def _move_host(self, host: Json) -> None:
        vmstat, memory = host["vmstat"]["Ok"], host["memory"]["Ok"]
        for name in (name for name, value in vmstat.items() if value is not None):
            vmstat[name] = int(self._count(name, 1000))
        for name in ("free", "cached", "shared", "huge_anonymous"):
            memory[name] = 100 * GIB + 4096 * self._random.randrange(100_000)
        for node in host["fragmentation"]["Ok"]:
            node["ratio"] = self._random.random()
        self._move_pressure(host["pressure"]["Ok"], "host", 0)

    def _move_pressure(self, pressures: Json, owner: object, lost: float) -> None:
        for resource, scopes in pressures.items():
            mean = 0.002 + (lost if resource == "io" else 0)
            for scope in scopes:
                scopes[scope] = round(self._count((owner, resource, scope), mean), 6)

    def _move_usage(self, usage: Json, rank: int, lost: float) -> None:
        self._move_pressure(usage["pressure"], rank, lost)
        for name in ("anonymous", "shared", "cache"):
            usage[name] = 10 * GIB + 4096 * self._random.randrange(100_000)
        for name, mean in {"major_faults": 50, "huge_faults": 500, "read_bytes": 2e8}.items():
            usage[name] = int(self._count((rank, name), mean))

    def _move_poll(self, poll: Json, lost: float) -> None:
        uniform = self._random.uniform
        for call in poll["calls"].values():
            call[1] = round(uniform(0, 0.003), 9)
        for gpu in poll["gpus"]:
            gpu["busy"] = {"mean": uniform(0.94, 1) - lost, "dips": 0}
            for name, reading in (each for each in gpu["measures"] if "Ok" in each[1]):
                if name.endswith("utilization"):
                    reading["Ok"] = round(uniform(0.94, 1) - lost, 2)
                elif name.endswith(("activity", "occupancy")):
                    reading["Ok"] = uniform(0.4, 0.6)
                elif name.endswith(("transmit", "receive")):
                    reading["Ok"] = self._count((gpu["index"], name), 1e8)
                elif name in ("energy", "throttle_power_cap"):
                    reading["Ok"] = round(self._count((gpu["index"], name), 600), 3)
                elif name == "power":
                    reading["Ok"] = round(uniform(550, 690), 3)
                elif name == "sm_clock":
                    reading["Ok"] = 15e6 * self._random.randrange(120, 132)

    def _look(self, frame: Json, lost: float) -> Json:
        seconds = round(self._random.uniform(0.99, 1.01), 4)

        def task(thread: int, role: str, samples: int, sleep: str, asleep: float) -> Json:
            found = sum(self._random.random() < asleep for _ in range(samples))
            return {
                "id": thread,
                "role": role,
                "seconds": seconds,
                "ran": round((1 - asleep) * self._random.uniform(0.9, 0.98), 4),
                "queued": round(self._random.uniform(0, 0.01), 4),
                "in_kernel": self._random.randrange(5) / 100,
                "samples": samples,
                "sleeps": [[sleep, found]] if found else [],
            }

        def rank(pid: int) -> Json:
            work = ("Disk", 0.7) if lost else ("Queue", 0.5)
            workers = [task(pid + 1 + each, "Loader", 2, *work) for each in range(WORKERS)]
            throttling = {"quota": None, "periods": 0, "throttled_periods": 0, "seconds": 0}
            tasks = [task(pid, "Main", 10, "Queue", lost), *workers]
            return {"pid": pid, "tasks": tasks, "knows_children": True, "throttling": throttling}

        profiles = (each["profile"] for tick in frame["ticks"][-1:] for each in tick["workloads"])
        return {"ranks": [rank(profile["members"][0]["pid"]) for profile in profiles]}

    def _report(self, rank: int, second: int, lost: float) -> Json:
        uniform, steps = self._random.uniform, (second + 1) * STEPS_A_SECOND
        agos = (step / STEPS_A_SECOND for step in reversed(range(STEPS_A_SECOND)))
        waited = round(self._count((rank, "loader"), 0.01 + lost), 6)
        loader = {"workers": WORKERS, "pin_memory": True, "batches": steps, "wait_seconds": waited}
        pool = {
            "total_bytes": 80 * GIB,
            "allocated_bytes": 40 * GIB + 512 * self._random.randrange(10**7),
            "reserved_bytes": 70 * GIB,
            "peak_allocated_bytes": 60 * GIB,
            "inactive_split_bytes": 512 * self._random.randrange(10**6),
            **dict.fromkeys(("retries", "ooms", "mallocs", "frees"), 0),
        }
        return {
            "framework": "torch",
            "version": "2.8.0",
            "rank": 0,
            "steps": {
                "count": steps,
                "seconds": round(self._count((rank, "steps"), 1), 6),
                "buckets": [steps * (bucket == STEP_BUCKET) for bucket in range(BUCKETS)],
                "recent": [
                    [round(uniform(0.24, 0.26), 6), round(ago + uniform(0, 0.01), 6)]
                    for ago in agos
                ],
            },
            "loader_wait_seconds": waited,
            "loaders": [loader],
            "allocator": {"backend": "native", "environment": {}},
            "devices": [pool],
            "profile": self._profile(lost),
        }

    def _profile(self, lost: float) -> Json:
        places = {**PLACES, ("input", ("train", "train.py", 133)): sum(PLACES.values()) * lost}
        samples = self._random.choices(list(places), list(places.values()), k=SAMPLES_A_SECOND)
        rows = [
            {
                "activity": activity,
                "seconds": count / SAMPLES_A_SECOND,
                "lag": round(self._random.uniform(0, 1 / STEPS_A_SECOND), 3),
                **({"place": place} if place else {}),
            }
            for (activity, place), count in Counter(samples).most_common()
        ]
        return {"sampled": True, "seconds": {}, "recent": rows, "longest_gc_seconds": 0.12}
