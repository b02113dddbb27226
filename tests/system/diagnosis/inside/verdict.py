"""Holds an answer about a real job against the truth."""

from collections.abc import Iterator
from dataclasses import replace

from flawed import expected
from flawed.case import Case

from ..truth import NOISE
from ..verdict import OVER, Answer, Verdict, is_near, spin_faults, weigh
from .truth import JobTruth, staging_faults


def judge(case: Case, truth: JobTruth, answer: Answer) -> Verdict:
    # A GPU that spins waits for peers as much as one that idles in a collective.
    verdict = weigh(case, truth, answer, noise=NOISE, guilty={"peers": truth.peers})
    first_is_true = verdict.first_is_true
    if case.is_hung or case.first:
        is_noise = first_is_true and verdict.first in NOISE and not case.is_hung
        first_is_true = is_noise or expected.puts_first(case, answer)
    incidents = (each["cause"] for each in answer["incidents"] if each["cause"] not in NOISE)
    false_alarms = [name for name in verdict.findings if name not in expected.NODE_NOTES]
    if case.is_healthy and not case.before:
        false_alarms += [f"an incident of {cause}" for cause in sorted(set(incidents))]
    # A spin is counted only against a GPU that idles. For one that works on, the culprit has it.
    shows_spin = case.culprit is not None and case.plan.exchange == "nccl" and bool(case.truth)
    return replace(
        verdict,
        unstaged=staging_faults(case, truth),
        first_is_true=first_is_true,
        findings=false_alarms,
        details=[
            *verdict.details,
            *spin_faults(truth, answer, shows_spin),
            *expected.faults(case, answer, truth.pids),
            *_culprit(case, truth, answer),
            *_pace(case, truth, answer),
        ],
    )


def _culprit(case: Case, truth: JobTruth, answer: Answer) -> Iterator[str]:
    culprit = answer["culprit"]
    if not culprit or case.culprit is None or culprit["rank"] != case.culprit:
        return
    if culprit["gpu"] != case.culprit:
        yield f"has {culprit['gpu']} as the culprit's gpu, not {case.culprit}"
    if not case.is_hung and not is_near(culprit["peer_seconds"], truth.peers):
        yield f"has peers wait {culprit['peer_seconds']:.1f} s, not {truth.peers:.1f}"


def _pace(case: Case, truth: JobTruth, answer: Answer) -> Iterator[str]:
    """Only where all steps are alike, as a run's figure need not be for the same window."""
    plan, true = case.plan, truth.steps_per_second
    if not case.is_healthy or case.before or plan.later or plan.evaluations:
        return
    for run in answer.get("runs", ()):
        rate, seconds = run["steps_per_second"] or 0, run["step_seconds"] or 0
        if not all(1 / OVER <= ratio <= OVER for ratio in (rate / true, seconds * true)):
            yield f"has {rate:.1f} steps a second of {seconds:.2f} s each, for {true:.1f}"
