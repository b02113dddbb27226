"""The host's end of the serial line to `inside/agent`, whose source describes the protocol."""

import socket
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    """A finished command. As in a shell, death by signal N gives the code 128 + N."""

    code: int
    raw_stdout: bytes
    stderr: str

    @property
    def stdout(self) -> str:
        return self.raw_stdout.decode(errors="replace")


class Channel:
    def __init__(self, line: socket.socket) -> None:
        self._line = line
        self._received = b""

    def send(self, uid: int, command: bytes, stdin: bytes, timeout: float) -> None:
        self._line.settimeout(timeout)
        self._line.sendall(b"%d %d %d\n" % (uid, len(command), len(stdin)) + command + stdin)

    def cancel(self) -> None:
        self._line.sendall(b"\n")

    def receive(self, timeout: float) -> Result:
        """Wait for a reply. After a `TimeoutError` the same reply can be waited for again."""
        deadline = time.monotonic() + timeout
        while (result := self._take()) is None:
            self._line.settimeout(max(deadline - time.monotonic(), 0.001))
            if not (chunk := self._line.recv(1 << 16)):
                raise ConnectionError("QEMU exited")
            self._received += chunk
        return result

    def _take(self) -> Result | None:
        header, newline, body = self._received.partition(b"\n")
        if not newline:
            return None
        code, out, errors = map(int, header.split())
        if len(body) < out + errors:
            return None
        self._received = b""
        return Result(code, body[:out], body[out:].decode(errors="replace"))
