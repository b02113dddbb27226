"""Describes a small training job, and starts it."""

import dataclasses
import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from .environments import old_torch_python, paddle_python, torch_python

SCRIPTS = Path(__file__).resolve().parent / "scripts"
PYTHONS = {"torch": torch_python, "old-torch": old_torch_python, "paddle": paddle_python}


def job_environment(socket_path: Path, **extra: str) -> dict[str, str]:
    """Built from nothing, so that the caller's rank or allocator variables stay out."""
    return {
        "PATH": os.defpath,
        "HOME": str(socket_path.parent),  # Paddle writes there when it is imported.
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo",
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "STEADYD_SOCKET": str(socket_path),
        "STEADYD_WATCH": "1",
        **extra,
    }


@dataclasses.dataclass(frozen=True)
class Training:
    """Work is simulated by sleeping, so the timings hold on a busy machine.

    Each rank prints a JSON line with `event` and `pid` at `started` (the first step), `pause`
    and `finished` (with `steps`, the optimizer calls, and `epochs`).
    """

    framework: Literal["torch", "old-torch", "paddle"] = "torch"
    seconds: float = 3.0  # From the first step.
    step_seconds: float = 0.02
    batch_seconds: float = 0.0  # A worker's time for one batch: 0.2 is a slow dataset.
    batches_per_epoch: int = 100_000
    workers: int = 2
    persistent_workers: bool = False
    start_method: Literal["fork", "spawn", "forkserver"] = "fork"  # Paddle always forks.
    pause_at: float | None = None  # Seconds after the first step.
    pause_seconds: float = 1.0
    ranks: int = 1  # More than one runs under torchrun.

    def command(self, scratch: Path) -> list[str]:
        script = "train_paddle.py" if self.framework == "paddle" else "train_torch.py"
        launcher = []
        if self.ranks > 1:
            launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={self.ranks}"]
            # The ranks meet in files: a TCP store listens on every interface, whatever its address.
            launcher += ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file"]
            launcher += [f"--rdzv-endpoint={scratch}/agent", "--local-addr=127.0.0.1"]
        options = json.dumps({**dataclasses.asdict(self), "store": f"file://{scratch}/ranks"})
        return [str(PYTHONS[self.framework]()), *launcher, str(SCRIPTS / script), options]

    @contextmanager
    def start(
        self, socket_path: Path, env: Mapping[str, str] | None = None
    ) -> Iterator[subprocess.Popen[str]]:
        """Run the job, with its events on `stdout`, and end it when the block does."""
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
            subprocess.Popen(
                self.command(Path(scratch)),
                env=job_environment(
                    socket_path, **{"HOME": scratch, "TMPDIR": scratch, **(env or {})}
                ),
                stdout=subprocess.PIPE,
                text=True,
                start_new_session=True,
            ) as job,
        ):
            try:
                yield job
            finally:
                if job.poll() is None:
                    # torchrun's ranks have sessions of their own: it must pass the signal on.
                    os.killpg(job.pid, signal.SIGTERM)
                    with suppress(subprocess.TimeoutExpired):
                        job.wait(10)
                if job.poll() is None:
                    os.killpg(job.pid, signal.SIGKILL)

    def run(self, socket_path: Path, env: Mapping[str, str] | None = None) -> list[dict[str, Any]]:
        """Run the job to its end, and return each rank's `finished` event."""
        with self.start(socket_path, env) as job:
            output, _ = job.communicate(timeout=self.seconds + 180)
        if job.returncode != 0:
            raise subprocess.CalledProcessError(job.returncode, job.args, output)
        events = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
        return [event for event in events if event["event"] == "finished"]
