"""The replay benchmark writes frames of its own, so it has to follow the recording's format."""

import os
import subprocess
import sys

import pytest

from harness import ROOT


@pytest.mark.slow
def test_its_frames_are_recorded_and_replayed(steadyd):
    env = {**os.environ, "STEADYD_BINARY": str(steadyd), "PYTHONPATH": str(ROOT / "tests/system")}
    command = [sys.executable, ROOT / "benches/replay/replay.py", "--minutes=1"]
    # Its exit status is a verdict on speed, which a busy machine cannot give.
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert "61 frames, " in done.stdout, done.stdout + done.stderr
