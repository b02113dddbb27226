"""Plays situations, each under a new daemon, in one guest at a time."""

import itertools
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Self

from lab import Guest, Training
from lab.stage import CGROUP_ROOT
from stalls import Watcher
from stalls.gpu import SCENARIO

from .conditions import Setting
from .nodes import Node
from .situation import Situation
from .truth import truth_of
from .verdict import Verdict, judge

_numbers = itertools.count(4001)


class Bench:
    """Keeps a guest for as long as situations ask for the same node. `keep` gets their answers."""

    def __init__(self, steadyd: Path, standin_dir: Path, keep: Path | None = None) -> None:
        self._steadyd, self._standin_dir, self._keep = steadyd, standin_dir, keep
        self._node: Node | None = None
        self._running = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._shut_down()

    def play(self, situation: Situation) -> Verdict:
        with self.staged(situation) as (setting, watcher):
            return self.ask(situation, setting, watcher)

    def ask(self, situation: Situation, setting: Setting, watcher: Watcher) -> Verdict:
        """Let a staged situation's window pass, and ask about it while the jobs still run."""
        opening = setting.training.record()
        setting.guest.sleep(situation.seconds)
        record = setting.training.record() - opening
        # An answer ends at the latest sample, which must not be older than the record.
        setting.guest.sleep(1)
        since = f"{round(record.seconds)}s"
        answer = json.loads(watcher.get(f"/api/v1/why?since={since}"))
        truth = truth_of(situation, record)
        if self._keep:
            self._keep.mkdir(parents=True, exist_ok=True)
            for ending, text in {
                "json": json.dumps(answer, indent=1),
                "txt": watcher.command(f"why --since {since}").stdout,
                "truth.json": json.dumps(asdict(truth), indent=1),
                "waits.txt": _waits(setting.guest),
                "log": watcher.process.log(),
            }.items():
                (self._keep / f"{situation.name}.{ending}").write_text(text)
        return judge(situation, truth, answer)

    @contextmanager
    def staged(self, situation: Situation) -> Iterator[tuple[Setting, Watcher]]:
        """Everything runs, and the situation's window has just opened."""
        is_spoilt = True
        try:
            with ExitStack() as stack:
                yield _stage(situation, self._guest_for(situation.node), stack)
            is_spoilt = situation.spoils_its_guest
        finally:
            if is_spoilt:
                self._shut_down()

    def _guest_for(self, node: Node) -> Guest:
        if node is not self._node:
            self._shut_down()
            self._guest = self._running.enter_context(node.boot(self._steadyd, self._standin_dir))
            self._node = node
        return self._guest

    def _shut_down(self) -> None:
        self._node = None
        self._running.close()


def in_playing_order(situations: Sequence[Situation]) -> list[Situation]:
    """The order that boots the fewest guests."""
    nodes = [each.node for each in situations]
    return sorted(situations, key=lambda each: (nodes.index(each.node), each.spoils_its_guest))


def _stage(situation: Situation, guest: Guest, stack: ExitStack) -> tuple[Setting, Watcher]:
    training = Training(guest, SCENARIO, situation.gpus)
    cgroup = (CGROUP_ROOT + situation.workload.format(next(_numbers))).rstrip("/")
    setting = Setting(guest, cgroup, 1, situation.seconds, False, stack, training=training)
    places = [setting.at(job.cgroup).cgroup for job in situation.jobs]
    for place in set(places) - {CGROUP_ROOT}:
        setting.make_cgroup(place)
    stack.enter_context(training)

    watcher = Watcher(guest, situation.daemon)
    if not situation.late_daemon:
        stack.enter_context(watcher)
    _apply(situation, setting, "first")
    directories = map(setting.directories, places)
    training.start(list(zip(situation.jobs, directories, strict=True)), situation.user)
    _apply(situation, setting, "ready")
    training.go()
    guest.sleep(situation.lead)
    if situation.late_daemon:
        stack.enter_context(watcher)
    _apply(situation, setting, "opening")
    return setting, watcher


def _apply(situation: Situation, setting: Setting, when: str) -> None:
    for condition in situation.conditions:
        if condition.when == when:
            condition.apply(setting)


def _waits(guest: Guest) -> str:
    """How often each of the jobs' threads was seen in each state and wait channel."""
    samples = guest.run("""
        tasks=$(for pid in $(pidof trainer wandb-core); do echo /proc/$pid/task/*; done)
        for turn in $(seq 15); do
            for task in $tasks; do
                read -r _ name state _ <$task/stat; read -r wchan <$task/wchan
                echo $name $state $wchan
            done
            sleep 0.037
        done
    """).stdout.splitlines()
    return "".join(f"{count:4} {wait}\n" for wait, count in sorted(Counter(samples).items()))
