"""Rows of the benchmark's table: a figure, its spread, and whether it meets its target."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

# What a measurement in seconds or bytes is multiplied by.
UNITS = {"ms/s": 1e3, "ms": 1e3, "µs": 1e6, "MB": 1e-6, "": 1}


@dataclass(frozen=True)
class Row:
    case: str
    ours: str
    theirs: str = ""
    ratio: str = ""
    target: str = ""
    met: bool = True


def figure(value: float, unit: str = "") -> str:
    scaled = value * UNITS[unit]
    return f"{scaled:,.0f} {unit}".strip() if abs(scaled) >= 100 else f"{scaled:.3g} {unit}".strip()


def spread(values: Sequence[float], unit: str = "") -> str:
    low, middle, high = (figure(pick(values) * UNITS[unit]) for pick in (min, median, max))
    return f"{middle}{f' {unit}' * bool(unit)} ({low} to {high})"


def compare(
    case: str, ours: Sequence[float], theirs: Sequence[float], unit: str, most: float | None = None
) -> Row:
    """Measurements that were taken together are divided pair by pair. The median is judged."""
    ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
    target, met = ("", True) if most is None else (f"at most {most:g}", median(ratios) <= most)
    ours_shown, theirs_shown = figure(median(ours), unit), figure(median(theirs), unit)
    return Row(case, ours_shown, theirs_shown, spread(ratios), target, met)


def at_most(case: str, values: Sequence[float], unit: str, most: float) -> Row:
    target = f"at most {figure(most, unit)}"
    return Row(case, spread(values, unit), target=target, met=median(values) <= most)


def table(heading: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rule = "|" + "---|" * len(heading)
    first, *rest = (f"| {' | '.join(cells)} |" for cells in (heading, *lines))
    return "\n".join([first, rule, *rest, ""])


def show(rows: Sequence[Row]) -> None:
    heading = ("Case", "steadyd", "Against", "Ratio", "Target")
    lines = (
        (row.case, row.ours, row.theirs, row.ratio, row.target + ", **missed**" * (not row.met))
        for row in rows
    )
    print(table(heading, lines), flush=True)
