"""One experiment: set a cause up, run a victim into it, and report what it cost."""

from dataclasses import dataclass
from shlex import quote
from typing import Self

from . import counters
from .causes import CAUSES, HARMLESS, MachinePause
from .guest import Guest
from .stage import CGROUP_ROOT, Stage
from .trace import Trace
from .victim import Trainer, Victim


@dataclass(frozen=True)
class Outcome:
    """One run. Times are in guest seconds."""

    total: float
    # By the victim's own clock: the mean over its workers, and the longest single delay.
    lost: float
    longest: float
    # How long a trainer's GPU waited.
    gpu_idle: float
    # What each of the kernel's counters rose by; see `counters.parse` for the keys.
    deltas: dict[str, int]
    # "compaction" and "reclaim" by their tracepoints: the union of the workers' stalls.
    traced: dict[str, float]

    def psi(self, resource: str, scope: str = "some") -> float:
        """The pressure in the victim's cgroup."""
        return self.deltas[f"{resource}.pressure {scope}"] / 1e6


class Recipe:
    """`with` runs `prepare` and `start`, and `stop` at the end; `go` is called in between.

    `name` is a key of `CAUSES` or `HARMLESS`, or several joined by "+", each of which gets
    `processes` workers. `keep_settings` leaves the huge page settings as they are.
    """

    def __init__(
        self,
        guest: Guest,
        name: str,
        *,
        processes: int = 1,
        seconds: float = 3,
        group: str = "batch/victim",
        keep_settings: bool = False,
        trainer: Trainer | None = None,
    ) -> None:
        self.cgroup = f"{CGROUP_ROOT}/{group.strip('/')}"
        self._stage = Stage(guest, self.cgroup, processes, seconds, keep_settings)
        self._causes = [(CAUSES | HARMLESS)[part](self._stage) for part in name.split("+")]
        if "+" in name and "machine_pause" in name:
            raise guest.failure("machine_pause needs an idle guest, so it joins no other recipe")
        self._trainer = trainer

    def __enter__(self) -> Self:
        with self._stage.undo as undo:
            self.prepare()
            self.start()
            self._stage.undo = undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def prepare(self) -> None:
        """Make the cgroup, change settings, and start any other jobs that the cause needs."""
        self._stage.make_cgroup(self.cgroup)
        works = [cause.prepare() for cause in self._causes]
        self._workers = [work for work in works for _ in range(self._stage.processes)]

    def start(self) -> None:
        """Start the victim, which waits in its cgroup. This sets `pid` and `worker_pids`."""
        stage = self._stage
        directories = stage.directories(self.cgroup)
        self._victim = Victim(stage.guest, self._workers, directories, self._trainer)
        stage.undo.callback(self._victim.stop)
        self.pid, self.worker_pids = self._victim.pid, self._victim.worker_pids
        self._trace = Trace(stage.guest, self.worker_pids)
        stage.undo.callback(self._trace.close)
        for cause in self._causes:
            cause.arm()

    def go(self) -> Outcome:
        victim, first = self._victim, self._causes[0]
        snapshot = counters.snapshot_command(quote(self._stage.directories(self.cgroup)[0]))
        opening, closing = f"{snapshot} && echo ==", f"echo == && {snapshot}"
        if isinstance(first, MachinePause):
            output = victim.ask(f"{opening} && {victim.begin_command}")
            first.during_the_run()
            output += victim.ask(f"{victim.end_command} && {closing}")
        else:
            run = victim.run_command(self._stage.seconds)
            for cause in self._causes:
                run = cause.around(run)
            # One command, so that the host's delays stay out of what is measured.
            timeout = 120 + 20 * self._stage.seconds
            output = victim.ask(f"{opening} && {run} && {closing}", timeout=timeout)
        before, report, after = output.split("==\n")
        total, lost, longest, idle = map(float, report.split())
        deltas = counters.deltas(before, after)
        return Outcome(total, lost, longest, idle, deltas, self._trace.take())

    def stop(self) -> None:
        """End every job and remove its cgroup. Huge page and compaction settings stay."""
        self._stage.undo.close()
