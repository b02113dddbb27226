"""The two documented examples of `steadyd.stats()`. It reads back what each logger wrote."""

# The frameworks are not installed where mypy runs.
# mypy: disable-error-code="import-not-found, import-untyped"

import json
import time
from pathlib import Path

import steadyd
import torch
import wandb
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter

model = torch.nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
run = wandb.init()
writer = SummaryWriter("board")
given: set[str] = set()

for step, batch in enumerate(torch.utils.data.DataLoader(torch.ones(60, 8))):
    model(batch).sum().backward()
    optimizer.step()
    time.sleep(0.05)

    wandb.log(steadyd.stats())
    for name, value in steadyd.stats().items():
        writer.add_scalar(name, value, step)
        given.add(name)

run.finish()
writer.close()
# W&B has no public reader for an offline run. Its file holds the names as plain text.
[file] = Path("wandb").glob("offline-run-*/*.wandb")
written = file.read_bytes()
result = {
    "given": sorted(given),
    "wandb": [name for name in sorted(given) if name.encode() in written],
    "tensorboard": sorted(EventAccumulator("board").Reload().Tags()["scalars"]),
    "last": steadyd.stats(),
}
Path("result.json").write_text(json.dumps(result))
