"""One rank of a DistributedDataParallel job on gloo, which a test can slow down or get stuck.

The argument is a folder that the ranks share. A file `slow-RANK` there slows that rank's dataset,
and `stuck-RANK` keeps it in `upload`.
"""

# The frameworks are not installed where mypy runs.
# mypy: disable-error-code="import-not-found, misc"

import os
import sys
import threading
import time
from pathlib import Path

import torch
from loop import FEATURES, announce

FOLDER, RANK = Path(sys.argv[1]), int(os.environ["RANK"])
STEP_SECONDS = 0.2


class Dataset(torch.utils.data.Dataset):
    def __len__(self) -> int:
        return 100_000

    def __getitem__(self, index: int) -> object:
        if (FOLDER / f"slow-{RANK}").exists():
            time.sleep(STEP_SECONDS)
        return torch.ones(FEATURES)


def upload() -> None:
    if (FOLDER / f"stuck-{RANK}").exists():
        threading.Event().wait()


def main() -> None:
    store, size = f"file://{FOLDER}/store", int(os.environ["WORLD_SIZE"])
    torch.distributed.init_process_group("gloo", store, rank=RANK, world_size=size)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(FEATURES, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    for step, batch in enumerate(torch.utils.data.DataLoader(Dataset())):
        optimizer.zero_grad()
        loss = model(batch).mean()
        # In place of a larger model, so that the timing holds on a busy machine.
        time.sleep(STEP_SECONDS)
        loss.backward()
        optimizer.step()
        upload()
        if step == 0:
            announce("started")


if __name__ == "__main__":
    main()
