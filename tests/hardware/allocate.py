"""The job that check.py watches. It strains PyTorch's pool on its one GPU, prints PyTorch's own
figures as a line of JSON, and holds its memory until its input ends."""

# PyTorch is not installed where mypy runs.
# mypy: disable-error-code="import-not-found"

import json
import sys
from contextlib import suppress

import steadyd
import torch

MIB = 1 << 20


def allocate(size: int) -> object:
    return torch.empty(size, dtype=torch.uint8, device="cuda")


if __name__ == "__main__":
    steadyd.watch()
    allocate(256 * MIB)
    # The pool frees the block above, retries and fails, so that no counter stays at zero.
    with suppress(RuntimeError):
        allocate(2 * torch.cuda.get_device_properties(0).total_memory)
    # These are split from one segment, and the middle one leaves a hole.
    held = [allocate(size * MIB) for size in (3, 4, 5)][::2]
    print(json.dumps(torch.cuda.memory_stats(0)), flush=True)
    sys.stdin.read()
