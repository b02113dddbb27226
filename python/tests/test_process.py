"""The installed package in a process of its own, with no real framework."""

import json
import os
import socket
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def run(tmp_path):
    def run(source, **env):
        script = tmp_path / "job.py"
        script.write_text(textwrap.dedent(source))
        done = subprocess.run(
            [sys.executable, script],
            env={**os.environ, **env},
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


def step_counts(daemon):
    counts = []
    while True:
        try:
            counts.append(json.loads(daemon.recv(1 << 16))["steps"]["count"])
        except BlockingIOError:
            return counts


@pytest.mark.parametrize(("value", "loaded"), [("1", True), ("0", False), ("", False)])
def test_the_variable_loads_the_reporter_but_no_framework_or_thread(run, daemon, value, loaded):
    source = """
        import sys, threading
        loaded = [name in sys.modules for name in ("steadyd", "torch", "paddle")]
        print(loaded, threading.active_count())
    """
    assert run(source, STEADYD_WATCH=value) == f"[{loaded}, False, False] 1\n"
    assert step_counts(daemon) == []


def test_with_no_daemon_the_job_hears_nothing(run):
    assert run("import steadyd; steadyd.watch(); steadyd.step(); print('done')") == "done\n"


def test_the_debug_variable_says_why_nothing_arrives(run, socket_path):
    output = run("import steadyd, sys; sys.stderr = sys.stdout; steadyd.step()", STEADYD_DEBUG="1")
    assert output.startswith(f"steadyd: {socket_path}: FileNotFoundError")


def test_a_short_job_reports_once_at_exit(run, daemon):
    run("import steadyd\nfor _ in range(4): steadyd.step()")
    assert step_counts(daemon) == [3]


def test_a_daemon_that_restarts_gets_the_totals(socket_path):
    source = "import steadyd, sys; steadyd.step(); steadyd.step(); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", source], stdin=subprocess.PIPE):
        for _ in range(2):
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as daemon:
                daemon.bind(str(socket_path))
                daemon.settimeout(30)
                assert json.loads(daemon.recv(1 << 16))["steps"]["count"] == 1
            socket_path.unlink()


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_child_that_trains_reports_its_own_steps(run, daemon, method):
    run(f"""
        import multiprocessing, steadyd

        def train(marks):
            for _ in range(marks):
                steadyd.step()

        if __name__ == "__main__":
            train(11)
            for marks in (0, 3):
                child = multiprocessing.get_context("{method}").Process(target=train, args=[marks])
                child.start()
                child.join()
    """)
    assert set(step_counts(daemon)) == {2, 10}


def test_a_job_that_cannot_start_threads_runs_on(run, daemon):
    run("""
        import steadyd, threading

        def refuse(self):
            raise RuntimeError("can't start new thread")

        threading.Thread.start = refuse
        steadyd.step()
        steadyd.step()
    """)
    assert step_counts(daemon) == [1]


def test_imports_behave_as_they_would_without_the_reporter(run, tmp_path):
    (tmp_path / "torch.py").write_text("unlike_torch = True")
    (tmp_path / "paddle.py").write_text("raise ImportError('no libcuda')")
    source = """
        import importlib.util, sys
        print(importlib.util.find_spec("torch").loader.get_source("torch"), "torch" in sys.modules)
        import torch
        print(type(torch.__loader__).__name__, type(torch.__spec__.loader).__name__)
        try:
            import paddle
        except ImportError as error:
            print(error)
    """
    assert run(source, STEADYD_WATCH="1") == run(source, STEADYD_WATCH="0") != ""
