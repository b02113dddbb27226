"""The Python that a plan needs."""

import functools
from pathlib import Path

from flawed.plan import Plan

from frameworks import torch_python
from frameworks.environments import _call, _once
from frameworks.training import PYTHONS

# Installed without their dependencies, which would bring PyTorch's CUDA build.
LOADERS = ("torchdata==0.11.0", "webdataset==1.0.2", "braceexpand==0.1.7", "pyyaml==6.0.3")


def python_for(plan: Plan) -> Path:
    return PYTHONS[plan.framework]()


def packages_for(plan: Plan) -> list[Path]:
    """Folders to add to its path."""
    return [] if plan.loader == "DataLoader" else [_loaders()]


@functools.cache
def _loaders() -> Path:
    def build(folder: Path) -> None:
        _call(torch_python(), "-m", "pip", "install", "--no-deps", "--target", folder, *LOADERS)

    return _once("loaders", (torch_python().resolve(), LOADERS), build)
