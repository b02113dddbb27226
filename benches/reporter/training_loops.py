"""The training steps that are timed. Each loads a batch, runs a model and steps an optimizer."""

# The frameworks are not installed where mypy runs.
# mypy: disable-error-code="import-not-found, misc"

import time
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

Step = Callable[[], None]

# Under the model's own frames, as a trainer and its launcher would be.
CALLERS = 60


class Nested(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.layer = nn.Linear(width, width)
        self.inner = Nested(width, depth - 1) if depth else nn.Identity()

    def forward(self, batch: Any) -> Any:
        return batch + self.inner(self.layer(batch).tanh())


def tiny_ops(seconds: float) -> Step:
    """Nearly all Python and dispatch, so the reporter's thread has to compete for the GIL."""
    layers = [layer for _ in range(6) for layer in (nn.Linear(8, 8), nn.Tanh())]
    return _step(nn.Sequential(*layers), torch.randn(4, 8), seconds)


def deep_stack(seconds: float) -> Step:
    """Every sample has from 60 to 100 frames to walk."""
    step = _step(Nested(128, depth=10), torch.randn(32, 128), seconds)

    def call(callers: int = CALLERS) -> None:
        return call(callers - 1) if callers else step()

    return call


def _step(model: Any, sample: Any, seconds: float) -> Step:
    """Repeats the passes so that a step takes about `seconds` on any machine."""
    # The weights stay as they are, so that every step does the same sums.
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    data = torch.utils.data.TensorDataset(sample.expand(10**8, *sample.shape))
    batches = iter(torch.utils.data.DataLoader(data, batch_size=None))
    passes = 1

    def step() -> None:
        [batch] = next(batches)
        optimizer.zero_grad()
        for _ in range(passes):
            model(batch).square().mean().backward()
        optimizer.step()

    for _ in range(3):
        passes = max(round(passes * seconds / min(_timed(step) for _ in range(20))), 1)
    return step


def _timed(step: Step) -> float:
    began = time.perf_counter()
    step()
    return time.perf_counter() - began
