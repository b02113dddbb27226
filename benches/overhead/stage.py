"""Starts the programs that are measured, and ends them."""

import ctypes
import fcntl
import os
import shutil
import socket
import struct
import subprocess
from contextlib import ExitStack
from pathlib import Path

from harness import Daemon, Node, binary, build_standin, free_address, public_directory
from harness.users import unprivileged

HERE = Path(__file__).parent
CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def leave_the_network() -> None:
    """nvitop-exporter connects a socket to an outside address, to learn the machine's own."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
        reason = os.strerror(ctypes.get_errno())
        raise SystemExit(f"error: cannot make a network namespace: {reason}; run this as root")
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


class Stage(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.programs = self.enter_context(public_directory())
        # Optimised, so that the stand-in's own cost hides as little as it can.
        build_standin(self.programs, "--release")
        leave_the_network()

    def compile(self, source: str, name: str) -> Path:
        flags = ("-O2", "-Wall", "-Wextra", "-Werror", "-static")
        subprocess.run(["cc", *flags, "-o", self.programs / name, HERE / source], check=True)
        return self.programs / name

    def node(self) -> Node:
        """Each has its own copy of the binary, or they would share its pages and their PSS."""
        copy = Path(shutil.copy(binary(), self.enter_context(public_directory()) / "steadyd"))
        return self.enter_context(Node(copy, self.programs))

    def spawn(self, *command: str | Path) -> int:
        process = subprocess.Popen([*unprivileged(), *command])
        self.callback(process.wait)
        self.callback(process.kill)
        return process.pid

    def spawn_family(self, *command: str | Path) -> list[int]:
        """Its pid, then those that it prints."""
        process = subprocess.Popen([*unprivileged(), *command], stdout=subprocess.PIPE)
        self.callback(process.wait)
        self.callback(process.kill)
        assert process.stdout
        with process.stdout as printed:
            return [process.pid, *map(int, printed.read().split())]

    def node_exporter(self) -> Daemon:
        address = free_address()
        # Debian turns the systemd collector on. It is off in the makers' own build.
        flags = [f"--web.listen-address={address}", "--no-collector.systemd"]
        return self._serve([*unprivileged(), "prometheus-node-exporter", *flags], address, None)

    def nvitop(self, node: Node) -> Daemon:
        address = free_address()
        flags = ["--hostname=bench", f"--port={address.rpartition(':')[2]}", "--interval=1"]
        return self._serve(["nvitop-exporter", *flags], address, node.env)

    def _serve(self, command: list[str], address: str, env: dict[str, str] | None) -> Daemon:
        server = self.enter_context(Daemon(command, address, env))
        server.wait_until("its metrics", lambda: server.get("/metrics"))
        return server
