"""Holds an answer of `why` against what its case expects. None of it needs the GPUs' truth."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .case import Case
from .launch import JOB

Answer = Mapping[str, Any]

CHORES = JOB / "chores.py"
# Any of these that a case does not expect is a false alarm.
ALARMS = {"hang", "probable_hang", "slow_rank", "uneven_work", "loader_memory"}
# These are about the machine, and not about the job.
NODE_NOTES = {"setting_drift", "too_few_cpus"}
# The share of the guilty place's time that a harmless one may be given.
MOST_HARMLESS = 0.25


def faults(case: Case, answer: Answer, pids: Sequence[int]) -> list[str]:
    """`pids` are those of the first run's ranks."""
    return [
        *_findings(case, answer),
        *_culprit(case, answer, pids),
        *_places(case, answer),
        *_words(case, answer),
        *_runs(case, answer),
    ]


def puts_first(case: Case, answer: Answer) -> bool:
    """Whether "Fix first" is what the case names, or else any of its causes."""
    first = answer["fix_first"]
    if not first:
        return False
    if case.is_hung:
        return "hung" in first["summary"]
    return first["cause"] in ([case.first] if case.first else case.causes)


def _findings(case: Case, answer: Answer) -> Iterator[str]:
    found = {each["id"]: f"{each['summary']} {each['evidence']}" for each in answer["findings"]}
    for name, pattern in case.finds.items():
        if name not in found:
            yield f"does not find {name}"
        elif not re.search(pattern, found[name], re.IGNORECASE | re.DOTALL):
            yield f"has no /{pattern}/ in the finding {name}"
    allowed = set(case.finds)
    if case.is_hung:
        allowed.add("probable_hang")
    elif case.excusable is not None:
        allowed.add("slow_rank")
    for name in sorted(found.keys() & ALARMS - allowed):
        yield f"raises {name}"


def _culprit(case: Case, answer: Answer, pids: Sequence[int]) -> Iterator[str]:
    culprit = answer["culprit"]
    if case.culprit is None:
        if culprit and (case.excusable is None or culprit["pid"] != pids[case.excusable]):
            yield f"makes a culprit of rank {culprit['rank']}"
    elif not culprit:
        yield "names no culprit"
    else:
        true = {"rank": case.culprit, "pid": pids[case.culprit], "cause": case.because}
        for key, value in true.items():
            if value is not None and culprit[key] != value:
                yield f"has {culprit[key]} as the culprit's {key}, not {value}"


def lines_of(function: str) -> range:
    """Those of its last statement, where it spends its time."""
    module = ast.parse(CHORES.read_text())
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    last = functions[function].body[-1]
    return range(last.lineno, (last.end_lineno or last.lineno) + 1)


def _places(case: Case, answer: Answer) -> Iterator[str]:
    if case.place is None:
        return
    if case.culprit is not None:
        evidence = (answer["culprit"] or {}).get("evidence") or ""
    else:
        shares = (share for share in answer["idle"] if share["cause"] == "host_code")
        evidence = " ".join(share["evidence"] or "" for share in shares)
    places = re.findall(r"(\w+) \(([^():]+):(\d+)\)(?: (\d+)%)?", evidence)
    if not places:
        yield f"leaves {case.place} out of the evidence"
        return
    function, file, line, share = places[0]
    if (function, file) != (case.place, CHORES.name) or int(line) not in lines_of(case.place):
        yield f"points at {function} ({file}:{line}), not at line {lines_of(case.place)[-1]}"
    elif any(
        other == case.harmless and int(its or 100) > MOST_HARMLESS * int(share or 0)
        for other, _, _, its in places
    ):
        yield f"blames {case.harmless}, which the GPU's queue hid"


def _words(case: Case, answer: Answer) -> Iterator[str]:
    first = answer["fix_first"] or {}
    advice = f"{first.get('summary')} {first.get('fix')}"
    for pattern in case.advice:
        if not re.search(pattern, advice, re.IGNORECASE):
            yield f"has no /{pattern}/ in the first fix"
    diagnoses = [answer["headline"], first.get("summary")]
    for each in (*answer["idle"], *answer["incidents"], *answer["findings"]):
        diagnoses += [each.get(key) for key in ("cause", "summary", "evidence")]
    if case.unsaid and re.search(case.unsaid, " ".join(filter(None, diagnoses)), re.IGNORECASE):
        yield f"speaks of /{case.unsaid}/"


def _runs(case: Case, answer: Answer) -> Iterator[str]:
    # Whether a run that has ended is listed is left open.
    if not case.ends and not case.before:
        sizes = sorted(run["ranks"] for run in answer.get("runs", ()))
        if sizes != (true := sorted(plan.ranks for plan in case.plans)):
            yield f"has runs of {sizes} ranks, not {true}"
