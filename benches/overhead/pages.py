"""Open pages: clients that ask what src/web/page/questions.js asks, and as often."""

import gzip
import json
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlencode

import meter
from cases import eight_jobs
from paced import Rate
from results import Row, at_most
from stage import Stage

from harness import Daemon

PAGES = 50
ROUND_SECONDS = 10
# The page's default window. An answer's cost grows until the history fills it.
WINDOW_SECONDS = 900
REFRESH_SECONDS, RUNS_SECONDS = 2, 30


def keep_open(daemon: Daemon, view: dict[str, str], start: float, seconds: float) -> None:
    connection = HTTPConnection(daemon.address, timeout=10)

    def ask(route: str, query: dict[str, str]) -> bytes:
        path = f"/api/v1/{route}?{urlencode(query)}".rstrip("?")
        connection.request("GET", path, headers={"Accept-Encoding": "gzip"})
        response = connection.getresponse()
        body = response.read()
        if response.status != 200:
            raise RuntimeError(f"{path} got {response.status}: {body[:200]!r}")
        return body

    for elapsed in range(0, round(seconds), REFRESH_SECONDS):
        time.sleep(max(0, start + elapsed - time.monotonic()))
        ask("report", {})
        why: dict[str, Any] = json.loads(gzip.decompress(ask("why", view)))
        ask("timeline", view | {"since": f"{max(round(why['end'] - why['start']), 1)}s"})
        if elapsed % RUNS_SECONDS == 0:
            ask("runs", {"since": "3650d", "limit": "10"})
    connection.close()


def cost(daemon: Daemon, views: Sequence[dict[str, str]], rounds: int) -> list[float]:
    """The pages' refreshes are spread evenly, which shares the least work between them."""
    cpu, start = Rate(lambda: meter.cpu_seconds(daemon.process.pid)), time.monotonic()
    with ThreadPoolExecutor(PAGES) as pool:
        pages = [
            pool.submit(
                keep_open,
                daemon,
                views[number % len(views)],
                start + REFRESH_SECONDS * number / PAGES,
                rounds * ROUND_SECONDS,
            )
            for number in range(PAGES)
        ]
        cpu.mark()
        for _ in range(rounds):
            time.sleep(ROUND_SECONDS)
            cpu.mark()
    for page in pages:
        page.result()
    return cpu.rounds


def run(stage: Stage, rounds: int) -> list[Row]:
    node = eight_jobs(stage, workers=8)()
    node.tell_driver("gpu.*.utilization = 50")
    daemon = node.start()
    time.sleep(WINDOW_SECONDS)
    jobs = [each.labels["workload"] for each in daemon.metrics().select("steadyd_workload_info")]
    views = [{}, *({"workload": job} for job in jobs)]
    return [
        at_most(f"{PAGES} open pages: CPU", cost(daemon, views[:1], rounds), "ms/s", 0.05),
        at_most(f"The same, on {len(views)} views", cost(daemon, views, rounds), "ms/s", 0.05),
    ]
