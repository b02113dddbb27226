import os
import socket

import pytest

from steadyd import _framework, _iterators, _loaders, _steps, _torch_cuda


@pytest.fixture(autouse=True)
def socket_path(tmp_path_factory, monkeypatch):
    """No test sends to a real daemon, or sees the caller's rank or allocator settings."""
    for name in (*_framework.ALLOCATOR_VARIABLES, *sum(_framework.RANK_VARIABLES, ())):
        monkeypatch.delenv(name, raising=False)
    path = tmp_path_factory.mktemp("run") / "reporter.sock"
    monkeypatch.setenv("STEADYD_SOCKET", os.fspath(path))
    return path


@pytest.fixture
def daemon(socket_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(os.fspath(socket_path))
        listener.setblocking(False)
        yield listener


class Clock:
    now = 100.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for module in (_iterators, _loaders, _steps, _torch_cuda):
        monkeypatch.setattr(module, "monotonic", clock)
    return clock
