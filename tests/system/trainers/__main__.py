"""Trains with each trainer, healthy and flawed, and prints a table. Exits with 1 on a miss."""

import argparse
import contextlib
import json
import shutil
import sys
from pathlib import Path

from frameworks import job_environment
from frameworks.environments import TRAINERS, trainers_python
from harness import binary, build_standin, public_directory

from . import verdict
from .play import Job, JobError, Outcome, play, result_of, script

NAMES = [
    *(
        f"{trainer}-{case}"
        for trainer in ("transformers", "lightning", "ultralytics")
        for case in ("healthy", *verdict.FLAWS)
    ),
    "stats",
]


def check(name: str, folder: Path, keep: Path | None) -> verdict.Verdict:
    """`folder` holds steadyd and the stand-in."""

    def run(job: Job) -> Outcome:
        # The harness prints each daemon's log, which would break up the table.
        with contextlib.redirect_stdout(None):
            outcome = play(job, folder / "steadyd", folder)
        if keep:
            keep.mkdir(parents=True, exist_ok=True)
            (keep / f"{job.name}.txt").write_text(outcome.text)
            (keep / f"{job.name}.json").write_text(json.dumps(outcome.answer, indent=1))
        return outcome

    if name == "stats":
        with script("log_stats.py", [], job_environment(folder / "no-daemon.sock")) as started:
            return verdict.logged(result_of(*started))
    trainer, case = name.split("-")
    if case == "healthy":
        return verdict.healthy(run(Job(trainer)), run(Job(trainer, has_reporter=False)))
    return verdict.flawed(case, run(Job(trainer, case)))


def main() -> int:
    parser = argparse.ArgumentParser("tests/system/trainers/run", description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD", help=f"part of: {', '.join(NAMES)}")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save each answer of `why`")
    options = parser.parse_args()
    for word in options.words:
        if not any(word in name for name in NAMES):
            parser.error(f"no run's name contains {word}; --help lists them")
    chosen = [name for name in NAMES if any(word in name for word in options.words or [""])]

    print(f"With {', '.join(TRAINERS)}; the first run installs them.\n", flush=True)
    trainers_python()
    missed = 0
    with public_directory() as folder:
        build_standin(folder)
        # Where any user can run it.
        shutil.copyfile(binary(), folder / "steadyd").chmod(0o755)
        for name in chosen:
            try:
                judged = check(name, folder, options.keep)
            except JobError as error:
                judged = verdict.Verdict("the job failed", [str(error)])
            missed += bool(judged.misses)
            print(f"{name:22}{'MISS' if judged.misses else 'ok':6}{judged.seen}")
            print("".join(f"{'':28}! {miss}\n" for miss in judged.misses), end="", flush=True)
    print(f"\n{len(chosen) - missed} of {len(chosen)} as expected.")
    return 1 if missed else 0


sys.exit(main())
