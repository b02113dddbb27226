"""Prints steadyd's cost beside its peers'. Exits with 1 if a target is missed."""

import argparse
import io
import os
import platform
import re
import signal
import sys
from contextlib import redirect_stdout
from pathlib import Path

import cases
import pages
import results
import tracing
import victim
from stage import Stage

PACED = {"no-gpu": cases.no_gpu, "gpus": cases.gpus, "losing": cases.losing, "scale": cases.scale}
CASES = (*PACED, "victim", "ebpf", "pages")


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = model[1] if model else platform.machine()
    return f"{os.cpu_count()} CPUs ({name}), Linux {platform.release()}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/overhead/run", description=__doc__)
    parser.add_argument("--only", choices=CASES, action="append", help="run just this part")
    parser.add_argument("--rounds", type=int, choices=range(2, 1001), default=6, metavar="2..1000")
    parser.add_argument("--warm-up", type=float, default=75, metavar="SECONDS")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"{machine()}; load {os.getloadavg()[0]:.2f} at the start.\n", flush=True)
    rows = []
    for case in arguments.only or CASES:
        stage = Stage()
        try:
            if case in PACED:
                rows += PACED[case](stage, arguments.rounds, arguments.warm_up)
            elif case == "victim":
                rows += victim.run(stage)
            elif case == "pages":
                rows += pages.run(stage, arguments.rounds)
            else:
                rows += tracing.run(stage)
        finally:
            # Servers print their logs as they end.
            with redirect_stdout(sys.stderr if sys.exception() else io.StringIO()):
                stage.close()
    results.show(rows)
    return 0 if all(row.met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
