"""One run of the flawed job."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Plan:
    """By default a healthy job, which syncs at the end of each step. Times are in seconds."""

    framework: Literal["torch", "old-torch", "paddle"] = "torch"
    # Until it ends by itself.
    seconds: float = 300
    # Of GPU work in a step, and the layers that the host launches for it.
    gpu: float = 0.1
    layers: int = 1
    # Each further rank has the next GPU, unless they all share this one.
    first_gpu: int = 0
    shares_gpu: bool = False
    # The steps after which it evaluates, with the GPU as busy as ever.
    evaluations: Sequence[int] = ()

    # More than one runs under torchrun. A lone rank may be given RANK=0 and WORLD_SIZE=1.
    ranks: int = 1
    numbered: bool = False
    # All but "nccl" use gloo, in which the host waits and the GPU idles.
    exchange: Literal["", "all_reduce", "broadcast", "ddp", "nccl", "pipeline"] = ""
    # In each step a rank drawn by chance has twice the work.
    uneven: bool = False
    # From `after` seconds on, the ranks `who` have the values in `later`.
    who: Sequence[int] = (0,)
    after: float = 0
    later: Mapping[str, object] = field(default_factory=dict)

    loader: Literal["DataLoader", "nodes", "webdataset"] = "DataLoader"
    workers: int = 0
    # What one batch costs in time, and in memory that is never freed.
    batch: float = 0
    leak_mb: int = 0
    # The batch that never comes.
    deadlock_at: int | None = None
    # A tiny DataLoader runs once at the start.
    validates: bool = False

    # Before the sync, so while the GPU works: the next batch is fetched, and host code runs.
    loads_early: bool = False
    hidden: float = 0

    # After the sync. Previews compute, metrics sleep, and pauses come at random.
    previews: float = 0
    metrics: float = 0
    pauses: float = 0
    stuck: bool = False
    # Cyclic objects that each step makes, and the steps between calls of `gc.collect`.
    objects: int = 0
    collect_every: int = 0
    # A save that takes `save_seconds` goes to a slow file object, and any other to the disk.
    save_every: int = 0
    save_seconds: float = 0
    state_mb: int = 1
    # What changes under `torch.compile` at every fifth step.
    recompiles: Literal["", "shape", "number"] = ""
