"""Trains with Paddle on a simulated GPU. Of a `Plan`, given as JSON, it has only the chores."""

# The frameworks are not installed where mypy runs.
# mypy: disable-error-code="import-not-found"

import itertools
import json
import sys
from types import SimpleNamespace

import paddle
from chores import Chores
from diary import Diary
from simulated_gpu import Gpu


def main() -> None:
    plan = SimpleNamespace(**json.loads(sys.argv[1]))
    model, batch = paddle.nn.Linear(16, 1), paddle.ones([8, 16])
    optimizer = paddle.optimizer.SGD(parameters=model.parameters())
    state = {"weights": paddle.ones([plan.state_mb << 18])}
    gpu = Gpu(plan.first_gpu)
    gpu.attach(model, seconds=plan.gpu)
    diary = Diary(plan.folder, 0)
    chores = Chores(plan, diary, lambda file: paddle.save(state, file))
    for step in itertools.count(1):
        diary.begin("host_code")
        optimizer.clear_grad()
        loss = model(batch).mean()
        loss.backward()
        optimizer.step()
        diary.begin("stepped")
        diary.begin("sync")
        gpu.result(loss).item()
        chores.do(step)


if __name__ == "__main__":
    main()
