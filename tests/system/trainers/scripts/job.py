"""What the three training scripts share. None of them mentions the reporter.

Their arguments are a number of epochs and, if they are to have one, a flaw.
"""

# The frameworks are not installed where mypy runs.
# mypy: disable-error-code="import-not-found, misc"

import functools
import hashlib
import json
import sys
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from simulated_gpu import Gpu

EPOCHS = int(sys.argv[1])
FLAW = sys.argv[2] if len(sys.argv) > 2 else None

# Over half a minute of work between saves, which is still far less than a real job has.
STEPS_PER_EPOCH = 55
BATCHES_PER_STEP = 2
EVALUATION_BATCHES = 15
BATCH_SIZE = 4
# The GPU's time for one batch.
FORWARD_SECONDS, BACKWARD_SECONDS = 0.1, 0.2
FREQUENT_SAVE_STEPS = 2
# A tiny model saves in no time. With this much more, a save takes some tenths of a second.
BALLAST_BYTES = 192 << 20


@functools.cache
def gpu() -> Any:
    return Gpu()


def _launch(module: object, inputs: object, output: Any) -> None:
    gpu().launch(FORWARD_SECONDS)
    if output.requires_grad:
        output.register_hook(lambda _: gpu().launch(BACKWARD_SECONDS))


def move_to_gpu(layer: Any) -> None:
    """Give a model's first layer the GPU time and the size of a whole real model."""
    gpu()
    # Not `Gpu.attach`: Ultralytics pickles whole models, and a closure cannot be pickled.
    layer.register_forward_hook(_launch)
    layer.register_buffer("ballast", torch.ones(BALLAST_BYTES, dtype=torch.uint8))


def plot_losses(losses: list[float]) -> None:
    figure = Figure()
    for axes in figure.subplots(2, 2).flat:
        axes.plot(losses)
    figure.savefig("losses.png")


def write_result(model: Any, steps: int) -> None:
    """`steps` is the framework's own count of optimizer steps."""
    digest = hashlib.sha256()
    for name, tensor in model.state_dict().items():
        if not name.endswith("ballast"):
            assert tensor.isfinite().all(), f"{name} has diverged, so equal weights prove nothing"
            digest.update(tensor.numpy().tobytes())
    Path("result.json").write_text(json.dumps({"weights": digest.hexdigest(), "steps": steps}))
