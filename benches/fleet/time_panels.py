"""Loads an hour of a simulated fleet into Prometheus, and times each fleet panel."""

import argparse
import os
import signal
import statistics
import sys
import tempfile
import time
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path

import remote_write
import simulated_fleet

from grafana import model
from grafana.view import View, ask
from harness import Prometheus, Server, free_address

HOUR, SCRAPE, TARGET_SECONDS = 3600, 15, 2.0
# Panels read the past only through the rules, whose series get a sample every SCRAPE seconds. What
# lies under those is this sparse, which makes loading several times quicker.
SPARSE = 120


def recording_rules(directory: Path) -> dict[str, str]:
    # The harness prints a server's log when it stops.
    with redirect_stdout(None), Prometheus(directory, [], [model.RECORDING_RULES]) as reader:
        [group] = reader.wait_until("its rules", lambda: ask(reader.address, "rules", {})["groups"])
    return {rule["name"]: rule["query"] for rule in group["rules"]}


def load(address: str, fleet: list[simulated_fleet.Series], times: range, origin: int) -> None:
    @cache
    def samples(curve: simulated_fleet.Curve) -> bytes:
        return remote_write.encode((at, curve.at(at - origin)) for at in times)

    remote_write.write(address, ((labels, samples(curve)) for labels, curve in fleet))


def record(address: str, name: str, query: str, end: int) -> None:
    """Prometheus evaluates no rule in the past, so the rule is asked and its answer written."""

    @cache
    def repeated(last: int, value: str) -> bytes:
        times = range(last - SPARSE + SCRAPE, last + 1, SCRAPE)
        return remote_write.encode((at, float(value)) for at in times)

    form = {"query": query, "start": end - HOUR + SPARSE, "end": end, "step": SPARSE}
    recorded = (
        (each["metric"] | {"__name__": name}, b"".join(repeated(*at) for at in each["values"]))
        for each in ask(address, "query_range", form)["result"]
    )
    remote_write.write(address, recorded)


def cpu_seconds(server: Server) -> float:
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def time_panels(prometheus: Server, end: int, rounds: int) -> float:
    """Prints a table and returns the slowest answer. A panel's queries are asked in turn."""
    board = model.load("fleet")
    view = View(board, prometheus.address, end, HOUR, SCRAPE)
    slowest = 0.0
    print(f"{'Panel':40} median  slowest  Prometheus's CPU, mean")
    for panel in model.panels(board):
        taken, cpu = [], cpu_seconds(prometheus)
        for _ in range(rounds):
            started = time.perf_counter()
            if not all(view.query(target, panel) for target in panel["targets"]):
                sys.exit(f"{panel['title']} has no data: simulated_fleet.py lacks its series")
            taken.append(time.perf_counter() - started)
        figures = statistics.median(taken), max(taken), (cpu_seconds(prometheus) - cpu) / rounds
        print(f"{panel['title']:40}", *(f"{each:.2f} s " for each in figures), flush=True)
        slowest = max(slowest, *taken)
    return slowest


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000, help="at least 16")
    parser.add_argument("--rounds", type=int, default=3, help="times to ask each panel")
    parser.add_argument("--keep", action="store_true", help="go on serving until interrupted")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    fleet = [each for number in range(arguments.nodes) for each in simulated_fleet.node(number)]
    end = int(time.time()) // SCRAPE * SCRAPE
    # A little more than the hour, to fill the window of its first rates.
    times = range(end - HOUR - 2 * SPARSE, end + 1, SPARSE)
    with tempfile.TemporaryDirectory(prefix="steadyd-fleet-") as name:
        rules, address = recording_rules(Path(name)), free_address()
        command = ["prometheus", "--config.file=/dev/null", f"--storage.tsdb.path={name}/fleet"]
        command += [f"--web.listen-address={address}", "--web.enable-remote-write-receiver"]
        with Server(command, address) as prometheus:
            prometheus.wait_until("readiness", lambda: prometheus.get("/-/ready"))
            version = ask(address, "status/buildinfo", {})["version"]
            print(f"Prometheus {version} at {address}: {len(fleet)} series until {end}")
            # Prometheus takes no sample an hour older than its newest, so the oldest go first.
            for part in (times[:3], times[3:]):
                load(address, fleet, part, times[0])
            for rule, query in rules.items():
                print(f"Recording {rule}", flush=True)
                record(address, rule, query, end)
            slowest = time_panels(prometheus, end, arguments.rounds)
            print(f"Load average: {os.getloadavg()[0]:.1f}")
            print(f"Slowest: {slowest:.2f} s; the target is {TARGET_SECONDS:g} s", flush=True)
            if arguments.keep:
                signal.pause()
    return int(slowest >= TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
