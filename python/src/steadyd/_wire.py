"""Encodes a report and sends it, without ever waiting for the daemon."""

from __future__ import annotations

import json
import os
import socket

from ._guard import Fields, debug, known

VERSION = 1
MAX_BYTES = 16384
MAX_PATH = 107


def encode(report: Fields) -> bytes:
    datagram = _json({"v": VERSION, **report})
    if len(datagram) > MAX_BYTES:
        # Every other part is small enough at its cap; only escaped text can grow sixfold.
        allocator = known({**report.get("allocator", {}), "environment": None, "config": None})
        report = {**report, "allocator": allocator}
        datagram = _json({"v": VERSION, **report})
    if len(datagram) > MAX_BYTES:
        datagram = _json({"v": VERSION, **known({**report, "profile": None})})
    return datagram


def _json(message: Fields) -> bytes:
    text = json.dumps(message, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    # Variables that are not UTF-8 hold lone surrogates, which strict JSON parsers reject.
    return text.encode(errors="replace")


def socket_paths() -> list[str]:
    if chosen := os.environ.get("STEADYD_SOCKET"):
        return [chosen]
    folders = ["/run", os.environ.get("XDG_RUNTIME_DIR")]
    return [f"{folder}/steadyd/reporter.sock" for folder in folders if folder]


def send(datagram: bytes, paths: list[str]) -> None:
    """Send to the first path where a daemon listens. If its queue is full, drop the datagram."""
    # A new socket each time leaves no descriptor for the job to inherit, close or reuse.
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.setblocking(False)
        for path in paths:
            try:
                _send_to(sender, datagram, path)
                return
            except OSError as error:
                debug(path)
                if isinstance(error, BlockingIOError):
                    return


def _send_to(sender: socket.socket, datagram: bytes, path: str) -> None:
    if len(os.fsencode(path)) <= MAX_PATH:
        sender.sendto(datagram, path)
        return
    handle = os.open(path, os.O_PATH)
    try:
        sender.sendto(datagram, f"/proc/self/fd/{handle}")
    finally:
        os.close(handle)
