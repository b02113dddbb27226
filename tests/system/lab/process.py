"""A background process in a guest."""

from shlex import quote
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from .guest import Guest


class Process:
    def __init__(self, guest: "Guest", command: str, user: str) -> None:
        self._guest = guest
        # The program replaces the inner shell and so keeps its pid. The outer one records its end.
        inner = f"echo $$ >$0/pid; exec >$0/log 2>&1; exec env {command}"
        outer = f"setsid sh -c {quote(inner)} $0; echo $? >$0/status"
        # Not `&`, which would leave the program deaf to SIGINT.
        script = f"""
            dir=$(mktemp -d -p /run/lab) && mkfifo $dir/pid && touch $dir/log &&
            start-stop-daemon -S -b -p $dir/none -x /bin/sh -- -c {quote(outer)} $dir &&
            echo $dir $(cat $dir/pid)
        """
        self._dir, pid = guest.run(script, user=user).stdout.split()
        self.pid = int(pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop("KILL")

    def log(self) -> str:
        """Its standard output and error so far."""
        return self._guest.read(f"{self._dir}/log")

    def poll(self) -> int | None:
        """Its exit code, or `None` while it runs."""
        status = self._guest.run(f"cat {self._dir}/status", check=False).stdout
        return int(status) if status else None

    def wait(self, timeout: float = 120) -> int:
        self._guest.wait_until(f"[ -s {self._dir}/status ]", timeout=timeout)
        return int(self._guest.read(f"{self._dir}/status"))

    def stop(self, signal: str = "TERM", timeout: float = 120) -> int:
        """Signal it, unless it has ended, and return its exit code."""
        self._guest.run(f"[ -s {self._dir}/status ] || kill -{signal} {self.pid}", check=False)
        return self.wait(timeout)
