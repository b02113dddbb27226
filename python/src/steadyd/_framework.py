"""What the reporter needs from a framework."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from ._guard import Fields

if TYPE_CHECKING:
    from ._reporter import Reporter

MAX_DEVICES = 16
MAX_VALUE = 512

# The environment holds secrets: nothing outside these two lists leaves the process.
ALLOCATOR_VARIABLES = (
    "PYTORCH_CUDA_ALLOC_CONF",
    "PYTORCH_HIP_ALLOC_CONF",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_NO_CUDA_MEMORY_CACHING",
    "FLAGS_allocator_strategy",
    "FLAGS_fraction_of_gpu_memory_to_use",
    "FLAGS_gpu_memory_limit_mb",
    "FLAGS_eager_deletion_threshold",
    "FLAGS_eager_delete_tensor_gb",
)
RANK_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


class Framework(Protocol):
    name: str
    version: str
    is_tracing: Callable[[], bool]

    def hook(self, reporter: Reporter) -> None: ...
    def in_loader_worker(self) -> bool: ...
    def loader_settings(self, loader: object) -> Fields: ...
    def tensor_bytes(self, value: object) -> int | None: ...
    def rank(self) -> tuple[int, int] | None: ...
    def devices(self) -> list[Fields] | None: ...
    def allocator(self) -> Fields: ...
    def recompiles(self) -> Fields | None: ...
    def collectives(self) -> dict[str, int] | None: ...
    def waits_in_backward(self) -> bool | None: ...


def allocator_environment() -> Fields:
    values = {name: os.environ.get(name) for name in ALLOCATOR_VARIABLES}
    return {name: value[:MAX_VALUE] for name, value in values.items() if value is not None}


def launcher_rank() -> tuple[int, int] | None:
    for names in RANK_VARIABLES:
        try:
            rank, world_size = (int(os.environ[name]) for name in names)
        except (KeyError, ValueError):
            continue
        if 0 <= rank < world_size < 1 << 31:
            return rank, world_size
    return None


def loader_settings(workers: int, pin: object, prefetch: int | None, persistent: object) -> Fields:
    return {
        "workers": int(workers),
        "pin_memory": bool(pin),
        "prefetch_factor": int(prefetch) if workers and prefetch else None,
        "persistent_workers": bool(persistent),
    }
