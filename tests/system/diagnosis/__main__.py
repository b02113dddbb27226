"""Asks `why` in each situation and prints how often it was right. Exits with 1 on a miss."""

import argparse
import sys
from pathlib import Path

from harness import binary, build_standin, public_directory

from . import SITUATIONS, Bench, table
from .bench import in_playing_order


def main() -> int:
    parser = argparse.ArgumentParser("python3 -m diagnosis", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a situation or a kind")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save each answer and its truth")
    parser.add_argument("--list", action="store_true", help="only name the situations")
    options = parser.parse_args()
    names, everything = set(options.names), SITUATIONS.values()
    if unknown := names - {*SITUATIONS, *(each.kind for each in everything)}:
        parser.error(f"no situation or kind is called {min(unknown)}; --list names them")
    chosen = [each for each in everything if not names or names & {each.name, each.kind}]
    if options.list:
        print("\n".join(f"{each.name:30}{each.kind:17}{each.truth}".rstrip() for each in chosen))
        return 0

    verdicts = []
    with public_directory() as standin_dir, Bench(binary(), standin_dir, options.keep) as bench:
        build_standin(standin_dir)
        for situation in in_playing_order(chosen):
            verdicts.append(bench.play(situation))
            print(table.line(verdicts[-1]), flush=True)
    print(f"\n{table.report(verdicts)}")
    return 0 if all(figure.is_met for figure in table.figures(verdicts)) else 1


sys.exit(main())
