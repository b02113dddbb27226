"""PaddlePaddle's optimizers, loaders and allocator."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _iterators
from ._framework import MAX_DEVICES, loader_settings
from ._guard import Fields, known, quiet

if TYPE_CHECKING:
    from ._reporter import Reporter

ITERATORS = ("_DataLoaderIterSingleProcess", "_DataLoaderIterMultiProcess")


class Paddle:
    name = "paddle"

    def __init__(self, paddle: Any) -> None:
        self._paddle = paddle
        self.version = str(paddle.__version__)
        self.is_tracing: Callable[[], bool] = lambda: False
        self._totals: dict[int, int | None] = {}

    def hook(self, reporter: Reporter) -> None:
        self._hook_optimizers(self._paddle.optimizer.Optimizer, reporter)
        self._hook_loaders(reporter)

    @quiet
    def _hook_optimizers(self, base: type, reporter: Reporter) -> None:
        """Paddle has no global hook, and Adam's `step` does not call its parent's."""
        classes: list[Any] = [base]
        for cls in classes:
            classes += [child for child in cls.__subclasses__() if child not in classes]
            for name in ("step", "minimize"):
                if name in vars(cls):
                    setattr(cls, name, self._marking(vars(cls)[name], reporter))

    def _marking(self, method: Callable[..., Any], reporter: Reporter) -> Callable[..., Any]:
        @functools.wraps(method)
        def marking(optimizer: object, *args: Any, **kwargs: Any) -> Any:
            reporter.steps.optimizer_began()
            result = method(optimizer, *args, **kwargs)
            reporter.optimizer_ended(optimizer, self)
            return result

        return marking

    @quiet
    def _hook_loaders(self, reporter: Reporter) -> None:
        module = sys.modules["paddle.io.dataloader.dataloader_iter"]
        _iterators.hook([getattr(module, name) for name in ITERATORS], self, reporter)

    def in_loader_worker(self) -> bool:
        return self._paddle.io.get_worker_info() is not None

    def loader_settings(self, loader: Any) -> Fields:
        persistent = loader._persistent_workers
        return loader_settings(
            loader.num_workers, loader.pin_memory, loader.prefetch_factor, persistent
        )

    def tensor_bytes(self, value: Any) -> int | None:
        if isinstance(value, self._paddle.Tensor):
            # `numel()` would run a kernel.
            return int(value.size * value.element_size())
        return None

    def rank(self) -> tuple[int, int] | None:
        """Paddle takes its own from the launcher's variables."""
        return None

    def recompiles(self) -> None:
        """Paddle keeps no reasons."""

    def collectives(self) -> None:
        """Nor does it count them."""

    def waits_in_backward(self) -> bool | None:
        """Unknown on the CPU, where gloo blocks. NCCL only queues."""
        return False if self._paddle.is_compiled_with_cuda() else None

    def devices(self) -> list[Fields]:
        if not self._paddle.is_compiled_with_cuda():
            return []
        # Plain counters. `paddle.device.cuda.memory_reserved()` would start the driver first.
        core = self._paddle.base.core
        current, peak = core.device_memory_stat_current_value, core.device_memory_stat_peak_value
        for index in range(MAX_DEVICES):
            if index not in self._totals and peak("Reserved", index):
                self._totals[index] = self._total_bytes(index)
        return [
            known(
                {
                    "index": index,
                    "total_bytes": total,
                    "allocated_bytes": current("Allocated", index),
                    "reserved_bytes": current("Reserved", index),
                    "peak_allocated_bytes": peak("Allocated", index),
                }
            )
            for index, total in sorted(self._totals.items())
        ]

    @quiet
    def _total_bytes(self, index: int) -> int:
        return int(self._paddle.device.cuda.get_device_properties(index).total_memory)

    def allocator(self) -> Fields:
        flag = "FLAGS_allocator_strategy"
        return {"backend": str(self._paddle.get_flags(flag)[flag])[:64]}
