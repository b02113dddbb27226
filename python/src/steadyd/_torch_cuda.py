"""PyTorch's CUDA allocator. Nothing here touches CUDA until the job has initialised it."""

from __future__ import annotations

import functools
from time import monotonic
from typing import Any

from . import _torch_config
from ._framework import MAX_DEVICES, MAX_VALUE
from ._guard import Fields, known, quiet

POOL = {
    "allocated_bytes": "allocated_bytes.all.current",
    "reserved_bytes": "reserved_bytes.all.current",
    "peak_allocated_bytes": "allocated_bytes.all.peak",
}
COUNTERS = {
    "retries": "num_alloc_retries",
    "ooms": "num_ooms",
    "mallocs": "num_device_alloc",
    "frees": "num_device_free",
}
INACTIVE_SPLIT = "inactive_split_bytes.all.current"
SIGNS_OF_USE = ("reserved_bytes.all.peak", "num_ooms")
PINNED = ("reserved_bytes.current", "allocated_bytes.current")
SNAPSHOT_INTERVAL = 60.0


class Rising:
    """A counter that goes on rising when the job calls `reset_accumulated_memory_stats()`."""

    def __init__(self) -> None:
        self._last = self._total = 0

    def update(self, value: int) -> int:
        self._total += value - self._last if value >= self._last else value
        self._last = value
        return self._total


class Cuda:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._ready = False
        self._backend: str | None = None
        self._config_at_start: str | None = None
        self._fraction: float | None = None
        self._identities: dict[int, Fields] = {}
        self._counters: dict[tuple[int, str], Rising] = {}
        self._ooms: dict[int, Fields] = {}
        self._next_snapshot = float("-inf")

    @quiet
    def hook(self) -> None:
        """Note the memory fraction as it is set: the getter is recent, and can call into CUDA."""
        cuda = self._torch.cuda
        original = cuda.set_per_process_memory_fraction

        @functools.wraps(original)
        def noting(fraction: Any, *args: Any, **kwargs: Any) -> Any:
            result = original(fraction, *args, **kwargs)
            self._fraction = fraction
            return result

        cuda.set_per_process_memory_fraction = noting
        cuda.memory.set_per_process_memory_fraction = noting

    def devices(self) -> list[Fields]:
        if not self._is_ready():
            return []
        readings = (self._device(index) for index in range(self._torch.cuda.device_count()))
        return [reading for reading in readings if reading][:MAX_DEVICES]

    def allocator(self) -> Fields:
        ready = self._is_ready()
        config = self._config()
        return {
            "backend": self._backend,
            "config": config and config[:MAX_VALUE],
            "memory_fraction": self._memory_fraction(config),
            "pinned_bytes": self._pinned_bytes() if ready else None,
        }

    def _is_ready(self) -> bool:
        if not self._torch.cuda.is_initialized():
            return False
        if not self._ready:
            self._ready = True
            # The allocator has read its variables by now, and will not look again.
            self._config_at_start = self._config_from_environment()
            self._backend = self._read_backend()
            # Before 2.1 an observer is called under the allocator's lock and then needs the GIL,
            # while this thread holds the GIL and then needs that lock.
            is_safe = _torch_config.is_at_least(str(self._torch.__version__), 2, 1)
            if self._backend == "native" and is_safe:
                self._observe_ooms()
        return True

    @quiet
    def _read_backend(self) -> str | None:
        # Before 2.0 there was only one.
        name = getattr(self._torch.cuda, "get_allocator_backend", lambda: "native")()
        return name if name in ("native", "cudaMallocAsync") else None

    def _config_from_environment(self) -> str | None:
        return _torch_config.from_environment(str(self._torch.__version__))

    @quiet
    def _config(self) -> str | None:
        if not self._ready:
            # Asking PyTorch now would make it parse variables that the job may yet change.
            return self._config_from_environment()
        ask = getattr(self._torch._C, "_accelerator_getAllocatorSettings", None)
        return (ask and ask()) or self._config_at_start

    @quiet
    def _memory_fraction(self, config: str | None) -> float | None:
        value = self._fraction
        if value is None:
            value = float(_torch_config.option(config, "per_process_memory_fraction") or "nan")
        return float(value) if 0 <= value <= 1 else None

    @quiet
    def _pinned_bytes(self) -> int | None:
        stats: Fields = getattr(self._torch.cuda, "host_memory_stats", dict)()
        return next((int(stats[key]) for key in PINNED if key in stats), None)

    @quiet
    def _device(self, index: int) -> Fields | None:
        stats = self._torch.cuda.memory_stats(index)
        if index not in self._identities:
            if not any(stats.get(key) for key in SIGNS_OF_USE):
                return None
            self._identities[index] = self._identity(index) or {}
        device = {"index": index, **self._identities[index]}
        device.update({field: stats.get(key) for field, key in POOL.items()})
        # Other backends fill in the remaining keys with zeros.
        if self._backend == "native":
            if _torch_config.option(self._config(), "expandable_segments") != "True":
                device["inactive_split_bytes"] = stats.get(INACTIVE_SPLIT)
            for field, key in COUNTERS.items():
                if key in stats:
                    counter = self._counters.setdefault((index, key), Rising())
                    device[field] = counter.update(stats[key])
            device.update(self._ooms.get(index, {}))
        return known(device)

    @quiet
    def _identity(self, index: int) -> Fields:
        properties = self._torch.cuda.get_device_properties(index)
        uuid = str(getattr(properties, "uuid", "")).removeprefix("GPU-")
        return {"uuid": f"GPU-{uuid}" if uuid else None, "total_bytes": properties.total_memory}

    @quiet
    def _observe_ooms(self) -> None:
        self._torch._C._cuda_attach_out_of_memory_observer(self._on_oom)

    @quiet
    def _on_oom(self, index: int, requested: int, *_: int) -> None:
        """Runs in the job's thread, after the allocator has let go of its lock."""
        self._ooms[index] = oom = {"oom_requested_bytes": requested}
        if monotonic() >= self._next_snapshot:
            self._next_snapshot = monotonic() + SNAPSHOT_INTERVAL
            largest = _largest_free(self._torch.cuda.memory_snapshot(), index)
            self._ooms[index] = {**oom, "oom_largest_free_bytes": largest}


def _largest_free(segments: list[Fields], index: int) -> int:
    """Blocks in a CUDA graph's private pool are no use to an ordinary request."""
    sizes = (
        int(block["size"])
        for segment in segments
        if segment["device"] == index and not any(segment.get("segment_pool_id", ()))
        for block in segment["blocks"]
        if block["state"] == "inactive"
    )
    return max(sizes, default=0)
