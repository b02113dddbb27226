"""Measures what the whole reporter adds to a CPU-bound training loop. Exits with 1 on a miss.

Each round is three blocks in a random order: on, off, and off again as a control. A figure is the
mean of the rounds' differences without the highest and the lowest tenth, with a bootstrapped 95%
interval. A rare, large cost would be trimmed, but shows in the plain mean and the thread's CPU.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median, quantiles
from typing import Any

from timetable import ARMS

from frameworks import Inbox, job_environment, torch_python

TARGET = 0.003
CASES = [(loop, cpus) for loop in ("tiny_ops", "deep_stack") for cpus in (2, 1)]
# Where the trainer queues for a CPU, the figure has been off by 3% either way, which was outside
# its interval.
MAX_QUEUED = 0.02
RESAMPLES = 2000
ROW = "{:11}{:>5}{:>9}{:>25}{:>25}{:>25}{:>12}{:>12}  {}"
HEADINGS = ("loop", "CPUs", "step", "added, %", "untrimmed, %", "control, %", "thread CPU")


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{100 * self.value:+.2f} ({100 * self.low:+.2f} to {100 * self.high:+.2f})"


def estimate(shares: list[float], trim: float = 0.1) -> Estimate:
    def middle(values: list[float]) -> float:
        cut = int(trim * len(values))
        return fmean(sorted(values)[cut : len(values) - cut])

    resampled = [middle(random.choices(shares, k=len(shares))) for _ in range(RESAMPLES)]
    low, *_, high = quantiles(resampled, n=40)
    return Estimate(middle(shares), low, high)


def run(loop: str, cpus: int, seconds: float, step_seconds: float) -> dict[str, Any]:
    command = [str(torch_python()), str(Path(__file__).with_name("alternate.py")), loop]
    with tempfile.TemporaryDirectory() as folder:
        inbox = Inbox(Path(folder, "reporter.sock"))
        output = subprocess.check_output(
            [*command, str(cpus), str(seconds), str(step_seconds)],
            env=job_environment(inbox.path, STEADYD_WATCH="0", STEADYD_DEBUG="1"),
        )
        reports = sum(map(len, inbox.close().values()))
    measured: dict[str, Any] = json.loads(output)
    # A reporter that had stopped working would look very cheap.
    if not 0.9 < measured["sampled_share"] < 1.1 or reports < 0.8 * seconds / len(ARMS):
        share = f"{measured['sampled_share']:.0%}"
        sys.exit(f"error: the reporter sampled {share} of its time, and sent {reports} reports")
    return measured


def judge(added: Estimate, control: Estimate, queued: float) -> str:
    if queued > MAX_QUEUED:
        return f"cannot tell: it queued for a CPU {queued:.0%} of the time"
    if added.low > TARGET:
        return "MISSED"
    is_clear = 0 <= added.high < TARGET and control.low <= 0 <= control.high
    return "met" if is_clear else "too noisy to tell"


def main() -> int:
    parser = argparse.ArgumentParser("benches/reporter/run", description=__doc__)
    parser.add_argument("--seconds", type=float, default=80, help="for each of 4 cases (80)")
    parser.add_argument("--step-ms", type=float, default=10, help="the length of a step (10)")
    options = parser.parse_args()
    if options.step_ms < 2 or options.seconds < max(10, options.step_ms / 2):
        parser.error("it needs steps of 2 ms or more, and at least 10 s and 500 steps for a case")

    print(ROW.format(*HEADINGS, "switches/s", f"under {TARGET:.1%}"), flush=True)
    verdicts = []
    for loop, cpus in CASES:
        measured = run(loop, cpus, options.seconds, options.step_ms / 1000)
        rounds = list(zip(*(measured["times"][arm] for arm in ARMS), strict=True))
        step = median(off for _, off, _ in rounds)
        shares = [(on - (off + control) / 2) / step for on, off, control in rounds]
        added, noise = estimate(shares), estimate([(b - a) / step for _, a, b in rounds])
        verdicts.append(judge(added, noise, measured["queued_share"]))
        figures = (str(added), str(estimate(shares, trim=0)), str(noise))
        thread = f"{measured['thread_cpu_share']:.3%}"
        switches = round(measured["thread_switches_per_second"])
        row = (loop, cpus, f"{1000 * step:.1f} ms", *figures, thread, switches, verdicts[-1])
        print(ROW.format(*row), flush=True)
    print(f"\n{measured['versions']}; {len(rounds)} rounds a case; 95% intervals.")
    return 1 if "MISSED" in verdicts else 0


if __name__ == "__main__":
    sys.exit(main())
