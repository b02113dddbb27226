"""One process's reporter: decides whether it reports, and runs the thread that does."""

from __future__ import annotations

import atexit
import os
import signal
import sys
import threading

from . import _wire
from ._framework import Framework, allocator_environment, launcher_rank
from ._guard import Fields, known, quiet
from ._loaders import Loaders
from ._steps import Steps

INTERVAL = 1.0


class Reporter:
    def __init__(self) -> None:
        self._frameworks: list[Framework] = []
        self._begin_process()

    def _begin_process(self) -> None:
        """A forked child keeps the hooks, but has no thread and has done no work of its own."""
        self.steps = Steps()
        self.loaders = Loaders()
        self.loads_with: Framework | None = None
        self._steps_with: Framework | None = None
        self._started = False
        self._starting = threading.Lock()
        self._reporting = threading.Lock()
        self._finished = threading.Event()

    def follow_forks(self) -> None:
        os.register_at_fork(after_in_child=self._begin_process)

    def attach(self, framework: Framework) -> None:
        framework.hook(self)
        self._frameworks.append(framework)
        # An inference job may never step or load: only the thread will notice its GPU.
        self.start()

    @quiet
    def optimizer_ended(self, optimizer: object, framework: Framework) -> None:
        self.steps.optimizer_ended(id(optimizer))
        self._steps_with = framework
        self.start()

    def start(self) -> None:
        # The lock is never released: it picks one of several threads that get here together.
        if not self._started and self._starting.acquire(blocking=False):
            self._started = True
            self._start_thread()

    @quiet
    def _start_thread(self) -> None:
        if self._in_loader_worker():
            return
        atexit.register(self.finish)
        if "multiprocessing.util" in sys.modules:
            self._finish_with_child()
            # A forkserver's child drops its finalizers once it has imported the main script.
            sys.modules["multiprocessing.util"].register_after_fork(
                self, Reporter._finish_with_child
            )
        threading.Thread(target=self._run, name="steadyd", daemon=True).start()

    def _finish_with_child(self) -> None:
        """The forked children of `multiprocessing` leave by `os._exit`, which skips `atexit`."""
        sys.modules["multiprocessing.util"].Finalize(None, self.finish, exitpriority=0)

    @quiet
    def _run(self) -> None:
        # Otherwise this thread would get the signals that the job blocks in order to wait for.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while not self._finished.wait(INTERVAL) and not self._in_loader_worker():
            with self._reporting:
                if not self._finished.is_set():
                    self._send()

    @quiet
    def finish(self) -> None:
        if not self._started or self._finished.is_set():
            return
        self._finished.set()
        # Also keeps the thread out of the framework's C++ code while the interpreter shuts down.
        if self._reporting.acquire(timeout=INTERVAL):
            try:
                self._send()
            finally:
                self._reporting.release()

    @quiet
    def _send(self) -> None:
        if _is_bootstrapping() or self._in_loader_worker():
            return
        if report := self.report():
            _wire.send(_wire.encode(report), _wire.socket_paths())

    def _in_loader_worker(self) -> bool:
        return any(quiet(framework.in_loader_worker)() for framework in self._frameworks)

    def report(self) -> Fields | None:
        """None for a process that only imported a framework, as launchers and helpers do."""
        framework, devices = self._framework_in_use()
        work = known({"steps": self.steps.report(), **self.loaders.report(), "devices": devices})
        if not work:
            return None
        about: Fields = {}
        allocator: Fields = {}
        rank = None
        if framework:
            about = {"framework": framework.name, "version": framework.version[:64]}
            allocator = quiet(framework.allocator)() or {}
            rank = quiet(framework.rank)()
        about.update(zip(("rank", "world_size"), rank or launcher_rank() or ()))
        allocator = known({**allocator, "environment": allocator_environment()})
        return known({**about, **work, "allocator": allocator})

    def _framework_in_use(self) -> tuple[Framework | None, list[Fields] | None]:
        """Paddle jobs often import torch as well, by way of some library."""
        busy = self._steps_with or self.loads_with
        candidates = [busy] if busy else self._frameworks
        for framework in candidates:
            if devices := quiet(framework.devices)():
                return framework, devices
        return (candidates[0] if candidates else None), None


def _is_bootstrapping() -> bool:
    """A spawned child, like a forkserver, runs the top of the main script again: not real work."""
    process = sys.modules.get("multiprocessing.process")
    if process is None:
        return False
    if getattr(process.current_process(), "_inheriting", False):
        return True
    # Only the server itself and its children know its address but not its pid.
    server = getattr(sys.modules.get("multiprocessing.forkserver"), "_forkserver", None)
    return (
        getattr(server, "_forkserver_address", None) is not None
        and getattr(server, "_forkserver_pid", None) is None
        and process.parent_process() is None
    )
