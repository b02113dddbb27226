"""What each run must show."""

import re
from dataclasses import dataclass
from typing import Any

from .play import Outcome

# Each flaw's cause, and what the evidence for that cause must contain.
FLAWS = {
    "logging": ("host_code", r"plot_losses \(job\.py:\d+\) \d+%"),
    "saving": ("checkpoint", r"every \d"),
}


@dataclass(frozen=True)
class Verdict:
    seen: str
    misses: list[str]


def healthy(watched: Outcome, bare: Outcome) -> Verdict:
    steps = watched.result["steps"]
    misses = [f"finds {_describe(each)}" for each in watched.findings.values()]
    misses += [f"finds, with no reporter, {_describe(each)}" for each in bare.findings.values()]
    if watched.result != bare.result:
        misses.append(f"trains to {watched.result} with the reporter, and {bare.result} without")
    # The first optimizer call only starts the clock.
    if watched.counted_steps != steps - 1:
        misses.append(f"counts {watched.counted_steps} steps for {steps} optimizer calls")
    if bare.counted_steps:
        misses.append("the reporter ran in the job that was to have none")
    weights = " and ".join(each.result["weights"][:8] for each in (watched, bare))
    seen = f"weights {weights}; {watched.counted_steps} steps from {steps} optimizer calls"
    return Verdict(f"{seen}; {_idle(watched)}", misses)


def flawed(flaw: str, outcome: Outcome) -> Verdict:
    cause, pattern = FLAWS[flaw]
    first = (outcome.answer["fix_first"] or {}).get("cause")
    shares = outcome.answer["idle"]
    evidence = next((share["evidence"] or "" for share in shares if share["cause"] == cause), "")
    misses = []
    if first != cause:
        misses.append(f"puts {first or 'nothing'} first, not {cause}")
    if cause not in outcome.findings:
        misses.append(f"raises no {cause} finding")
    if not re.search(pattern, evidence):
        misses.append(f"its evidence does not match {pattern}")
    return Verdict(f"{_idle(outcome)}; {evidence or 'no evidence'}", misses)


def logged(result: dict[str, Any]) -> Verdict:
    given = set(result["given"])
    misses = [] if given else ["stats() is empty"]
    for logger in ("wandb", "tensorboard"):
        if lost := given - set(result[logger]):
            misses.append(f"{logger} lacks {', '.join(sorted(lost))}")
    return Verdict(f"{len(given)} figures to W&B and to TensorBoard", misses)


def _describe(finding: dict[str, str]) -> str:
    return f"{finding['id']} ({finding['severity']}): {finding['evidence']}"


def _idle(outcome: Outcome) -> str:
    held = outcome.answer["held_seconds"]
    shares = sorted(outcome.answer["idle"], key=lambda share: -share["seconds"])
    return (
        ", ".join(
            f"{share['cause']} {share['seconds'] / held:.0%}"
            for share in shares
            if share["cause"] != "no_workload" and share["seconds"] >= 0.01 * held
        )
        or "under 1% idle"
    )
