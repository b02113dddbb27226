"""Times a framework's DataLoader iterators.

The iterators are wrapped, not `DataLoader.__iter__`: subclasses override that, and only a new
iterator starts workers.
"""

from __future__ import annotations

import functools
from collections import UserDict
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING, Any

from ._guard import quiet
from ._loaders import Loader, Wait
from ._workers import Workers

if TYPE_CHECKING:
    from ._framework import Framework
    from ._reporter import Reporter

MAX_BATCH_ITEMS = 4096


class _Binding:
    """What an iterator carries."""

    def __init__(self, loader: Loader) -> None:
        self.loader = loader
        self.starting = bool(loader.settings["workers"])


def hook(classes: list[Any], framework: Framework, reporter: Reporter) -> None:
    for cls in classes:
        for name in ("__init__", "_reset", "__next__"):
            if name in vars(cls):
                setattr(cls, name, _timed(name, vars(cls)[name], framework, reporter))


def _timed(
    name: str, method: Callable[..., Any], framework: Framework, reporter: Reporter
) -> Callable[..., Any]:
    creates, yields = name == "__init__", name == "__next__"
    is_tracing = framework.is_tracing

    @functools.wraps(method)
    def timed(self: Any, *args: Any, **kwargs: Any) -> Any:
        if is_tracing():
            return method(self, *args, **kwargs)
        if creates:
            _bind(self, (*args, *kwargs.values()), framework, reporter)
        loaders = reporter.loaders
        binding: _Binding | None = self.__dict__.get("_steadyd")
        wait = (
            Wait(monotonic(), binding.loader, binding.starting)
            if binding
            else Wait(monotonic(), None, False)  # Made before `watch()`.
        )
        try:
            loaders.begin(wait)
            reporter.start()
            result = method(self, *args, **kwargs)
        finally:
            loaders.end(wait)
        loaders.batches += yields
        if yields and binding:
            if binding.starting:
                _find_workers(self, binding.loader)
            _count(binding, result, framework)
        return result

    return timed


@quiet
def _bind(iterator: Any, args: tuple[Any, ...], framework: Framework, reporter: Reporter) -> None:
    if "_steadyd" in iterator.__dict__:
        return  # A subclass's `__init__` came first.
    settings = framework.loader_settings(args[0])
    loader = reporter.loaders.of(args[0])
    loader.settings = settings
    iterator._steadyd = binding = _Binding(loader)
    loader.worker_starts += binding.starting
    reporter.loads_with = framework


@quiet
def _find_workers(iterator: Any, loader: Loader) -> None:
    loader.workers = Workers([int(each.pid) for each in getattr(iterator, "_workers", ())])


def _count(binding: _Binding, batch: object, framework: Framework) -> None:
    binding.starting = False
    loader = binding.loader
    loader.batches += 1
    if loader.wants_batch_size:
        loader.wants_batch_size = False
        loader.batch_bytes = batch_bytes(batch, framework.tensor_bytes)


@quiet
def batch_bytes(batch: object, tensor_bytes: Callable[[object], int | None]) -> int | None:
    """Looks only into plain containers: walking any other could run the job's code."""
    total = 0
    items = [batch]
    for item in items:
        if isinstance(item, UserDict):
            item = item.data
        if isinstance(item, (dict, list, tuple)):
            if len(items) + len(item) > MAX_BATCH_ITEMS:
                return None
            items.extend(dict.values(item) if isinstance(item, dict) else item)
        else:
            total += tensor_bytes(item) or 0
    return total or None
