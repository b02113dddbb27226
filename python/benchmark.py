"""Measures what the reporter adds to a step. Run it with a Python that has torch and steadyd.

CPU time is that of the whole process, so the reporter's thread and its datagrams count.
With --compiled, the optimizer's step runs under torch.compile.
"""

import json
import os
import socket
import sys
import tempfile
import time

import torch

import steadyd

ROUNDS = 15
CALLS = 2000


class Idle(torch.optim.Optimizer):
    def step(self):
        pass


def microseconds(work, settle):
    """The best of several rounds: other load on the machine only ever adds time."""
    best = float("inf")
    for _ in range(ROUNDS):
        start = time.process_time()
        for _ in range(CALLS):
            work()
        settle()
        best = min(best, time.process_time() - start)
    return best / CALLS * 1e6


def optimizer_step():
    if "--compiled" not in sys.argv:
        return Idle([torch.zeros(1)], {}).step
    weights = torch.zeros(1, requires_grad=True)
    weights.grad = torch.ones(1)
    optimizer = torch.optim.SGD([weights], lr=1)
    # Code that was compiled before the hooks existed would not run them.
    torch._dynamo.reset()
    return torch.compile(lambda: optimizer.step(), backend="eager")


def main():
    loader = torch.utils.data.DataLoader(range(10**9), batch_size=None, collate_fn=int)

    def measure(settle):
        return (
            microseconds(optimizer_step(), settle),
            microseconds(iter(loader).__next__, settle),
        )

    before = measure(lambda: None)
    steadyd.watch()
    reporter = steadyd._reporter

    def report():
        # Each round pays for summing up its own steps, whenever the thread happens to wake.
        with reporter._reporting:
            reporter._send()

    after = measure(report)
    costs = {
        "optimizer_step": after[0] - before[0],
        "loader_batch": after[1] - before[1],
        "manual_step": microseconds(steadyd.step, report),
        "report": microseconds(report, lambda: None),
    }
    reporter.finish()
    about = {"python": sys.version.split()[0], "torch": str(torch.__version__)}
    print(json.dumps({**about, "microseconds": {k: round(v, 1) for k, v in costs.items()}}))


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sink,
    ):
        os.environ["STEADYD_SOCKET"] = f"{folder}/reporter.sock"
        sink.bind(os.environ["STEADYD_SOCKET"])
        if steadyd._watching:
            sys.exit("unset STEADYD_WATCH: the baseline is measured without the reporter")
        main()
