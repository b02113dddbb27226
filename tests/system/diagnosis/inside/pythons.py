"""The Python that a plan needs."""

import functools
from pathlib import Path

from flawed.plan import Plan

from frameworks import torch_python, wheel
from frameworks.environments import _call, _once
from frameworks.training import PYTHONS

# Installed without their dependencies, which would bring PyTorch's CUDA build.
LOADERS = ("torchdata==0.11.0", "webdataset==1.0.2", "braceexpand==0.1.7", "pyyaml==6.0.3")


def python_for(plan: Plan) -> Path:
    return PYTHONS[plan.framework]() if plan.loader == "DataLoader" else _loaders_python()


@functools.cache
def _loaders_python() -> Path:
    base = torch_python().resolve()

    def build(folder: Path) -> None:
        _call(base, "-m", "venv", "--system-site-packages", "--without-pip", folder)
        _call(folder / "bin/python", "-m", "pip", "install", "--no-deps", wheel(), *LOADERS)

    return _once("loaders", (base, wheel(), LOADERS), build) / "bin/python"
