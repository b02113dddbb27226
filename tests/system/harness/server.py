"""A program that serves HTTP on loopback for the length of a test."""

import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

T = TypeVar("T")

# Long, because a busy machine must not fail a test.
PATIENCE = 60.0


def wait_until(what: str, probe: Callable[[], T | None], timeout: float = PATIENCE) -> T:
    """Repeat `probe` until it returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(0.05)
    return result


def get(url: str) -> str:
    # A proxy from the environment could not reach loopback.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, timeout=PATIENCE) as response:
        body: bytes = response.read()
    return body.decode()


def free_address() -> str:
    """For a server that cannot tell which port it picked."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


class Server:
    """Starts at once, and stops at the end of its `with` block."""

    def __init__(
        self, command: Sequence[str | Path], address: str = "", env: Mapping[str, str] | None = None
    ) -> None:
        self.address = address
        descriptor, name = tempfile.mkstemp(prefix="steadyd-test-", suffix=".log")
        self._log = Path(name)
        with open(descriptor, "wb") as log:
            self.process = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        # pytest shows this only for a test that failed.
        print(self.log())
        self._log.unlink()

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def get(self, path: str) -> str:
        return get(f"http://{self.address}{path}")

    def wait_until(self, what: str, probe: Callable[[], T | None]) -> T:
        """Like `wait_until`, but tries again after a refusal, and gives up if the server ends."""

        def attempt() -> T | None:
            if self.process.poll() is not None:
                raise RuntimeError(f"it exited with {self.process.returncode}:\n{self.log()}")
            try:
                return probe()
            except OSError:
                return None

        return wait_until(what, attempt)

    def stop(self) -> int:
        self.process.terminate()
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()
