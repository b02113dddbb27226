"""The health of the one daemon in a guest. Under icount, its limits on time can be strict."""

import json
from collections.abc import Collection
from dataclasses import dataclass

from lab import Guest
from stalls import Watcher

from .health import EVERY_TICK

# The daemon, its keeper and its workers.
OWN = "$(grep -ls '^Name:.steadyd' /proc/[0-9]*/status)"


@dataclass(frozen=True)
class Size:
    """Summed over all of steadyd's processes."""

    heap_kib: int
    threads: int
    processes: int


def size(guest: Guest) -> Size:
    lines = guest.run(f"grep -hsE '^(RssAnon|Threads):' {OWN} /dev/null || true").stdout
    pairs = [line.split()[:2] for line in lines.splitlines()]
    heaps, threads = ([int(n) for key, n in pairs if key == of] for of in ("RssAnon:", "Threads:"))
    assert heaps, "steadyd is not running"
    return Size(sum(heaps), sum(threads), len(heaps))


def alive(guest: Guest) -> set[str]:
    """The names of steadyd's threads. A process can live on after its main thread has ended."""
    tasks = guest.run(f"for status in {OWN}; do cat ${{status%/*}}/task/*/stat; done; true").stdout
    fields = (line.split() for line in tasks.splitlines())
    return {name.strip("()") for _, name, state, *_ in fields if state != "Z"}


def assert_fresh(watcher: Watcher, but: Collection[str] = ()) -> None:
    """No other source is unwell, and none is older than its period allows."""
    sources = json.loads(watcher.get("/api/v1/report"))["sources"]
    others = {each["name"]: each for each in sources if each["name"] not in but}
    assert [each for each in others.values() if each["state"] in ("failed", "stale")] == []
    for name in set(EVERY_TICK) - set(but):
        assert others[name]["state"] == "ok" and others[name]["age_seconds"] < 2, others[name]


def seconds_to_stop(watcher: Watcher, leaving: Collection[str] = ()) -> float:
    """How long SIGTERM takes. It must exit with 0, and leave only the workers of these names."""
    guest, pid = watcher.guest, watcher.process.pid
    script = f"""
        echo $EPOCHREALTIME; kill {pid}
        for _ in $(seq 100); do [ -d /proc/{pid} ] || break; sleep 0.05; done
        echo $EPOCHREALTIME; sleep 1
    """
    start, end = map(float, guest.run(script).stdout.split())
    print(f"SIGTERM took {end - start:.2f} s")
    code = watcher.process.poll()
    assert code is not None, "it has not ended"
    assert code == 0
    left = alive(guest)
    assert left <= set(leaving), left
    return end - start
