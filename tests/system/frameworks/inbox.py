"""A socket that stands where the daemon's would, and keeps what arrives."""

import json
import socket
import struct
import threading
from pathlib import Path
from typing import Any

Report = dict[str, Any]


class Inbox:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._received: list[tuple[int, bytes]] = []
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self._socket.bind(str(path))
        # The kernel queues as few as 10 datagrams, so they are read as they come.
        self._thread = threading.Thread(target=self._receive, daemon=True)
        self._thread.start()

    def _receive(self) -> None:
        while True:
            data, control, _, _ = self._socket.recvmsg(1 << 16, socket.CMSG_SPACE(12))
            if not data:
                return
            pid, _, _ = struct.unpack("iII", control[0][2])
            self._received.append((pid, data))

    def close(self) -> dict[int, list[Report]]:
        """Stop listening, and return the reports by the pid that the kernel says sent them."""
        if self._thread.is_alive():
            self._socket.sendto(b"", str(self.path))
            self._thread.join()
            self._socket.close()
            self.path.unlink()
        reports: dict[int, list[Report]] = {}
        for pid, data in self._received:
            reports.setdefault(pid, []).append(json.loads(data))
        return reports
