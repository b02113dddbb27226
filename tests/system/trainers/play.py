"""Runs one script on a node of its own, and notes what the daemon says meanwhile."""

import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from frameworks import job_environment
from frameworks.environments import trainers_python
from frameworks.gpus import SimulatedGpus
from harness import Daemon, Node

SCRIPTS = Path(__file__).resolve().parent / "scripts"
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "YOLO_OFFLINE": "1",
    "YOLO_AUTOINSTALL": "0",
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
}
EPOCHS = 2
# A flawed job is ended after this many.
FLAWED_STEPS = 50
POLL_SECONDS = 0.5
PATIENCE = 600


class JobError(Exception):
    """The script failed, or did not end."""


@dataclass(frozen=True)
class Job:
    trainer: str
    flaw: str | None = None
    has_reporter: bool = True

    @property
    def name(self) -> str:
        return f"{self.trainer}-{self.flaw or ('healthy' if self.has_reporter else 'bare')}"


@dataclass
class Outcome:
    # The latest of each kind that was ever raised about the job or its GPU.
    findings: dict[str, dict[str, str]] = field(default_factory=dict)
    counted_steps: int = 0
    # `why` at the end, as JSON and as text.
    answer: dict[str, Any] = field(default_factory=dict)
    text: str = ""
    # The script's own account, if it ran to its end.
    result: dict[str, Any] = field(default_factory=dict)


def play(job: Job, steadyd: Path, standin_dir: Path) -> Outcome:
    outcome = Outcome()
    with Node(steadyd, standin_dir) as node, SimulatedGpus(node) as gpus:
        daemon = node.start()
        env = job_environment(node.flags["--path.runtime"] / "reporter.sock", **gpus.env)
        if not job.has_reporter:
            del env["STEADYD_WATCH"]
        arguments = [str(EPOCHS), *filter(None, [job.flaw])]
        with script(f"train_{job.trainer}.py", arguments, env) as (process, folder):
            deadline = time.monotonic() + PATIENCE
            while process.poll() is None:
                if job.flaw and outcome.counted_steps >= FLAWED_STEPS:
                    break
                if time.monotonic() > deadline:
                    raise JobError(f"{job.name} did not end in {PATIENCE} s")
                _look(daemon, outcome)
            if not job.flaw:
                outcome.result = result_of(process, folder)
                # The daemon reads the last report at its next tick.
                for _ in range(round(3 / POLL_SECONDS)):
                    _look(daemon, outcome)
            elif process.poll() is not None:
                result_of(process, folder)
            outcome.answer = json.loads(node.run("why", "--json").stdout)
            outcome.text = node.run("why").stdout
    return outcome


def _look(daemon: Daemon, outcome: Outcome) -> None:
    time.sleep(POLL_SECONDS)
    report = json.loads(daemon.get("/api/v1/report"))
    subjects = {"GPU 0", *(workload["workload"] for workload in report["workloads"])}
    outcome.findings |= {f["id"]: f for f in report["findings"] if f["subject"] in subjects}
    if counts := daemon.metrics().select("steadyd_step_duration_seconds_count"):
        outcome.counted_steps = round(sum(each.value for each in counts))


@contextmanager
def script(
    name: str, arguments: list[str], env: dict[str, str]
) -> Iterator[tuple[subprocess.Popen[bytes], Path]]:
    """Starts a script in a folder of its own, and ends it and its workers when the block does."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        open(f"{folder}/log", "wb") as log,
        subprocess.Popen(
            [trainers_python(), SCRIPTS / name, *arguments],
            env={**env, **OFFLINE, "HOME": folder, "TMPDIR": folder, "YOLO_CONFIG_DIR": folder},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        ) as process,
    ):
        try:
            yield process, Path(folder)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def result_of(process: subprocess.Popen[bytes], folder: Path) -> dict[str, Any]:
    if process.wait(PATIENCE) != 0:
        log = (folder / "log").read_text(errors="replace")
        raise JobError(f"{process.args!r} exited with {process.returncode}:\n{log[-4000:]}")
    result: dict[str, Any] = json.loads((folder / "result.json").read_text())
    return result
