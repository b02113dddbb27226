"""A small real training job for check.py to record.

It is healthy, then starved by its loader, then spins, each for the seconds that it is given.
"""

# PyTorch is not installed where mypy runs.
# mypy: disable-error-code="import-not-found,misc"

import sys
import time

import steadyd
import torch

WIDTH = 4096
BATCH = 8192
# A spin of about half a second on a GPU of 2 GHz.
SPIN_CYCLES = 10**9


class Batches(torch.utils.data.IterableDataset):
    """Each batch costs its worker `seconds` of CPU."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def __iter__(self) -> "Batches":
        return self

    def __next__(self) -> object:
        done = time.process_time() + self.seconds
        while time.process_time() < done:
            pass
        return torch.randint(WIDTH, (BATCH,))


class Trainer:
    def __init__(self) -> None:
        layers = [torch.nn.Embedding(WIDTH, WIDTH)]
        for _ in range(12):
            layers += [torch.nn.Linear(WIDTH, WIDTH), torch.nn.LayerNorm(WIDTH), torch.nn.GELU()]
        self.model = torch.nn.Sequential(*layers).to("cuda", torch.bfloat16)
        self.optimizer = torch.optim.AdamW(self.model.parameters())

    def train(self, seconds: float, seconds_a_batch: float) -> None:
        loader = torch.utils.data.DataLoader(
            Batches(seconds_a_batch), batch_size=None, num_workers=2, pin_memory=True
        )
        end = time.monotonic() + seconds
        for batch in loader:
            tokens = batch.to("cuda", non_blocking=True)
            torch.nn.functional.cross_entropy(self.model(tokens), tokens).backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            if time.monotonic() > end:
                return

    def spin(self, seconds: float) -> None:
        """A kernel that only watches the clock, as a collective does while it waits for a peer."""
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            torch.cuda._sleep(SPIN_CYCLES)
            torch.cuda.synchronize()


if __name__ == "__main__":
    steadyd.watch()
    seconds, trainer = float(sys.argv[1]), Trainer()
    trainer.train(seconds, seconds_a_batch=0.001)
    trainer.train(seconds, seconds_a_batch=0.3)
    trainer.spin(seconds)
