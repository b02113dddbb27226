"""A GPU on which a job queues so many seconds of work: CUDA's, or the system tests' own."""

# The frameworks are not installed where mypy runs.
# mypy: disable-error-code="import-not-found"

from __future__ import annotations

import os
from time import monotonic
from typing import Any

import torch

# Long enough that a step's kernels fit CUDA's queue, which blocks the host once it is full.
KERNEL_SECONDS = 0.002
WIDEST = 16384


class Cuda:
    nccl = "nccl"

    def __init__(self, index: int) -> None:
        self.place = torch.device("cuda", index)
        torch.cuda.set_device(self.place)
        width, self._each = 512, 0.0
        while self._each < KERNEL_SECONDS and width < WIDEST:
            width *= 2
            self._matrix = torch.randn(width, width, dtype=torch.float16, device=self.place)
            self._product = torch.empty_like(self._matrix)
            # The first run loads the kernel, and a rank that shares the GPU disturbs others.
            self._each = min(self._time_kernel() for _ in range(20))

    def _time_kernel(self) -> float:
        torch.cuda.synchronize()
        began = monotonic()
        torch.mm(self._matrix, self._matrix, out=self._product)
        torch.cuda.synchronize()
        return monotonic() - began

    def launch(self, seconds: float) -> None:
        for _ in range(round(seconds / self._each)):
            torch.mm(self._matrix, self._matrix, out=self._product)

    def result(self, tensor: Any) -> Any:
        return tensor

    def before_gloo(self, parameter: Any) -> None:
        """gloo itself waits for the kernels that make a gradient."""

    def nccl_all_reduce(self, tensor: Any) -> None:
        torch.distributed.all_reduce(tensor)


class Simulated:
    place = "cpu"
    nccl = "gloo"

    def __init__(self, index: int) -> None:
        from simulated_gpu import Gpu

        self._gpu = Gpu(index)
        self.launch, self.result = self._gpu.launch, self._gpu.result

    def before_gloo(self, parameter: Any) -> None:
        """Wait within `backward` and with no Python frame, as gloo does for a CUDA tensor."""
        parameter.register_hook(self._gpu.blocking(type(None)))

    def nccl_all_reduce(self, tensor: Any) -> None:
        # As with NCCL, PyTorch counts the collective at once, and only the GPU waits.
        torch.distributed.all_reduce(tensor, async_op=True)
        self._gpu.collective("all_reduce", torch.distributed.get_world_size())


def open_device(index: int) -> Cuda | Simulated:
    return Simulated(index) if "SIMULATED_GPUS" in os.environ else Cuda(index)
