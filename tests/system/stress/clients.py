"""HTTP clients that a library would not let misbehave."""

import socket
from contextlib import ExitStack, suppress
from http.client import HTTPResponse
from pathlib import Path
from resource import RLIMIT_NOFILE, getrlimit, setrlimit

from harness.server import PATIENCE


def request(path: str = "/metrics", *headers: str) -> bytes:
    return "\r\n".join([f"GET {path} HTTP/1.1", "Host: node", *headers, "", ""]).encode()


def response(client: socket.socket) -> tuple[int, bytes]:
    with HTTPResponse(client) as answer:
        answer.begin()
        return answer.status, answer.read()


class Crowd(ExitStack):
    """Connections to one daemon, which are closed at the end of the `with` block."""

    def __init__(self, address: str) -> None:
        super().__init__()
        host, port = address.split(":")
        self._address = (host, int(port))
        _, most = getrlimit(RLIMIT_NOFILE)
        setrlimit(RLIMIT_NOFILE, (most, most))

    def connect(self, sending: bytes = b"") -> socket.socket:
        client = self.enter_context(socket.create_connection(self._address, PATIENCE))
        # A refusal can come before the last byte is sent.
        with suppress(ConnectionError):
            client.sendall(sending)
        return client

    def unread_bytes(self) -> int:
        """What the kernel holds on the daemon's side of its connections, waiting to be sent."""
        rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
        ours = (row for row in rows if int(row[1].split(":")[1], 16) == self._address[1])
        return sum(int(row[4].split(":")[0], 16) for row in ours)
