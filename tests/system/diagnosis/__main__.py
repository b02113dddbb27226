"""Asks `why` in each situation and prints how often it was right. Exits with 1 on a miss.

The group `kernel` plays in guests, and `inside` with real frameworks on this machine.
"""

import argparse
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from flawed.case import Case

from harness import binary, build_standin, public_directory

from . import SITUATIONS, Bench, Situation, Verdict, inside, table
from .bench import in_playing_order

Row = TypeVar("Row", Situation, Case)

TITLES = {Situation: "On real kernels", Case: "Inside real jobs"}


def choose(rows: Iterable[Row], group: str, names: set[str]) -> list[Row]:
    return [each for each in rows if not names or names & {each.name, each.kind, group}]


def play(
    situations: Sequence[Situation], cases: Sequence[Case], keep: Path | None
) -> Iterator[Verdict]:
    with public_directory() as standin_dir:
        build_standin(standin_dir)
        with Bench(binary(), standin_dir, keep) as bench:
            yield from map(bench.play, in_playing_order(situations))
        for case in cases:
            yield inside.play(case, binary(), standin_dir, keep)


def main() -> int:
    parser = argparse.ArgumentParser("python3 -m diagnosis", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a situation, a kind or a group")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save each answer and its truth")
    parser.add_argument("--list", action="store_true", help="only name the situations")
    options = parser.parse_args()
    names = set(options.names)
    situations = choose(SITUATIONS.values(), "kernel", names)
    cases = choose(inside.CASES.values(), "inside", names)
    chosen: list[Situation | Case] = [*situations, *cases]
    known = {name for each in chosen for name in (each.name, each.kind)}
    if unknown := names - known - {"kernel", "inside"}:
        parser.error(f"no situation, kind or group is called {min(unknown)}; --list names them")
    if options.list:
        print("\n".join(f"{each.name:30}{each.kind:17}{each.truth}".rstrip() for each in chosen))
        return 0

    verdicts = []
    for verdict in play(situations, cases, options.keep):
        verdicts.append(verdict)
        print(table.line(verdict), flush=True)
    groups = {
        title: members
        for kind, title in TITLES.items()
        if (members := [each for each in verdicts if isinstance(each.situation, kind)])
    }
    if len(groups) > 1:
        groups["Together"] = verdicts
    for title, members in groups.items():
        print(f"\n{title}:\n\n{table.report(members)}")
    # Each group must meet the targets, so that the larger cannot carry the other.
    figures = (figure for members in groups.values() for figure in table.figures(members))
    return 0 if all(figure.is_met for figure in figures) else 1


sys.exit(main())
