"""Loads a simulated fleet into Prometheus, and times each panel of Fleet and Waste."""

import argparse
import os
import random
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
import simulated_waste

from grafana import model
from grafana.view import View, ask
from harness import Prometheus, Server, free_address, wait_until

HOUR, SCRAPE, TARGET_SECONDS = 3600, 15, 2.0
WEEK = 7 * 24 * HOUR
# Panels read the past only through the rules, whose series get a sample every SCRAPE seconds. What
# lies under those is this sparse, which makes loading several times quicker.
SPARSE = 120
SLOW_NODES = "instance_run:steadyd_workload_peer_wait_ratio:of_others"


def recording_rules(directory: Path) -> list[model.Json]:
    """Without those of the Waste dashboard, whose week would take too long to evaluate."""
    # The harness prints a server's log when it stops.
    with redirect_stdout(None), Prometheus(directory, [], [model.RECORDING_RULES]) as reader:
        groups = reader.wait_until("its rules", lambda: ask(reader.address, "rules", {})["groups"])
    return [rule for group in groups if group["name"] != "steadyd-waste" for rule in group["rules"]]


def load_week(prometheus: Server, runs: int, end: int) -> None:
    @cache
    def samples(start: int, mean: float) -> bytes:
        chance, times = random.Random(mean), range(start, start + HOUR, simulated_waste.INTERVAL)
        return remote_write.encode((at, mean * chance.uniform(0.9, 1.1)) for at in times)

    for number, start in enumerate(range(end - WEEK, end, HOUR)):
        hour = simulated_waste.hour(number, runs)
        remote_write.write(prometheus.address, ((own, samples(start, mean)) for own, mean in hour))

    def is_on_disk() -> bool:
        time.sleep(1)
        oldest = ask(prometheus.address, "status/tsdb", {})["headStats"]["minTime"] / 1000
        return bool(oldest > end - 4 * HOUR)

    wait_until("the week to be written to blocks", is_on_disk, timeout=600)


def load(address: str, fleet: list[simulated_fleet.Series], times: range, origin: int) -> None:
    @cache
    def samples(curve: simulated_fleet.Curve) -> bytes:
        return remote_write.encode((at, curve.at(at - origin)) for at in times)

    remote_write.write(address, ((labels, samples(curve)) for labels, curve in fleet))


def record(address: str, rule: model.Json, end: int) -> None:
    """Prometheus evaluates no rule in the past, so the rule is asked and its answer written."""

    @cache
    def repeated(last: int, value: str) -> bytes:
        times = range(last - SPARSE + SCRAPE, last + 1, SCRAPE)
        return remote_write.encode((at, float(value)) for at in times)

    labels = rule.get("labels", {}) | {"__name__": rule["name"]}
    form = {"query": rule["query"], "start": end - HOUR + SPARSE, "end": end, "step": SPARSE}
    recorded = (
        (each["metric"] | labels, b"".join(repeated(*at) for at in each["values"]))
        for each in ask(address, "query_range", form)["result"]
    )
    remote_write.write(address, recorded)


def time_rules(address: str, rules: list[model.Json], nodes: int, end: int) -> None:
    started = time.perf_counter()
    for rule in rules:
        ask(address, "query", {"query": f"count({rule['query']})", "time": end})
    print(f"Asking all {len(rules)} rules once: {time.perf_counter() - started:.2f} s")
    named = ask(address, "query", {"query": SLOW_NODES, "time": end})["result"]
    numbers = sorted(int(each["metric"]["instance"][4:].partition(":")[0]) for each in named)
    if numbers != [*filter(simulated_fleet.is_slow, range(nodes))]:
        sys.exit(f"the rules name the wrong nodes as slow: {numbers}")


def cpu_seconds(server: Server) -> float:
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def time_panels(prometheus: Server, name: str, seconds: int, end: int, rounds: int) -> float:
    """Prints a table and returns the slowest answer. A panel's queries are asked in turn."""
    board = model.load(name)
    view = View(board, prometheus.address, end, seconds, SCRAPE)
    slowest = 0.0
    print(f"{name.title():40} median  slowest  Prometheus's CPU, mean")
    for panel in model.panels(board):
        taken, cpu = [], cpu_seconds(prometheus)
        for _ in range(rounds):
            started = time.perf_counter()
            if not all(view.query(target, panel) for target in panel["targets"]):
                sys.exit(f"{panel['title']} has no data: the simulation lacks its series")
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
            load_week(prometheus, arguments.nodes // simulated_fleet.NODES_IN_A_RUN, times[0])
            for part in (times[:3], times[3:]):
                load(address, fleet, part, times[0])
            for rule in rules:
                print(f"Recording {rule['name']}", flush=True)
                record(address, rule, end)
            time_rules(address, rules, arguments.nodes, end)
            slowest = max(
                time_panels(prometheus, board, seconds, end, arguments.rounds)
                for board, seconds in (("fleet", HOUR), ("waste", WEEK))
            )
            print(f"Load average: {os.getloadavg()[0]:.1f}")
            print(f"Slowest: {slowest:.2f} s; the target is {TARGET_SECONDS:g} s", flush=True)
            if arguments.keep:
                signal.pause()
    return int(slowest >= TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
