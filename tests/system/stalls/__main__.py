"""Prints the tables of the stall checks in docs/waits.md and docs/policy.md, and logs each run."""

import argparse
import itertools
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from harness import binary, build_standin, public_directory
from lab import CAUSES, KERNELS

from . import MODES, Watcher, gpu_guest, run_trial, table
from .remedy import CURED_SECONDS, compaction_under

# The CPUs of each round's guests, each with one of the victim's workers. A round runs every cause
# once on each kernel.
ROUNDS = (1, 4, 1, 4, 1, 1, 1)
TARGET = 0.95


@contextmanager
def watched(standin_dir: Path, **options: Any) -> Iterator[list[Watcher]]:
    with gpu_guest(binary(), standin_dir, **options) as guest, ExitStack() as stack:
        yield [stack.enter_context(Watcher(guest, mode)) for mode in MODES]


def induce(standin_dir: Path) -> Iterator[table.Induced]:
    for cpus, kernel in itertools.product(ROUNDS, KERNELS):
        with watched(standin_dir, kernel=kernel, cpus=cpus, swap_mb=256, data_mb=1024) as both:
            for cause in CAUSES:
                for trial in run_trial(both, cause, processes=cpus):
                    hit = table.is_first(cause, trial) and table.is_close(cause, trial)
                    case = f"Linux {kernel}, {cpus} CPU, {cause}"
                    print("hit " if hit else "MISS", f"{case}: {trial}", file=sys.stderr)
                    yield cause, trial


def accuracy(standin_dir: Path) -> bool:
    results = list(induce(standin_dir))
    print(table.accuracy(results))
    firsts = ([table.is_first(c, t) for c, t in results if t.mode == mode] for mode in MODES)
    often_first = all(sum(first) >= TARGET * len(first) for first in firsts)
    return often_first and all(table.is_close(*each) for each in results)


def remedy(standin_dir: Path) -> bool:
    print(table.heading("Linux", "Policy", "Stalls", "Charged to compaction, s", "Total time, s"))
    cured = True
    for kernel in KERNELS:
        for profile in (None, "steady", "strict"):
            # A guest for each, as a run leaves memory in another state.
            with watched(standin_dir, kernel=kernel, icount=3) as both:
                trial = compaction_under(both, profile)[0]
            stalls, charged = trial.outcome.deltas["vmstat compact_stall"], trial.charged
            seconds = (f"{charged['compaction']:.2f}", f"{trial.outcome.total:.2f}")
            print(table.row(kernel, f"`{profile}`" if profile else "before", stalls, *seconds))
            cured &= (charged["compaction"] < CURED_SECONDS) == bool(profile)
    return cured


def main() -> int:
    tables = {"accuracy": accuracy, "remedy": remedy}
    parser = argparse.ArgumentParser("python3 -m stalls", description=__doc__)
    parser.add_argument("table", choices=tables)
    measure = tables[parser.parse_args().table]
    with public_directory() as standin_dir:
        build_standin(standin_dir)
        return 0 if measure(standin_dir) else 1


sys.exit(main())
