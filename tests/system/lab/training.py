"""Runs and bystanders in a guest, the GPUs that they drive, and the truth about both."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from shlex import join, quote
from typing import Self

from .guest import Guest
from .initramfs import USERS
from .job import Bystander, Run


@dataclass(frozen=True)
class Account:
    """Seconds of one rank or bystander. The cause `delay` is waiting for a CPU, for any reason."""

    pid: int
    worked: float
    spun: float
    # Why its GPU idled. A wait is added when it ends.
    idle: Mapping[str, float]
    # What its workers, child and thread spent, or a bystander itself, whether or not a GPU waited.
    aside: Mapping[str, float]

    def __sub__(self, earlier: "Account") -> "Account":
        return Account(
            self.pid,
            self.worked - earlier.worked,
            self.spun - earlier.spun,
            {cause: self.idle[cause] - earlier.idle[cause] for cause in self.idle},
            {cause: self.aside[cause] - earlier.aside[cause] for cause in self.aside},
        )


@dataclass(frozen=True)
class Record:
    """Totals so far. The difference of two covers the time between them."""

    seconds: float
    # For how long the whole guest stood still.
    paused: float
    # In the order of the jobs, with one for each rank.
    accounts: Sequence[Account]

    def __sub__(self, earlier: "Record") -> "Record":
        accounts = [a - b for a, b in zip(self.accounts, earlier.accounts, strict=True)]
        return Record(self.seconds - earlier.seconds, self.paused - earlier.paused, accounts)


class Training:
    """Rewrites the NVML stand-in's file at `scenario` for as long as its `with` block lasts."""

    def __init__(self, guest: Guest, scenario: str, gpus: int) -> None:
        self._guest, self._scenario, self._gpus = guest, scenario, gpus

    def __enter__(self) -> Self:
        guest = self._guest
        self._board = guest.run("mktemp -d -p /run/lab").stdout.strip() + "/board"
        # A rank's child is another program, down to the file that it runs.
        guest.run(f"""
            chmod 755 $(dirname {self._board}) && rm -f {self._scenario} &&
            {{ [ -e /bin/wandb-core ] || cp /bin/trainer /bin/wandb-core; }}
        """)
        # Apart from the jobs, whose limits and signals do not reach a real GPU either.
        publisher = guest.start(f"trainer publish {self._board} {self._scenario} {self._gpus}")
        self._processes = [publisher]
        guest.wait_until(f"test -s {self._scenario}")
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        for process in reversed(self._processes):
            if error:
                error.add_note(f"--- the trainer's log ---\n{process.log()}")
            self._guest.run(f"kill -KILL -{process.pid}", check=False)
            process.wait()

    def start(
        self, jobs: Sequence[tuple[Run | Bystander, Sequence[str]]], user: str = "root"
    ) -> None:
        """Start jobs from one shell, each in its cgroup's directories, and let them set up."""
        lines, slot = [], 0
        for job, cgroups in jobs:
            settings = {"SLOT": slot, "CGROUPS": " ".join(cgroups), "UID": USERS[user]}
            variables = join(f"LAB_{k}={v}" for k, v in (settings | job.variables()).items())
            lines.append(f"env {variables} trainer job {self._board} &")
            slot += job.ranks if isinstance(job, Run) else 1
        joins = [f"echo $$ >{quote(directory)}/cgroup.procs" for directory in jobs[0][1]]
        self._guest.write(f"{self._board}.sh", "\n".join([*joins, *lines, "wait"]))
        self._processes.append(self._guest.start(f"sh {self._board}.sh"))
        self._guest.run(f"trainer await {self._board} {slot}", timeout=120)

    def go(self) -> None:
        """The ranks take their GPUs, and everything starts to work."""
        self._guest.run(f"trainer go {self._board}")

    def record(self) -> Record:
        totals = json.loads(self._guest.run(f"trainer truth {self._board}").stdout)
        return Record(totals["time"], totals["paused"], [Account(**s) for s in totals["slots"]])
