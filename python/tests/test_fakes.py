"""The fakes use only names that the installed torch has. Needs torch 2.10 or later."""

import inspect
import itertools
import re
from pathlib import Path

import fakes
import torch

ROOT = Path(torch.__file__).parent


def documented_keys(function):
    """Expands the likes of ``"allocated_bytes.{all,large_pool}.{current,peak}"``."""
    return {
        ".".join(parts)
        for key in re.findall(r'``"([\w.{},]+)"``', function.__doc__)
        for parts in itertools.product(*(part.strip("{}").split(",") for part in key.split(".")))
    }


def test_statistics_have_the_keys_that_torch_documents():
    assert set(fakes.STATS) <= documented_keys(torch.cuda.memory_stats)
    assert set(fakes.HOST_STATS) <= documented_keys(torch.cuda.host_memory_stats)


def test_functions_exist_and_take_the_same_arguments():
    functions = {name: value for name, value in vars(fakes.Cuda).items() if name[0] != "_"}
    assert len(functions) == 8
    for name, fake in functions.items():
        ours = list(inspect.signature(fake).parameters)[1:]
        assert list(inspect.signature(getattr(torch.cuda, name)).parameters)[: len(ours)] == ours


def test_private_functions_and_device_properties_exist():
    stubs = (ROOT / "_C/__init__.pyi").read_text()
    properties = stubs.split("class _CudaDeviceProperties")[1].split("\n\n")[0]
    assert set(fakes.PROPERTIES) <= set(re.findall(r"(\w+):", properties))
    assert torch._C._accelerator_getAllocatorSettings() == ""
    # A CPU build lacks the CUDA bindings, but Dynamo lists them all.
    for name in vars(fakes.torch()._C):
        assert f'"torch._C.{name}"' in (ROOT / "_dynamo/trace_rules.py").read_text()


def test_snapshots_have_the_shape_that_torch_reads():
    source = inspect.getsource(torch.cuda.memory._snapshot)
    source += (ROOT / "cuda/_memory_viz.py").read_text()
    for segment in fakes.SNAPSHOT:
        for block in segment["blocks"]:
            for name in (*segment, *block, block["state"]):
                assert re.search(rf'"{name}"|\b{name}: ', source), name
