"""Shows the page and `steadyd why` without a GPU: the real daemon, on a simulated node.

cargo build --release
tests/system/run --install-only
~/.cache/steadyd-tests/venv/bin/python tests/system/demo.py

docs/page.png comes from `--seconds 300 --screenshot docs/page.png`.
"""

import argparse
import os
import random
import re
import shlex
import shutil
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from selenium.webdriver import Chrome, ChromeOptions, ChromeService

from harness import Node, binary, build_standin, public_directory, wait_until

GIB = 1 << 30
FIRST_PID = 4100
TICK_SECONDS = 0.1
# The jobs' troubles repeat with this period.
CYCLE_SECONDS = 150


@dataclass(frozen=True)
class Spell:
    """From `start` to `end` of each cycle, about `share` of the time is lost to `cause`."""

    cause: str
    start: float
    end: float
    share: float


@dataclass
class Job:
    cgroup: str
    gpus: range
    spells: Sequence[Spell] = ()
    # Microseconds lost so far, by cause.
    lost: Counter[str] = field(default_factory=Counter)


def demo_jobs() -> list[Job]:
    pretraining = [
        Spell("compaction", 12, 52, 0.55),
        Spell("disk_io", 72, 82, 0.7),
        Spell("compaction", 104, 134, 0.45),
    ]
    return [
        Job("system.slice/slurmstepd.scope/job_4412", range(6), pretraining),
        Job("system.slice/slurmstepd.scope/job_4420", range(6, 8), [Spell("cpu", 56, 98, 0.35)]),
    ]


def gpu_lines(gpu: int, percent: int) -> list[str]:
    memory = (62 + gpu % 3) * GIB
    readings = {
        "utilization": percent,
        "power_mw": 110_000 + percent * (5200 + gpu * 40),
        "temperature": 58 + gpu * 5 % 9,
        "memory_used": memory,
        "processes": f"{FIRST_PID + gpu}:{memory}",
    }
    return [f"gpu.{gpu}.{key} = {value}" for key, value in readings.items()]


