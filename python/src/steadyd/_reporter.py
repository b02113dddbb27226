"""One process's reporter: decides whether it reports, and runs the thread that does."""

from __future__ import annotations

import atexit
import os
import signal
import sys
import threading
import weakref
import zlib
from contextlib import suppress
from functools import partial
from time import monotonic, sleep
from typing import Any

from . import _stats, _wire
from ._collections import Collections
from ._framework import Framework, allocator_environment, launcher_rank
from ._guard import Fields, known, quiet
from ._loaders import Loaders
from ._profile import Profile, Progress
from ._sampler import Sampler
from ._stack import Sample
from ._steps import Steps

INTERVAL = 1.0


class Reporter:
    def __init__(self) -> None:
        self._frameworks: list[Framework] = []
        self._collections = Collections()
        self._begin_process()

    def _begin_process(self) -> None:
        """A forked child keeps the hooks, but has no thread and has done no work of its own."""
        self.steps = Steps()
        self.loaders = Loaders()
        self.sampler = Sampler()
        self.profile = Profile()
        self.loads_with: Framework | None = None
        self._optimizer: weakref.ref[Any] | None = None
        self._stage: int | None = None
        self._latest: Fields = {}
        self._reported_progress: Progress | None = None
        self._steps_with: Framework | None = None
        self._started = False
        self._starting = threading.Lock()
        self._reporting = threading.RLock()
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
        self.sampler.follow_this_thread()
        self.start()
        self._optimizer = self._optimizer or weakref.ref(optimizer)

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
        self._collections.follow()
        while not self._finished.is_set() and not self._in_loader_worker():
            self._pass_time(until=monotonic() + INTERVAL)
            with self._reporting:
                if not self._finished.is_set():
                    self._send()

    def _pass_time(self, until: float) -> None:
        """A process that does not train, such as a launcher, is not sampled."""
        may_sample = self.sampler.is_on()
        while (now := monotonic()) < until and not self._finished.is_set():
            if may_sample and (self._latest or self.steps.marks or self.loaders.used):
                due = self.profile.next_due(now)
                sleep(max(due - now, 0))
                with self._reporting:
                    self._sample(due)
            else:
                sleep(min(until - now, INTERVAL / 4 if may_sample else INTERVAL))

    @quiet
    def _sample(self, due: float) -> None:
        if not self._finished.is_set():
            has_peers = self._latest.get("world_size", 1) > 1
            framework = self._steps_with or self.loads_with
            was_loading = partial(self.loaders.was_waiting, due)
            sample = self.sampler.sample(framework, has_peers, was_loading)
            self.profile.add(monotonic(), sample or Sample(None), self._progress())

    def _progress(self) -> Progress:
        return Progress(self.steps.marks, self.loaders.batches, self.steps.marked_at)

    @quiet
    def stats(self) -> dict[str, float] | None:
        self.start()
        figures = None
        # A Ctrl-C can come between any two instructions, even those of a `finally`.
        try:
            if self._reporting.acquire(timeout=INTERVAL):
                self.profile.settle(self._collections.take())
                figures = _stats.flatten(self.steps, self.loaders, self.profile, self._latest)
                self._reporting.release()
        except BaseException:
            with suppress(RuntimeError):
                self._reporting.release()
            raise
        return figures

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
            self._collections.take()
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
        inside = self._inside(framework, about.get("world_size", 1) > 1) or {}
        self._latest = known({**about, **work, "allocator": allocator, **inside})
        return self._latest

    @quiet
    def _inside(self, framework: Framework | None, has_peers: bool) -> Fields:
        """Where the time went, and after a whole interval with no progress, where the job is."""
        self.profile.has_rivals = self.sampler.has_had_rivals()
        self.profile.settle(self._collections.take())
        profile = {
            **self.profile.report(has_peers),
            "recompiles": framework and framework.recompiles(),
            "stage": self._pipeline_stage(),
        }
        before, self._reported_progress = self._reported_progress, self._progress()
        stuck = self.profile.stillness.report(self.sampler.cpu_seconds())
        if before != self._reported_progress:
            return {"profile": known(profile)}
        stuck["collectives"] = framework.collectives() if framework and has_peers else None
        return {"profile": known(profile), "stuck": known(stuck)}

    @quiet
    def _pipeline_stage(self) -> int | None:
        """Ranks of one stage train parameters of the same shapes, whatever runs the pipeline."""
        if self.profile.is_pipeline and self._stage is None:
            # Until its shapes are known, each rank is a stage of its own.
            self._stage = os.getpid()
            groups = getattr(self._optimizer and self._optimizer(), "param_groups", ())
            if shapes := [tuple(each.shape) for group in groups for each in group["params"]]:
                self._stage = zlib.crc32(repr(shapes).encode())
        return self._stage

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
