"""`steadyd why --watch`, on a terminal and in a pipe."""

import json
import os
import pty
import select
import signal
import subprocess
import termios
from contextlib import contextmanager

import pytest

from harness import wait_until

SECOND_SCREEN, FIRST_SCREEN, HOME = "\x1b[?1049h", "\x1b[?1049l", "\x1b[H"


@contextmanager
def watching(node, *flags, stdout=subprocess.PIPE):
    command = node.command("why", "--watch", *flags)
    with subprocess.Popen(command, env=node.env, stdout=stdout, text=True) as watch:
        try:
            yield watch
        finally:
            watch.kill()


def first(watch, holds):
    """Among the next minute's answers."""
    return next(each for _ in range(60) if holds(each := json.loads(watch.stdout.readline())))


def test_a_terminal_is_redrawn_within_its_height_and_given_back(node):
    node.load_scenario("busy-8gpu")
    node.start()
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (6, 60))
    shown = bytearray()

    def has_shown(text, times):
        while select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 1 << 16))
        return shown.count(text.encode()) >= times

    with watching(node, stdout=theirs) as watch:
        wait_until("three screens", lambda: has_shown(HOME, 3))
        watch.send_signal(signal.SIGINT)
        assert watch.wait(30) == 0
    assert has_shown(FIRST_SCREEN, 1)
    os.close(ours)
    os.close(theirs)
    start, *screens = shown.decode().split(HOME)
    assert start.startswith(SECOND_SCREEN) and screens[-1].endswith(FIRST_SCREEN)
    assert all("Last " in screen and screen.count("\n") < 6 for screen in screens)
    assert "There is more below" in screens[-1]


def test_a_pipe_gets_an_answer_a_line_across_a_restart_until_it_is_closed(node):
    node.load_scenario("busy-8gpu")
    daemon = node.start()
    with watching(node, "--json") as watch:
        assert first(watch, lambda why: why["gpus"] == 8)["since_seconds"] == 60
        daemon.stop()
        assert first(watch, lambda why: "error" in why)
        node.start()
        assert first(watch, lambda why: why.get("gpus") == 8)
        watch.stdout.close()
        assert watch.wait(30) == 0


def test_with_no_daemon_it_samples_by_itself(node):
    node.load_scenario("busy-8gpu")
    with watching(node, "--json") as watch:
        assert first(watch, lambda why: why["window_seconds"] >= 2)["gpus"] == 8
        watch.terminate()
        assert watch.wait(30) == 0


@pytest.mark.parametrize("flag", ["--from=a.rec", "--workload=44"])
def test_what_cannot_be_watched_is_refused(node, flag):
    node.start()
    result = node.run("why", "--watch", flag)
    assert (result.returncode, result.stdout) == (2, "") and result.stderr.startswith("error")
