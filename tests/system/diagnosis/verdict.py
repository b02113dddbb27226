"""Holds an answer against the truth."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from flawed.case import Case

from .situation import Situation
from .truth import NOISE, Truth, staging_faults

Answer = Mapping[str, Any]

CAUSES = {
    *("compaction", "reclaim", "swap", "memory_limit", "cpu_limit", "cpu_contention", "disk_io"),
    *("network_storage", "machine_pause", "input", "stopped"),
    *("checkpoint", "compile", "gc", "host_code", "peers"),
}
REMAINDERS = {"unexplained", "no_workload"}
# These are about the guest, and not about any job.
NODE_NOTES = {"setting_drift"}

# Shares of the GPUs' time: from which a cause counts as blamed, and below which it is innocent.
BLAMED, INNOCENT = 0.03, 0.01
# How far above the truth, and for a spin how far below it, a figure may be.
OVER, UNDER = 1.25, 0.6
# Causes that are this close are both right to put first.
TIE = 0.75


@dataclass(frozen=True)
class Verdict:
    situation: Situation | Case
    truth: Truth
    idle: dict[str, float]
    unstaged: list[str]
    # Innocent causes blamed, and true ones ruled out.
    wrong: list[str]
    first: str | None
    # `None` where no cause is to blame.
    first_is_true: bool | None
    # Idle seconds that the true causes induced, and how many of those they were given.
    induced: float
    given: float
    # Only of a healthy job.
    findings: list[str]
    # Faults in the culprit, the mount, the spin or a cause's size.
    details: list[str]

    @property
    def unseen(self) -> str | None:
        return self.situation.unseen if isinstance(self.situation, Situation) else None

    @property
    def faults(self) -> list[str]:
        faults = [f"not staged: {fault}" for fault in self.unstaged] + self.wrong
        if self.first_is_true is False and not self.unseen:
            faults.append(f"puts {self.first or 'nothing'} first")
        return faults + [f"finds {finding}" for finding in self.findings] + self.details


def judge(situation: Situation, truth: Truth, answer: Answer) -> Verdict:
    verdict = weigh(situation, truth, answer, noise=() if situation.node.has_own_clock else NOISE)
    return replace(
        verdict,
        unstaged=staging_faults(situation, truth),
        details=[
            *verdict.details,
            *spin_faults(truth, answer, situation.is_hung or situation.culprit is not None),
            *_culprit(situation, truth, answer),
            *_mount(situation, answer),
        ],
    )


def weigh(
    situation: Situation | Case,
    truth: Truth,
    answer: Answer,
    noise: Collection[str],
    guilty: Mapping[str, float] | None = None,
) -> Verdict:
    """Judges the causes alone. `guilty` has seconds that count in place of a cause's idle time."""
    idle: dict[str, float] = {}
    for share in answer["idle"]:
        idle[share["cause"]] = idle.get(share["cause"], 0) + share["seconds"]
    first = (answer["fix_first"] or {}).get("cause")
    found = {finding["id"] for finding in answer["findings"]}
    large = {cause for cause, seconds in idle.items() if seconds >= BLAMED * answer["held_seconds"]}
    blamed = (large | found & CAUSES | ({first} if first else set())) - REMAINDERS
    measured = {**truth.idle, **(guilty or {})}

    # A cause that was not planned is still guilty as far as the trainer measured it.
    def is_guilty(cause: str) -> bool:
        least = max(INNOCENT * truth.held, idle.get(cause, 0) / 2)
        return cause in situation.causes or measured.get(cause, 0) >= least

    wrong = [f"blames {cause}" for cause in sorted(blamed) if not is_guilty(cause)]
    wrong += [f"rules out {cause}" for cause in situation.causes if cause in answer["ruled_out"]]

    induced = {cause: truth.idle.get(cause, 0) for cause in situation.causes}
    leads = truth.idle.get(first or "", 0) >= TIE * max(induced.values(), default=0)
    excused = set(filter(is_guilty, noise))
    return Verdict(
        situation=situation,
        truth=truth,
        idle=idle,
        unstaged=[],
        wrong=wrong,
        first=first,
        first_is_true=leads and first in {*induced, *excused} if induced else None,
        induced=sum(induced.values()),
        given=sum(min(idle.get(cause, 0), seconds) for cause, seconds in induced.items()),
        findings=sorted(found - NODE_NOTES - excused) if situation.is_healthy else [],
        details=list(_sizes(situation.causes, truth, idle)),
    )


def is_near(seconds: float, true: float) -> bool:
    return UNDER * true <= seconds <= OVER * true


def _sizes(causes: list[str], truth: Truth, idle: Mapping[str, float]) -> Iterator[str]:
    for cause in causes:
        seconds, true = idle.get(cause, 0), truth.idle.get(cause, 0)
        if seconds > OVER * true + BLAMED * truth.held:
            yield f"gives {cause} {seconds:.1f} s for {true:.1f}"


def spin_faults(truth: Truth, answer: Answer, must_show: bool) -> Iterator[str]:
    waiting = answer["waiting_seconds"]
    too_much = waiting > OVER * truth.spun + BLAMED * truth.held
    if too_much or (must_show and waiting < UNDER * truth.spun):
        yield f"has {waiting:.1f} s of waiting for {truth.spun:.1f}"


def _culprit(situation: Situation, truth: Truth, answer: Answer) -> Iterator[str]:
    culprit = answer.get("culprit")
    if situation.culprit is None:
        if culprit:
            yield f"makes a culprit of rank {culprit['rank']}"
        return
    if not culprit:
        yield "names no culprit"
        return
    rank = situation.culprit
    true = {"rank": rank, "pid": truth.pids[rank], "gpu": rank, "cause": situation.truth}
    for key, value in true.items():
        if culprit[key] != value:
            yield f"has {culprit[key]} as the culprit's {key}, not {value}"
    shares = (share for share in answer["idle"] if share["cause"] == situation.truth)
    in_idle = sum(share["peer_seconds"] for share in shares)
    for whose, seconds in (("culprit", culprit["peer_seconds"]), ("cause", in_idle)):
        if not is_near(seconds, truth.spun):
            yield f"has peers wait {seconds:.1f} s for the {whose}, not {truth.spun:.1f}"


def _mount(situation: Situation, answer: Answer) -> Iterator[str]:
    if situation.mount is None:
        return
    for share in answer["idle"]:
        if share["cause"] == "network_storage" and situation.mount not in share["evidence"]:
            yield f"leaves {situation.mount} out of the evidence"
    first = answer["fix_first"]
    if first and first["cause"] == "network_storage" and situation.mount not in first["summary"]:
        yield f"leaves {situation.mount} out of the fix"
