"""Trains one linear layer with PyTorch. The argument is a `Training`, as JSON."""

# The frameworks are not installed where mypy runs.
# mypy: disable-error-code="import-not-found, misc"

import os

import torch
from loop import BATCH_SIZE, FEATURES, Samples, read_options, train


def any_rank(stop: bool) -> bool:
    votes = torch.tensor(int(stop))
    torch.distributed.all_reduce(votes)
    return bool(votes)


def step(batch: object) -> None:
    optimizer.zero_grad()
    model(batch).mean().backward()
    optimizer.step()


if __name__ == "__main__":
    options = read_options()
    model = torch.nn.Linear(FEATURES, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    loader = torch.utils.data.DataLoader(
        Samples(options),
        batch_size=BATCH_SIZE,
        num_workers=options.workers,
        persistent_workers=options.persistent_workers,
        multiprocessing_context=options.start_method if options.workers else None,
    )
    if "RANK" in os.environ:
        rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        torch.distributed.init_process_group(
            "gloo", options.store, rank=rank, world_size=world_size
        )
        train(options, loader, step, any_rank)
        torch.distributed.destroy_process_group()
    else:
        train(options, loader, step)
