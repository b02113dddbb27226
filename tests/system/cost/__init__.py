"""Counts what each sample costs in system calls and allocations. See docs/performance.md."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Daemon, Node, build_preload, free_address
from harness.users import unprivileged

# What marker.c makes of an allocation.
MARKER = "getpgid"
CALL = re.compile(r"^(\w+)\(", re.MULTILINE)
OPENED = re.compile(r'^open\w*\((?:\w+, )?"([^"]*)"', re.MULTILINE)
OWN_WAITS = re.compile(rf"(?m)^pread64\(.*\n({MARKER}\(.*\n)*getrusage\(.*\n")


class Trace:
    """strace's logs of a daemon and its workers, one for each thread."""

    def __init__(self, daemon: Daemon, logs: Path) -> None:
        self.daemon, self._logs = daemon, logs

    def samples(self, thread: str, count: int = 8) -> list[Counter[str]]:
        """The calls of the thread's next samples, each from one sleep to the next."""
        [log] = (path for path in self._logs.iterdir() if _names(path, thread))
        start = log.stat().st_size

        def whole() -> list[str] | None:
            parts = re.split(r"(?m)^(?=clock_nanosleep)", log.read_text()[start:])[1:-1]
            return parts if len(parts) >= count else None

        return [_calls(part) for part in self.daemon.wait_until("samples", whole)]

    def usual(self, thread: str) -> tuple[int, int]:
        """The fewest calls and the fewest allocations of a sample, with no periodic work added."""
        samples = self.samples(thread)
        print(f"{thread}: {min(samples, key=Counter.total)}")
        calls = min(sample.total() - sample[MARKER] for sample in samples)
        return calls, min(sample[MARKER] for sample in samples)

    def on_average(self, thread: str, count: int = 20) -> tuple[int, int]:
        """The fewest calls and the mean allocations, for a thread that takes what others have read.

        A reading that is late leaves one of its samples nearly empty, and doubles the next.
        """
        samples = self.samples(thread, count)
        print(f"{thread}: {[sample[MARKER] for sample in samples]}")
        calls = min(sample.total() - sample[MARKER] for sample in samples)
        return calls, sum(sample[MARKER] for sample in samples) // len(samples)

    def opened(self) -> set[str]:
        return {path for log in self._logs.iterdir() for path in OPENED.findall(log.read_text())}


def _calls(sample: str) -> Counter[str]:
    """Without the probe's reading of the thread's own waits, which any 5 ms of delay causes."""
    return Counter(CALL.findall(OWN_WAITS.sub("", sample)))


def _names(log: Path, thread: str) -> bool:
    with log.open() as lines:
        return f'PR_SET_NAME, "{thread}"' in lines.read(4096)


@contextmanager
def traced(node: Node) -> Iterator[Trace]:
    marker = build_preload(Path(__file__).with_name("marker.c"), node.root)
    logs = node.write("trace/empty", "").parent
    address, prefix = free_address(), unprivileged()
    steadyd = node.command("run", f"--web.listen-address={address}")[len(prefix) :]
    # With -D the daemon stays our own child, and strace ends when it does.
    strace = ["strace", "-D", "-ff", "-o", f"{logs}/thread", "-E", f"LD_PRELOAD={marker}"]
    with Daemon([*prefix, *strace, *steadyd], address, node.env) as daemon:
        daemon.wait_until("readiness", lambda: daemon.get("/-/ready"))
        yield Trace(daemon, logs)
