"""The job that recipes stall: the host's side of `inside/victim`."""

from collections.abc import Sequence
from dataclasses import dataclass
from shlex import join

from .guest import Guest
from .host import LabError


@dataclass(frozen=True)
class Work:
    """One worker process. `inside/common/work.c` has the kinds."""

    kind: str
    mb: int = 0
    # For a trainer. 0 sizes batches to the emulator's speed, so that a mild stall starves the GPU.
    steps_per_batch: int = 0


@dataclass(frozen=True)
class Trainer:
    """Makes the victim a training job, which writes the NVML stand-in's file at `scenario`.

    The file holds `header`, with `{pid}` replaced by the main process's, and the utilization.
    """

    scenario: str
    header: str = ""
    # True makes the GPU slow enough for stalled workers to keep its queue filled.
    hidden: bool = False


class Victim:
    """Sets its work up and waits. It stays alive between runs and after them, until stopped."""

    def __init__(
        self,
        guest: Guest,
        workers: Sequence[Work],
        cgroups: Sequence[str] = (),
        trainer: Trainer | None = None,
    ) -> None:
        self._guest = guest
        self._dir = guest.run("mktemp -d -p /run/lab").stdout.strip()
        guest.run(f"cd {self._dir} && mkfifo in out && touch header")

        arguments = [f"-c{path}" for path in cgroups]
        if trainer:
            arguments += ["-t0.6", "-b0.15"] if trainer.hidden else ["-t0.06", "-b0.05"]
            arguments += [f"-h{self._dir}/header", f"-g{trainer.scenario}"]
        arguments += [f"{work.kind}:{work.mb}:{work.steps_per_batch}" for work in workers]
        self._process = guest.start(f"victim {join(arguments)} <>{self._dir}/in 1<>{self._dir}/out")
        self.pid = self._process.pid
        self.worker_pids = [int(pid) for pid in self.ask(self._answer).split()]

        if trainer:
            # Renamed into place, because the victim reads it all the time.
            guest.write(f"{self._dir}/draft", trainer.header.replace("{pid}", str(self.pid)) + "\n")
            guest.run(f"cd {self._dir} && mv draft header && rm -f {join([trainer.scenario])}")
            guest.wait_until(f"test -s {join([trainer.scenario])}")

    @property
    def _answer(self) -> str:
        return f"head -n 1 {self._dir}/out"

    def run_command(self, seconds: float) -> str:
        """A shell command that makes one run and prints "TOTAL LOST LONGEST GPU_IDLE"."""
        return f"echo {seconds} >{self._dir}/in && {self._answer}"

    @property
    def begin_command(self) -> str:
        """A shell command that starts a run which lasts until `end_command`."""
        return f"echo 86400 >{self._dir}/in"

    @property
    def end_command(self) -> str:
        """A shell command that ends the run, and prints what `run_command` does."""
        return f"kill -USR1 {self.pid} && {self._answer}"

    def alongside(self, command: str) -> str:
        """A shell command that keeps this job working for as long as `command` takes."""
        return f"{self.begin_command} && {command} && {self.end_command} >/dev/null"

    def ask(self, command: str, timeout: float = 120) -> str:
        """Run a command that talks to the victim, and explain a failure with the victim's log."""
        try:
            return self._guest.run(f"{command} && kill -0 {self.pid}", timeout=timeout).stdout
        except LabError as error:
            error.add_note(f"--- the victim's log ---\n{self._process.log()}")
            raise

    def stop(self) -> None:
        self._process.stop("KILL")
        for pid in self.worker_pids:
            # An ended worker stays a zombie, with no memory, until process 1 gets to it.
            self._guest.wait_until(f"! grep -qs '^State:.[^Z]' /proc/{pid}/status")
