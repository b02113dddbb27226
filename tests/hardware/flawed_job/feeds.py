"""The loaders that a PyTorch job may take its batches from."""

# The frameworks are not installed where mypy runs.
# mypy: disable-error-code="import-not-found, misc"

from __future__ import annotations

import io
import itertools
import tarfile
import threading
import time
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import torch

FEATURES = 16
MOST_LEAKED = 1 << 30


class Batches(torch.utils.data.Dataset):
    def __init__(self, plan: SimpleNamespace, count: int = 10**6) -> None:
        self._plan, self._count = plan, count
        self._leaked: list[bytes] = []

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Any:
        plan = self._plan
        if index == plan.deadlock_at:
            threading.Event().wait()
        if plan.leak_mb and sum(map(len, self._leaked)) < MOST_LEAKED:
            self._leaked.append(b"x" * (plan.leak_mb << 20))
        if plan.batch:
            time.sleep(plan.batch)
        return torch.ones(8, FEATURES)


def data_loader(plan: SimpleNamespace) -> Any:
    return torch.utils.data.DataLoader(Batches(plan), batch_size=None, num_workers=plan.workers)


def nodes(plan: SimpleNamespace) -> Any:
    from torchdata.nodes import IterableWrapper, Loader, ParallelMapper

    indices = IterableWrapper(itertools.count())
    return Loader(ParallelMapper(indices, Batches(plan).__getitem__, num_workers=plan.workers))


def web_dataset(plan: SimpleNamespace) -> Any:
    import webdataset

    shard, batches = f"{plan.folder}/shard.tar", Batches(plan)
    with tarfile.open(shard, "w") as archive:
        for index in range(2000):
            archive.addfile(tarfile.TarInfo(f"{index}.txt"), io.BytesIO())
    samples = webdataset.WebDataset(shard, shardshuffle=False)
    return samples.map(lambda sample: batches[int(sample["__key__"])])


def open_loader(plan: SimpleNamespace) -> Iterable[Any]:
    if plan.validates:
        quick = SimpleNamespace(**{**vars(plan), "batch": 0})
        list(torch.utils.data.DataLoader(Batches(quick, 2), batch_size=None))
    kinds = {"DataLoader": data_loader, "nodes": nodes, "webdataset": web_dataset}
    loader: Iterable[Any] = kinds[plan.loader](plan)
    return loader
