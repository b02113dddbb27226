"""Plays a case under a new daemon, on this machine's own kernel."""

import io
import json
import shutil
import time
from contextlib import AbstractContextManager, redirect_stdout
from dataclasses import asdict
from pathlib import Path

from flawed.case import CONFIG, Case
from flawed.launch import Job, launch
from flawed.plan import Plan

from frameworks import job_environment
from frameworks.gpus import SimulatedGpus
from harness import Node, public_directory

from ..verdict import Verdict
from .pythons import python_for
from .truth import truth_of
from .verdict import judge

# An answer ends at the latest sample, and there is one a second.
MEAN_AGE = 0.5


def play(case: Case, steadyd: Path, standin_dir: Path, keep: Path | None = None) -> Verdict:
    """`keep` gets the answer and its truth."""
    with (
        # A daemon prints its log as it ends.
        redirect_stdout(io.StringIO()),
        public_directory() as home,
        Node(Path(shutil.copy(steadyd, home)), standin_dir) as node,
        SimulatedGpus(node, case.gpus) as gpus,
    ):

        def start(plan: Plan) -> AbstractContextManager[Job]:
            env = job_environment(node.flags["--path.runtime"] / "reporter.sock", **gpus.env)
            return launch(plan, str(python_for(plan)), env | {"HOME": str(home)})

        node.write("etc/steadyd/steadyd.toml", CONFIG)
        daemon = node.start()
        with case.played(start) as jobs:
            since = f"{case.seconds}s"
            end = time.monotonic() - MEAN_AGE
            answer = json.loads(daemon.get(f"/api/v1/why?since={since}"))
            truth = truth_of(jobs, gpus.history(), end - case.seconds, end)
            if keep:
                keep.mkdir(parents=True, exist_ok=True)
                for ending, text in {
                    "json": json.dumps(answer, indent=1),
                    "txt": node.run("why", "--since", since).stdout,
                    "truth.json": json.dumps(asdict(truth), indent=1),
                    "log": daemon.log() + "".join(job.log() for job in jobs),
                }.items():
                    (keep / f"{case.name}.{ending}").write_text(text)
    return judge(case, truth, answer)
