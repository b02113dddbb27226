"""The benchmark's figures, as text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from stalls.table import heading, row

from .verdict import Verdict

FIRST_TARGET, GIVEN_TARGET = 0.95, 0.8


@dataclass(frozen=True)
class Figure:
    name: str
    target: str
    result: str
    is_met: bool


def line(verdict: Verdict) -> str:
    situation = verdict.situation
    mark = "MISS" if verdict.faults else "unseen" if verdict.unseen else "ok"
    given = f"{verdict.given / verdict.induced:.0%}" if verdict.induced else ""
    faults = "".join(f"; {fault}" for fault in verdict.faults)
    return (
        f"{mark:6} {situation.name:29} {given:>4}  "
        f"true: {_seconds(verdict.truth.idle)}; said: {_seconds(verdict.idle)}{faults}"
    )


def _seconds(by_cause: Mapping[str, float]) -> str:
    return ", ".join(f"{c} {s:.1f}" for c, s in by_cause.items() if s >= 0.05) or "no idle time"


def figures(verdicts: Sequence[Verdict]) -> list[Figure]:
    def never(name: str, target: str, faults: Sequence[Sequence[str]]) -> Figure:
        count = sum(map(bool, faults))
        return Figure(name, target, f"{count} of {len(faults)} runs", not count)

    seen = [each for each in verdicts if each.first_is_true is not None and not each.unseen]
    firsts = sum(bool(each.first_is_true) for each in seen)
    induced, given = sum(each.induced for each in seen), sum(each.given for each in seen)
    healthy = [each.findings for each in verdicts if each.situation.is_healthy]
    wrong, details = [each.wrong for each in verdicts], [each.details for each in verdicts]
    return [
        never("An innocent cause blamed, or the true one ruled out", "Never", wrong),
        Figure(
            "The true cause first",
            f"{FIRST_TARGET:.0%} of runs",
            f"{firsts} of {len(seen)} runs",
            firsts >= FIRST_TARGET * len(seen),
        ),
        Figure(
            "Induced idle time given to its true cause",
            f"{GIVEN_TARGET:.0%}",
            f"{given / induced:.0%} of {induced:.0f} s" if induced else "None was induced",
            given >= GIVEN_TARGET * induced,
        ),
        never("Findings on healthy jobs", "None", healthy),
        never("A wrong culprit, place, finding, mount, spin or size", "Never", details),
        never("A situation that did not come about", "Never", [e.unstaged for e in verdicts]),
    ]


def report(verdicts: Sequence[Verdict]) -> str:
    lines = [heading("Figure", "Target", "Result", "Met")]
    lines += [
        row(f.name, f.target, f.result, "yes" if f.is_met else "NO") for f in figures(verdicts)
    ]
    if unseen := [each for each in verdicts if each.unseen]:
        lines += [
            "",
            "Here the truth cannot be seen, so it need not come first or get its time.",
            "",
        ]
        lines.append(heading("Situation", "Why", "True idle time, s", "The answer's, s"))
        for each in unseen:
            sizes = _seconds(each.truth.idle), _seconds(each.idle)
            lines.append(row(f"`{each.situation.name}`", each.unseen, *sizes))
    return "\n".join(lines)
