"""A job's side of the simulated GPUs of ../gpus.py, whose `env` makes this importable.

    gpu = Gpu(local_rank)
    gpu.attach(model, optimizer, seconds=0.1)    # a step now queues 0.1 s of kernels
    loss = model(batch).mean()
    loss.backward()
    gpu.collective("all_reduce", ranks=2)        # as under NCCL: the GPU waits, and the host not
    optimizer.step()
    gpu.result(loss).item()                      # blocks in C, at this line

Under a trainer that owns the loop, call `gpu.synchronize()` from a callback at each step's end:
the queue has no limit, so a job that never syncs would run ahead for ever.
"""

from __future__ import annotations

import os
import socket
from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat, starmap
from operator import itemgetter
from time import monotonic
from types import SimpleNamespace
from typing import Any

# Of a step's GPU time.
FORWARD, BACKWARD, OPTIMIZER = 0.3, 0.6, 0.1


class Gpu:
    """One stream. The process holds the GPU from now until it and its forks have ended."""

    def __init__(self, index: int = 0) -> None:
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._socket.connect(os.environ["SIMULATED_GPUS"])
        self._socket.send(f"{os.getpid()} {index}".encode())
        # Each `next` asks and waits, with no Python frame for a stack sampler to see.
        self._syncs: Iterator[bytes] = map(
            self._socket.recv, map(self._socket.send, repeat(b"sync"))
        )
        # Of a step of what is attached. It may be changed at any time.
        self.seconds = 0.0

    def launch(self, seconds: float) -> None:
        self._socket.send(f"kernel {monotonic()} {seconds}".encode())

    def collective(self, name: str, ranks: int) -> None:
        """The GPU spins until that many streams have reached a collective of this name."""
        self._socket.send(f"collective {monotonic()} {name} {ranks}".encode())

    def synchronize(self) -> None:
        next(self._syncs)

    def blocking(self, function: Callable[[], Any]) -> Callable[[], Any]:
        """A C-level callable that waits for the GPU, and then gives what `function` does."""
        return partial(next, map(itemgetter(1), zip(self._syncs, starmap(function, repeat(())))))  # noqa: B905

    def result(self, tensor: Any) -> Any:
        """Has the `item()` of a tensor that lives on the GPU."""
        return SimpleNamespace(item=self.blocking(tensor.item))

    def attach(self, module: Any, optimizer: Any = None, *, seconds: float) -> None:
        """Launch from within a PyTorch or Paddle module's forward and backward passes, and a
        PyTorch optimizer's step. The module must return a tensor: take an inner one if need be."""
        self.seconds = seconds
        backward = BACKWARD if optimizer else BACKWARD + OPTIMIZER

        def forward(module: object, inputs: object, output: Any) -> None:
            self.launch(FORWARD * self.seconds)
            is_paddle = hasattr(output, "stop_gradient")
            if not output.stop_gradient if is_paddle else output.requires_grad:
                output.register_hook(lambda _: self.launch(backward * self.seconds))

        (getattr(module, "register_forward_post_hook", None) or module.register_forward_hook)(
            forward
        )
        if optimizer:
            optimizer.register_step_pre_hook(lambda *_: self.launch(OPTIMIZER * self.seconds))
