"""Counts a program's NVML calls."""

import os
import time
from collections import Counter

from results import figure, table

from harness import Node


class CallLog:
    """Kept by a second copy of the program, since writing it costs more than the calls."""

    def __init__(self, node: Node) -> None:
        self._path = node.write("calls", "")
        node.env["NVML_STANDIN_CALLS"] = str(self._path)

    def restart(self) -> None:
        os.truncate(self._path, 0)
        self._since = time.monotonic()

    def rates(self) -> Counter[str]:
        counts, seconds = Counter(self._path.read_text().split()), time.monotonic() - self._since
        return Counter({name: count / seconds for name, count in counts.items()})


def show_calls(ours: Counter[str], theirs: Counter[str]) -> None:
    lines = [(f"`{name}`", figure(ours[name]), figure(theirs[name])) for name in ours | theirs]
    total = ("All", figure(ours.total()), figure(theirs.total()))
    print(table(("NVML calls a second", "steadyd", "nvitop-exporter"), [*sorted(lines), total]))
