"""tests/hardware/check.py --torch, with the real reporter and daemon around a fake PyTorch."""

import subprocess

import pytest

from harness import ROOT
from harness.users import unprivileged
from test_hardware_check import SMI, differing, place_for_recording

pytestmark = pytest.mark.deadline

# The reporter's own fakes, whose names python/tests holds to PyTorch's source.
TORCH = """
import os
import fakes

globals().update(vars(fakes.torch()))
cuda.stats = [dict(fakes.STATS)]
cuda.properties["uuid"] = os.environ["CUDA_VISIBLE_DEVICES"].removeprefix("GPU-")
uint8 = None

def empty(size, dtype, device):
    if size > cuda.properties["total_memory"]:
        raise RuntimeError("CUDA out of memory")
"""


@pytest.fixture
def check(node, steadyd):
    def run(change=""):
        node.load_scenario("consumer")
        for file in ROOT.glob("python/src/steadyd/*.py"):
            node.write(f"site/steadyd/{file.name}", file.read_text())
        node.write("site/fakes.py", (ROOT / "python/tests/fakes.py").read_text())
        node.write("site/torch.py", TORCH + change)
        for name in ("check.py", "allocate.py"):
            node.write(name, (ROOT / "tests/hardware" / name).read_text())
        smi = node.write("nvidia-smi", SMI)
        smi.chmod(0o755)
        python = "/usr/bin/python3"
        command = [python, node.root / "check.py", steadyd, "--nvidia-smi", smi, "--torch", python]
        command += ["--recording", place_for_recording(node)]
        env = {**node.env, "PYTHONPATH": str(node.root / "site")}
        return subprocess.run(
            [*unprivileged(), *command], env=env, capture_output=True, text=True, timeout=120
        )

    return run


def test_the_allocator_figures_reach_the_scrape_unchanged(check):
    result = check()
    assert (result.returncode, differing(result)) == (0, set()), result.stderr
    assert "31 of 31 values agree" in result.stdout


def test_a_pool_on_the_wrong_gpu_differs(check):
    result = check("cuda.properties['uuid'] = fakes.UUID")
    assert (result.returncode, len(differing(result))) == (1, 8), result.stderr


def test_it_cannot_pass_without_a_job(check):
    result = check("raise ImportError")
    assert (result.returncode, result.stdout) == (2, "")
    assert "needs PyTorch" in result.stderr
