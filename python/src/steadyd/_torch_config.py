"""Which allocator settings a version of PyTorch reads."""

from __future__ import annotations

import os
import re


def is_at_least(version: str, major: int, minor: int) -> bool:
    return [int(part) for part in re.findall(r"\d+", version)[:2]] >= [major, minor]


def from_environment(version: str) -> str | None:
    names = ["PYTORCH_CUDA_ALLOC_CONF"]
    if is_at_least(version, 2, 10):
        names += ["PYTORCH_HIP_ALLOC_CONF", "PYTORCH_ALLOC_CONF"]
    # The first that is set wins, even if it is empty.
    return next((os.environ[name] for name in names if name in os.environ), None)


def option(config: str | None, key: str) -> str | None:
    """Spaces are dropped, and the last duplicate wins."""
    values = re.findall(rf"(?:^|,){key}:([^,]*)", (config or "").replace(" ", ""))
    return str(values[-1]) if values else None
