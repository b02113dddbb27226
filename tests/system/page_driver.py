"""What the tests of the page share: a way to read it, and a simulated node behind it."""

import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from selenium.webdriver import ActionChains, Chrome

from demo import CYCLE_SECONDS, Job, Simulation, Spell, emulate
from harness import Node, wait_until
from harness.node import Daemon

JOBS = "system.slice/slurmstepd.scope"


def log_of(browser: Chrome, kind: str) -> Any:
    """The entries since the last call."""
    return browser.get_log(kind)  # type: ignore[no-untyped-call]


class Page:
    """Reads through scripts, so that no reference to an element can go stale."""

    def __init__(self, browser: Chrome) -> None:
        self.browser = browser

    def run(self, script: str, *arguments: object) -> Any:
        return self.browser.execute_script(script, *arguments)

    def open(self, daemon: Daemon, query: str = "?since=1m") -> None:
        """Keeps a page that is already there, because loading takes most of a test's time."""
        self.origin = f"http://{daemon.address}/"
        if self.browser.current_url != self.origin + query:
            self.browser.get(self.origin + query)

    def view(self) -> dict[str, str]:
        """The fields of the address."""
        return dict(parse_qsl(urlsplit(self.browser.current_url).query))

    def each(self, selector: str, expression: str) -> Any:
        script = f"return [...document.querySelectorAll(arguments[0])].map((e) => {expression})"
        return self.run(script, selector)

    def text(self, selector: str) -> str:
        return "\n".join(self.each(selector, "e.checkVisibility() ? e.innerText : ''"))

    def shows(self, selector: str, words: str) -> None:
        wait_until(f"{words!r} in {selector}", lambda: words in self.text(selector))

    def is_in_state(self, state: str) -> None:
        """Waits until the view of the address has loaded, as "live" or "past"."""
        wait_until(state, lambda: self.run("return document.body.dataset.state") == state)

    def press(self, selector: str, *keys: str) -> None:
        """On the last element that fits."""
        wait_until(selector, lambda: any(self.each(selector, "e.checkVisibility()")))
        self.each(selector, "e.focus({preventScroll: true})")
        ActionChains(self.browser).send_keys(*keys).perform()

    def requests(self) -> list[str]:
        """The addresses asked for since the last call, blocked ones included."""
        log = log_of(self.browser, "performance")
        events = (json.loads(entry["message"])["message"] for entry in log)
        sent = (event for event in events if event["method"] == "Network.requestWillBeSent")
        return [event["params"]["request"]["url"] for event in sent]

    def is_green_anywhere(self) -> bool:
        colours = self.each(
            "body *",
            "e.checkVisibility() ? [null, '::before'].map((part) => getComputedStyle(e, part))"
            ".flatMap((style) => [style.color, style.fill, style.backgroundColor]).join() : ''",
        )
        found = re.findall(r"rgb\((\d+), (\d+), (\d+)\)", "".join(colours))
        return any(int(green) > 1.5 * max(int(red), int(blue)) for red, green, blue in found)

    def shares(self) -> dict[str, int]:
        """The answer's rows, in per cent."""
        cells = "[e.children[0].textContent, parseInt(e.children[1].textContent)]"
        return dict(self.each(".shares li", cells))

    def next_update(self) -> None:
        before = self.text("#status")
        wait_until("an update", lambda: self.text("#status") != before)


@contextmanager
def visit(browser: Chrome) -> Iterator[Page]:
    emulate(browser)
    yield Page(browser)
    errors = [entry for entry in log_of(browser, "browser") if entry["source"] != "network"]
    assert errors == [], "a script failed, or the CSP had to block something"


def ask(daemon: Daemon, path: str) -> Any:
    return json.loads(daemon.get(f"/api/v1/{path}"))


@contextmanager
def simulated(node: Node, jobs: Sequence[Job]) -> Iterator[tuple[Simulation, Daemon]]:
    """The simulation, and a daemon that has seen all its jobs on their GPUs."""
    with Simulation(node, jobs) as simulation:
        daemon = node.start()

        def has_seen_all() -> bool:
            workloads = ask(daemon, "why")["workloads"]
            return sum(1 for each in workloads if each["gpu_seconds"] > 2) == len(jobs)

        daemon.wait_until("every job", has_seen_all)
        yield simulation, daemon


def always(cause: str, share: float = 0.5, rank: int | None = None) -> list[Spell]:
    return [Spell(cause, 0, CYCLE_SECONDS, share, rank)]


def log_xid(node: Node, xid: int, gpu: int) -> None:
    line = f"NVRM: Xid (PCI:0000:{0x10 + gpu:x}:00): {xid}, pid={4100 + gpu}, name=python, Fault"
    now = int(time.monotonic() * 1e6)
    with open(node.root / "dev/kmsg", "a") as log:
        # The kernel's sequence numbers only rise.
        log.write(f"4,{now},{now},-;{line}\n")
