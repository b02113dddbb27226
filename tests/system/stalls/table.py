"""Sums trials up, as Markdown."""

import statistics
from collections.abc import Iterable, Sequence

from lab import CAUSES

from .trial import Trial
from .watcher import MODES

TOLERANCE = 0.2

Induced = tuple[str, Trial]


def error(cause: str, trial: Trial) -> float:
    """How far steadyd's seconds are from the kernel's, as a share of them."""
    measured = trial.measured(cause)
    return trial.charged[cause] / measured - 1 if measured else float("inf")


def is_first(cause: str, trial: Trial) -> bool:
    return trial.ranking()[:1] == [cause]


def is_close(cause: str, trial: Trial) -> bool:
    return abs(error(cause, trial)) <= TOLERANCE


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def heading(*cells: str) -> str:
    return f"{row(*cells)}\n{'|---' * len(cells)}|"


def accuracy(results: Sequence[Induced]) -> str:
    scores = ("First", "Within 20%", "Worst error")
    lines = [heading("Cause", "Daemon", *scores, "steadyd, s", "Kernel, s", "Victim lost, s")]
    for cause in [*CAUSES, "all"]:
        for mode in MODES:
            chosen = [(c, t) for c, t in results if cause in (c, "all") and t.mode == mode]
            lines.append(row(cause if cause == "all" else f"`{cause}`", mode, *_scores(chosen)))
    return "\n".join(lines)


def _scores(chosen: Sequence[Induced]) -> list[str]:
    def mean(seconds: Iterable[float]) -> str:
        return f"{statistics.mean(seconds):.2f}"

    return [
        f"{sum(is_first(*each) for each in chosen)}/{len(chosen)}",
        f"{sum(is_close(*each) for each in chosen)}/{len(chosen)}",
        f"{max((error(*each) for each in chosen), key=abs):+.0%}",
        mean(trial.charged[cause] for cause, trial in chosen),
        mean(trial.measured(cause) for cause, trial in chosen),
        mean(trial.outcome.lost for _, trial in chosen),
    ]
