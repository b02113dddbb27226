"""What the training scripts share. None of them mentions the reporter."""

# The frameworks are not installed where mypy runs.
# mypy: disable-error-code="import-not-found, misc"

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable, Iterable
from types import SimpleNamespace

import numpy

BATCH_SIZE = 4
FEATURES = 256


def read_options() -> SimpleNamespace:
    return SimpleNamespace(**json.loads(sys.argv[1]))


def announce(event: str, **fields: int) -> None:
    # One write, so that the ranks' lines cannot mix.
    os.write(1, f"{json.dumps({'event': event, 'pid': os.getpid(), **fields})}\n".encode())


class Samples:
    def __init__(self, options: SimpleNamespace) -> None:
        self.options = options

    def __len__(self) -> int:
        return int(self.options.batches_per_epoch) * BATCH_SIZE

    def __getitem__(self, index: int) -> object:
        time.sleep(self.options.batch_seconds / BATCH_SIZE)
        return numpy.ones(FEATURES, dtype="float32")


def train(
    options: SimpleNamespace,
    loader: Iterable[object],
    step: Callable[[object], None],
    agree: Callable[[bool], bool] = bool,
) -> None:
    """`agree` makes all ranks stop on the same step."""
    steps = epochs = 0
    started = None
    pause_at = options.pause_at
    while True:
        epochs += 1
        for batch in loader:
            time.sleep(options.step_seconds)
            step(batch)
            steps += 1
            if started is None:
                started = time.monotonic()
                announce("started")
            elapsed = time.monotonic() - started
            if agree(elapsed >= options.seconds):
                announce("finished", steps=steps, epochs=epochs)
                return
            if pause_at is not None and elapsed >= pause_at:
                pause_at = None
                announce("pause")
                time.sleep(options.pause_seconds)
