"""Simulated GPUs for real frameworks: a launch returns at once, and only a sync blocks.

In the test:

    with Node(steadyd, standin_dir) as node, SimulatedGpus(node, count=2) as gpus:
        node.start()
        socket = node.flags["--path.runtime"] / "reporter.sock"
        began = time.monotonic()
        subprocess.run([torch_python(), "job.py"], env=job_environment(socket, **gpus.env))
        idle = gpus.history()[0].idle(began, time.monotonic())

The job's side is scripts/simulated_gpu.py, and the GPUs' own is gpu_process.py.
"""

import json
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from harness import Node, public_directory
from lab.programs import sampling_standin

HERE = Path(__file__).resolve().parent

# From and to, by `time.monotonic()`, which all processes share.
Span = tuple[float, float]


@dataclass(frozen=True)
class History:
    """What one GPU has done. It spins while a collective waits for a peer."""

    worked: list[Span]
    spun: list[Span]

    def idle(self, start: float, end: float) -> list[Span]:
        gaps = []
        for began, ended in [*sorted(self.worked + self.spun), (end, end)]:
            if start < min(began, end):
                gaps.append((start, min(began, end)))
            start = max(start, ended)
        return gaps


def seconds_within(spans: list[Span], start: float, end: float) -> float:
    return sum(max(min(ended, end) - max(began, start), 0) for began, ended in spans)


class SimulatedGpus:
    """Gives the node its GPUs, so enter it before the node's daemon starts."""

    def __init__(self, node: Node, count: int = 1) -> None:
        self._node, self._count = node, count
        self._stack = ExitStack()
        # What a job needs in its environment.
        self.env: dict[str, str] = {}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            folder, node = stack.enter_context(public_directory()), self._node
            node.load_scenario("no-driver")
            sampling_standin(Path(node.env["LD_LIBRARY_PATH"], "libnvidia-ml.so.1"), folder)
            node.env["LD_LIBRARY_PATH"] = str(folder)
            self.env = {"SIMULATED_GPUS": f"{folder}/socket", "PYTHONPATH": f"{HERE}/scripts"}
            command = [sys.executable, "-I", f"{HERE}/gpu_process.py", f"{folder}/socket"]
            command += [node.env["NVML_STANDIN_SCENARIO"], str(self._count)]
            pipe = subprocess.PIPE
            # It ends with its input, which leaving the block closes.
            self._process = stack.enter_context(
                subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
            )
            self.history()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def history(self) -> list[History]:
        """Of each GPU, up to now."""
        assert self._process.stdin and self._process.stdout
        print(file=self._process.stdin, flush=True)
        return [
            History(*([(began, ended) for began, ended in spans] for spans in gpu))
            for gpu in json.loads(self._process.stdout.readline())
        ]
