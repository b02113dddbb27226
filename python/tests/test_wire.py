import json
import os
import socket
from types import SimpleNamespace

import fakes
import pytest

from steadyd import _wire
from steadyd._framework import ALLOCATOR_VARIABLES, launcher_rank
from steadyd._loaders import Wait
from steadyd._paddle import Paddle
from steadyd._reporter import Reporter
from steadyd._torch import Torch


def reporter_of(*frameworks):
    reporter = Reporter()
    reporter._frameworks = list(frameworks)
    return reporter


def test_a_process_that_only_imported_a_framework_has_nothing_to_report():
    assert reporter_of(Torch(fakes.torch(initialized=False))).report() is None


def test_the_framework_that_holds_a_gpu_is_the_one_reported():
    reporter = reporter_of(Torch(fakes.torch(initialized=False)), Paddle(fakes.paddle({0: (1, 2)})))
    report = reporter.report()
    assert set(report) == {"framework", "version", "allocator", "devices", "profile"}
    assert (report["framework"], report["version"]) == ("paddle", "3.3.1")


def test_a_broken_framework_still_leaves_the_steps():
    reporter = reporter_of(Torch(SimpleNamespace(__version__="9.0")))
    reporter.steps.mark_by_hand()
    assert set(reporter.report()) == {"framework", "version", "steps", "profile"}


def test_only_allocator_variables_leave_the_process(monkeypatch):
    monkeypatch.setenv("API_TOKEN", "secret")
    monkeypatch.setenv("FLAGS_gpu_memory_limit_mb", "\udcff" + "9" * 600)
    datagram = _wire.encode(reporter_of(Torch(fakes.torch())).report())
    environment = json.loads(datagram.decode())["allocator"]["environment"]
    assert environment == {"FLAGS_gpu_memory_limit_mb": "?" + "9" * 511}
    assert b"null" not in datagram


@pytest.mark.parametrize(
    ("character", "is_kept"), [("x", True), ("\x01", False), ("\U0001f600", False)]
)
def test_the_largest_report_fits_in_a_datagram(monkeypatch, clock, character, is_kept):
    for name in ALLOCATOR_VARIABLES:
        monkeypatch.setenv(name, character * 1000)
    torch = fakes.torch()
    torch.cuda.stats = [dict.fromkeys(fakes.STATS, 10**12)] * 16
    reporter = reporter_of(Torch(torch))
    reporter.report()
    for index in range(16):
        clock.now += 60
        torch.cuda.observers[0](index, 10**12, 0, 0)
    owners = [Reporter() for _ in range(9)]
    for owner in owners:
        loader = reporter.loaders.of(owner)
        loader.settings = {
            "workers": 64,
            "pin_memory": False,
            "prefetch_factor": 2,
            "persistent_workers": False,
        }
        loader.batches = loader.batch_bytes = 10**10
        reporter.loaders.begin(Wait(0.123456, loader, True))
    for _ in range(100):
        clock.now += 10.123457
        reporter.steps.mark_by_hand()
    datagram = _wire.encode(reporter.report())
    report = json.loads(datagram)
    assert len(datagram) <= 16384
    assert [len(report["devices"]), len(report["loaders"])] == [16, 8]
    assert ("environment" in report["allocator"]) == is_kept


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (
            {"RANK": "3", "WORLD_SIZE": "8", "SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1"},
            (3, 8),
        ),
        ({"PADDLE_TRAINER_ID": "1", "PADDLE_TRAINERS_NUM": "2"}, (1, 2)),
        ({"RANK": "-1", "WORLD_SIZE": "1"}, None),
        ({"RANK": "first", "WORLD_SIZE": "1"}, None),
        ({"RANK": "0"}, None),
    ],
)
def test_the_rank_comes_from_the_innermost_launcher(monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert launcher_rank() == expected


def test_a_chosen_socket_replaces_the_defaults(monkeypatch, socket_path):
    monkeypatch.setenv("XDG_RUNTIME_DIR", "/run/user/7")
    assert _wire.socket_paths() == [str(socket_path)]
    monkeypatch.delenv("STEADYD_SOCKET")
    assert _wire.socket_paths() == [
        "/run/steadyd/reporter.sock",
        "/run/user/7/steadyd/reporter.sock",
    ]


def test_a_missing_or_dead_socket_is_passed_over(daemon, socket_path):
    dead = str(socket_path.with_name("dead"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as gone:
        gone.bind(dead)
    _wire.send(b"hello", [f"{dead}.missing", dead, str(socket_path)])
    assert daemon.recv(100) == b"hello"


def test_a_full_socket_drops_datagrams_and_says_nothing(daemon, socket_path, capfd):
    for _ in range(5000):
        _wire.send(b"early", [str(socket_path)])
    received = 0
    with pytest.raises(BlockingIOError):
        while daemon.recv(100):
            received += 1
    assert 0 < received < 5000
    assert capfd.readouterr() == ("", "")


def test_a_path_too_long_for_an_address_works_and_leaks_nothing(daemon, socket_path):
    long = socket_path.with_name("x" * 200)
    socket_path.rename(long)
    descriptors = os.listdir("/proc/self/fd")
    _wire.send(b"hello", [str(long)])
    assert daemon.recv(100) == b"hello"
    assert os.listdir("/proc/self/fd") == descriptors
