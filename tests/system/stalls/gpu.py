"""A guest with steadyd and one stand-in GPU."""

from pathlib import Path
from typing import Any

from lab import Guest, Recipe, Trainer
from lab.stage import CGROUP_ROOT

LIBRARY = "/opt/nvml/libnvidia-ml.so.1"
SCENARIO = "/run/gpu.scenario"


def gpu_guest(steadyd: Path, standin_dir: Path, **options: Any) -> Guest:
    """Takes the options of `Guest`. The GPU starts with no process."""
    binaries = {
        "/bin/steadyd": steadyd,
        LIBRARY: standin_dir / "libnvidia-ml.so.1",
        # Busybox's own lack the options that start the daemon with chosen capabilities.
        "/opt/setpriv": Path("/usr/bin/setpriv"),
        "/opt/unshare": Path("/usr/bin/unshare"),
        **options.pop("binaries", {}),
    }
    files = {SCENARIO: _scenario(), **options.pop("files", {})}
    return Guest(binaries=binaries, files=files, **options)


def hold_gpu(guest: Guest, *pids: int) -> None:
    """Make these the GPU's only processes. A `trainer` does so by itself."""
    draft = f"{SCENARIO}.draft"
    guest.run(f"cat >{draft} && mv {draft} {SCENARIO}", stdin=_scenario(*pids).encode())


def trainer(*, hidden: bool = False) -> Trainer:
    """For `Recipe`: the victim holds the GPU and drives its utilization."""
    return Trainer(SCENARIO, _scenario("{pid}"), hidden)


def workload_of(recipe: Recipe) -> str:
    """The `workload` label of a victim in a plain cgroup."""
    return recipe.cgroup.removeprefix(CGROUP_ROOT)


def _scenario(*pids: int | str) -> str:
    processes = ",".join(f"{pid}:{1 << 30}" for pid in pids)
    # A busy GPU that used no memory would be spinning.
    held = f"gpu.0.processes = {processes}\ngpu.0.memory_utilization = 30\n"
    return "gpus = 1\n" + (held if pids else "")
