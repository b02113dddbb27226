"""A running guest."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from shlex import quote
from typing import Self

from .channel import Channel, Result
from .host import LabError
from .initramfs import USERS
from .machine import Machine
from .process import Process

BOOT_SECONDS = 120
CANCEL_SECONDS = 10
IDLE_SECONDS = 60
# futex, restart_syscall and ppoll, on x86-64.
SLEEPING_SYSCALLS = {"202", "219", "271"}


class Guest(Machine):
    """Boots when its `with` block starts, and is gone when it ends. Timeouts are host seconds."""

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="steadyd-lab-")))
            self._console = scratch / "console.log"
            ours, theirs = socket.socketpair()
            self._channel = Channel(stack.enter_context(ours))
            with theirs, self._console.open("wb") as console:
                self._qemu = subprocess.Popen(
                    self.qemu_command(scratch, theirs.fileno()),
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=console,
                    stderr=console,
                )
            stack.callback(self._qemu.wait)
            stack.callback(self._qemu.kill)
            try:
                self._channel.receive(BOOT_SECONDS)
            except OSError as error:
                raise self.failure(f"Linux {self.kernel} did not boot: {error}") from None
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def run(
        self,
        command: str,
        *,
        timeout: float = 240,
        check: bool = True,
        user: str = "root",
        stdin: bytes = b"",
    ) -> Result:
        """Run a busybox shell command. One that times out is killed, and the guest lives on."""
        try:
            self._channel.send(USERS[user], command.encode(), stdin, timeout)
            try:
                result = self._channel.receive(timeout)
                problem = f"exited with {result.code}" if check and result.code else None
            except TimeoutError:
                self._channel.cancel()
                result = self._channel.receive(CANCEL_SECONDS)
                problem = f"did not finish in {timeout:g} s"
        except OSError as error:
            # A late reply would be taken for the next command's.
            self._qemu.kill()
            raise self.failure(f"the guest stopped answering at `{command}`: {error}") from None
        if problem:
            raise self.failure(f"`{command}` {problem}\n{result.stdout}{result.stderr}")
        return result

    def start(self, command: str, *, user: str = "root") -> Process:
        """Start one program, with any `NAME=value` before it, in the background."""
        return Process(self, command, user)

    def read(self, path: str) -> str:
        return self.run(f"cat {quote(path)}").stdout

    def write(self, path: str, content: str | bytes) -> None:
        """Write a file in place, making its directory. Kernel settings can be written too."""
        data = content.encode() if isinstance(content, str) else content
        # Not cat, whose sendfile many kernel files refuse.
        self.run(
            f"mkdir -p {quote(str(Path(path).parent))} && dd bs=64k >{quote(path)}", stdin=data
        )

    def sleep(self, seconds: float) -> None:
        """Let guest time pass. Under icount `time.sleep` does not."""
        self.run(f"sleep {seconds}", timeout=240 + 2 * seconds)

    def wait_until(self, condition: str, *, timeout: float = 120) -> None:
        """Repeat a shell command until it succeeds."""
        self.run(f"until {{ {condition}\n}} >/dev/null 2>&1; do sleep 0.1; done", timeout=timeout)

    def pause(self, seconds: float) -> None:
        """Freeze the whole machine while its clock runs on, as a hypervisor can.

        It waits for an idle moment. A task that was waiting for a CPU would have the pause counted
        as more of that wait.
        """
        if self.icount is not None:
            raise LabError("a guest under icount cannot notice a pause")
        deadline = time.monotonic() + IDLE_SECONDS
        while time.monotonic() < deadline:
            with self._frozen():
                if self._is_idle():
                    time.sleep(seconds)
                    return
            time.sleep(0.01)
        raise self.failure(f"the guest had no idle moment to pause in for {IDLE_SECONDS} s")

    @contextmanager
    def _frozen(self) -> Iterator[None]:
        self._qemu.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, self._qemu.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            yield
        finally:
            self._qemu.send_signal(signal.SIGCONT)

    def _is_idle(self) -> bool:
        """Whether every thread of the frozen QEMU was asleep, as when the guest's CPUs halt."""
        threads = Path(f"/proc/{self._qemu.pid}/task").glob("*/syscall")
        return all(thread.read_text().split()[0] in SLEEPING_SYSCALLS for thread in threads)

    def console(self) -> str:
        return self._console.read_text(errors="replace")

    def failure(self, message: str) -> LabError:
        """An error that ends with the console, where panics and OOM kills show."""
        tail = "\n".join(self.console().splitlines()[-60:])
        return LabError(f"{message}\n--- console of Linux {self.kernel} ---\n{tail}")
