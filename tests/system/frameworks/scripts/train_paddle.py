"""Trains one linear layer with Paddle. The argument is a `Training`, as JSON."""

# The frameworks are not installed where mypy runs.
# mypy: disable-error-code="import-not-found, misc"

import paddle
from loop import BATCH_SIZE, FEATURES, Samples, read_options, train


class Dataset(Samples, paddle.io.Dataset):
    pass


def step(batch: object) -> None:
    optimizer.clear_grad()
    model(batch).mean().backward()
    optimizer.step()


if __name__ == "__main__":
    options = read_options()
    model = paddle.nn.Linear(FEATURES, 1)
    optimizer = paddle.optimizer.Adam(parameters=model.parameters())
    loader = paddle.io.DataLoader(
        Dataset(options),
        batch_size=BATCH_SIZE,
        num_workers=options.workers,
        persistent_workers=options.persistent_workers,
    )
    train(options, loader, step)