class Simulation:
    """Plays the kernel's and the driver's part for some jobs, in real time."""

    def __init__(self, node: Node, jobs: Sequence[Job]) -> None:
        self._node, self._jobs = node, jobs
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run)
        node.load_snapshot("6.12-idle")
        node.load_scenario("busy-8gpu")
        self._vmstat = (node.root / "proc/vmstat").read_text()
        self._describe_node()
        for job in jobs:
            self._describe(job)
        self._advance(0, 0)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def _describe_node(self) -> None:
        write = self._node.write
        meminfo = (self._node.root / "proc/meminfo").read_text()
        # The snapshot is of a small guest.
        write("proc/meminfo", re.sub(r"\d+(?= kB)", lambda kb: str(int(kb[0]) * 1400), meminfo))
        write("sys/kernel/mm/transparent_hugepage/enabled", "[always] madvise never\n")
        write("sys/kernel/mm/transparent_hugepage/defrag", "always defer [madvise] never\n")
        write("etc/passwd", "ada:x:1000:1000::/home/ada:/bin/sh\n")

    def _describe(self, job: Job) -> None:
        pids = [FIRST_PID + gpu for gpu in job.gpus]
        for pid in pids:
            stat = f"{pid} (python) S 1 7 7 0 -1 4194304 5 0 0 0 30 12 0 0 20 0 3 0 999 1 2\n"
            self._node.write(f"proc/{pid}/stat", stat)
            self._node.write(f"proc/{pid}/status", "Uid:\t1000\t1000\t1000\t1000\n")
            self._node.write(f"proc/{pid}/cgroup", f"0::/{job.cgroup}\n")
        for name, text in {
            "cgroup.procs": "\n".join(map(str, pids)),
            "cpu.max": f"{len(pids) * 800_000} 100000",
            "memory.max": len(pids) * 110 * GIB,
            "memory.stat": f"anon {len(pids) * 41 * GIB}\nfile {len(pids) * 23 * GIB}\nshmem 0",
        }.items():
            self._node.write(f"sys/fs/cgroup/{job.cgroup}/{name}", f"{text}\n")

    def _run(self) -> None:
        started = last = time.monotonic()
        while not self._stop.wait(TICK_SECONDS):
            now = time.monotonic()
            self._advance(now - started, now - last)
            last = now

    def _advance(self, elapsed: float, seconds: float) -> None:
        lines = [f"gpus = {sum(len(job.gpus) for job in self._jobs)}"]
        # The noise holds for longer than the daemon's interval, so that it can be sampled.
        noise = random.Random(elapsed // 2)
        for job in self._jobs:
            busy = 0.99
            for spell in job.spells:
                if spell.start <= elapsed % CYCLE_SECONDS < spell.end:
                    share = spell.share * noise.uniform(0.7, 1.3)
                    job.lost[spell.cause] += round(share * seconds * 1e6)
                    busy -= share
            for gpu in job.gpus:
                lines += gpu_lines(gpu, max(0, round(busy * 100) - noise.randrange(2)))
            group, throttled = f"sys/fs/cgroup/{job.cgroup}", job.lost["cpu"]
            self._write_pressure(f"{group}/{{}}.pressure", job.lost)
            cpu_stat = f"nr_throttled {throttled // 40_000}\nthrottled_usec {throttled}\n"
            self._node.write(f"{group}/cpu.stat", cpu_stat)
        lost = sum((job.lost for job in self._jobs), Counter[str]())
        self._write_pressure("proc/pressure/{}", lost)
        stalls = f"compact_stall {lost['compaction'] // 30_000}"
        self._node.write("proc/vmstat", re.sub(r"compact_stall \d+", stalls, self._vmstat))
        # Replaced, because the stand-in slows down as a scenario grows.
        self._node.write("scenarios/live", "".join(f"{line}\n" for line in lines))

    def _write_pressure(self, path: str, lost: Counter[str]) -> None:
        for resource, cause in {"cpu": "cpu", "io": "disk_io", "memory": "compaction"}.items():
            text = f"some avg10=0 total={lost[cause]}\nfull avg10=0 total=0\n"
            self._node.write(path.format(resource), text)


def find(program: str) -> str:
    if path := shutil.which(program):
        return path
    raise FileNotFoundError(f"{program} is not on PATH; tests/system/run installs it")


@contextmanager
def chromium() -> Iterator[Chrome]:
    """A headless browser that makes no request of its own, and logs the page's."""
    options = ChromeOptions()
    options.binary_location = find("chromium")
    flags = (
        "headless disable-gpu disable-quic no-first-run disable-background-networking "
        "disable-component-update disable-sync disable-dev-shm-usage no-proxy-server "
        "hide-scrollbars disable-lcd-text"
    )
    # Chromium refuses to start its sandbox as root.
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    # Given the driver's path, Selenium downloads nothing.
    with Chrome(options, ChromeService(find("chromedriver"))) as browser:
        yield browser


def emulate(browser: Chrome, width: int = 1200, height: int = 900, theme: str = "light") -> None:
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    features = [{"name": "prefers-color-scheme", "value": theme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


def screenshot(browser: Chrome, url: str, path: Path) -> None:
    """Saves the page down to the end of its timeline."""
    emulate(browser)
    browser.get(url)
    wait_until("the timeline", lambda: browser.find_elements("css selector", "#chart path"))
    box = browser.find_element("id", "timeline").rect
    emulate(browser, height=round(box["y"] + box["height"]) + 14)
    path.write_bytes(browser.get_screenshot_as_png())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seconds", type=float, help="print `steadyd why` after this, and stop")
    parser.add_argument("--screenshot", type=Path, help="save the page there before stopping")
    arguments = parser.parse_args()
    if arguments.screenshot and arguments.seconds is None:
        parser.error("--screenshot needs --seconds")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        # First, because on a small machine its start-up would leave a gap in the timeline.
        browser = stack.enter_context(chromium()) if arguments.screenshot else None
        programs = stack.enter_context(public_directory())
        build_standin(programs)
        steadyd = Path(shutil.copyfile(binary(), programs / "steadyd"))
        steadyd.chmod(0o755)
        node = stack.enter_context(Node(steadyd, programs))
        stack.enter_context(Simulation(node, demo_jobs()))
        daemon = node.start()
        url = f"http://{daemon.address}/"
        print(f"The page: {url}\nThe answer: {shlex.join(node.command('why'))}")
        print("The first stall comes within 15 s. Press Ctrl-C to stop.\n", flush=True)
        with suppress(KeyboardInterrupt):
            threading.Event().wait(arguments.seconds)
            print(node.run("why", "--since=5m").stdout, flush=True)
            if browser:
                screenshot(browser, f"{url}?since=5m", arguments.screenshot)


if __name__ == "__main__":
    main()
