"""A node for steadyd to watch: a snapshot or the real kernel, and GPUs from the stand-in."""

import os
import re
import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from .build import ROOT
from .metrics import Metrics
from .server import PATIENCE, Server
from .users import hand_over, public_directory, unprivileged

SNAPSHOTS = {path.stem: path for path in sorted(ROOT.glob("tests/fixtures/snapshots/*.txt"))}
SCENARIOS = {
    path.stem: path for path in sorted(ROOT.glob("tests/nvml-standin/scenarios/*.scenario"))
}


class Daemon(Server):
    def metrics(self) -> Metrics:
        return Metrics(self.get("/metrics"))

    def metrics_when(self, what: str, holds: Callable[[Metrics], object]) -> Metrics:
        """The first scrape for which `holds` is true."""
        return self.wait_until(what, lambda: scrape if holds(scrape := self.metrics()) else None)


class Node:
    """Has the real /proc and /sys until `load_snapshot`, and no GPU until `load_scenario`."""

    def __init__(self, steadyd: Path, standin_dir: Path) -> None:
        self._steadyd, self._standin_dir = steadyd, standin_dir
        self._stack = ExitStack()
        self.root = self._stack.enter_context(public_directory())
        hand_over(self.root)
        self.env = {"PATH": os.environ["PATH"]}
        self.flags = {
            "--path.rootfs": self.root,
            "--path.runtime": self.root / "run/steadyd",
            "--path.state": self.root / "var/lib/steadyd",
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def write(self, path: str, text: str) -> Path:
        """Replace a file under the root in one step, so that no reader sees half of it."""
        for parent in reversed(Path(path).parents):
            (self.root / parent).mkdir(exist_ok=True)
            hand_over(self.root / parent)
        draft = self.root / "draft"
        draft.write_text(text)
        hand_over(draft)
        return draft.rename(self.root / path)

    def load_snapshot(self, name: str) -> None:
        parts = re.split(r"^-- (.+) --\n", SNAPSHOTS[name].read_text(), flags=re.MULTILINE)
        for path, text in zip(parts[1::2], parts[2::2], strict=True):
            self.write(path, text)
        self.flags |= {"--path.procfs": self.root / "proc", "--path.sysfs": self.root / "sys"}

    def load_scenario(self, name: str, *lines: str, build: str = ".") -> None:
        """Give the node the GPUs of a shipped scenario, with `lines` after it."""
        shipped = SCENARIOS[name].parent
        for path in shipped.rglob("*.scenario"):
            self.write(f"scenarios/{path.relative_to(shipped)}", path.read_text())
        live = self.write("scenarios/live", f"include = {name}.scenario\n")
        self.env["NVML_STANDIN_SCENARIO"] = str(live)
        self.env["LD_LIBRARY_PATH"] = str(self._standin_dir / build)
        self.tell_driver(*lines)

    def tell_driver(self, *lines: str) -> None:
        """Append to the scenario."""
        with open(self.env["NVML_STANDIN_SCENARIO"], "a") as file:
            file.write("".join(f"{line}\n" for line in lines))

    def command(self, *arguments: str) -> list[str]:
        flags = (f"{flag}={path}" for flag, path in self.flags.items())
        return [*unprivileged(), str(self._steadyd), *arguments, *flags]

    def run(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Run one of steadyd's commands to its end."""
        command = self.command(*arguments)
        return subprocess.run(
            command, env=self.env, input=stdin, capture_output=True, text=True, timeout=PATIENCE
        )

    def start(self, *flags: str) -> Daemon:
        """Start the daemon on a free loopback port, and wait until it is ready."""
        command = self.command("run", "--web.listen-address=127.0.0.1:0", *flags)
        daemon = self._stack.enter_context(Daemon(command, env=self.env))
        listening = re.compile(r"listening on http://([\d.:]+)")
        daemon.address = daemon.wait_until("its address", lambda: listening.search(daemon.log()))[1]
        daemon.wait_until("readiness", lambda: daemon.get("/-/ready"))
        return daemon
