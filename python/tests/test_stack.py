"""Real stacks of a second thread. Libraries are source text compiled under their real paths."""

import functools
import gc
import os
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from steadyd import _stack
from steadyd._loaders import Loaders, Wait
from steadyd._sampler import Sampler

SITE = "/env/lib/python3.12/site-packages/"


def function(path, name, body="inner()"):
    """A function in that file, whose line 2 is `body`."""
    scope = {}
    source = f"def {name}(inner, gpu):\n    {body}"
    exec(compile(source, path if path.startswith(("/", "<")) else SITE + path, "exec"), scope)
    return scope[name]


@contextmanager
def blocked_in(*functions):
    """A thread that has called these, outermost first, and is blocked in native code."""
    lock = threading.Lock()
    lock.acquire()
    block = functools.partial(lock.acquire, True, 30)
    gpu = SimpleNamespace(item=block, to=lock.acquire, synchronize=block, wait=block, other=block)
    gpu.input = block
    call = block
    for each in reversed(functions):
        call = functools.partial(each, call, gpu)
    thread = threading.Thread(target=call)
    thread.start()
    deadline = time.monotonic() + 10
    while (frame := _stack.current_frames()[thread.ident]).f_code is not functions[-1].__code__:
        assert time.monotonic() < deadline
        time.sleep(0.001)
    try:
        yield thread, frame
    finally:
        lock.release()
        thread.join()


MAIN = function("/home/ann/secret/train.py", "main")
DRAW = function("/home/ann/secret/train.py", "draw")
CALL = function("torch/nn/modules/module.py", "_call_impl")
SAVE = function("torch/serialization.py", "save")
REDUCE = function("torch/distributed/distributed_c10d.py", "all_reduce")
NEXT = function("torch/utils/data/dataloader.py", "__next__")
COMPILE = function("torch/_dynamo/convert_frame.py", "_compile")
TRACE = function("torch/fx/interpreter.py", "run_node")
BACKWARD = function("torch/autograd/__init__.py", "backward")


def standard(file, name):
    return function(f"{os.path.dirname(os.__file__)}/{file}", name)


def own(body):
    return function("/home/ann/train.py", "main", body)


@pytest.mark.parametrize(
    ("functions", "activity", "place"),
    [
        ([MAIN, DRAW], "host_code", "draw"),
        ([MAIN, DRAW, function("matplotlib/figure.py", "savefig")], "host_code", "draw"),
        ([MAIN, function("torch/utils/tensorboard/writer.py", "add_image")], "host_code", "main"),
        ([MAIN, SAVE], "checkpoint", "main"),
        ([MAIN, function("safetensors/torch.py", "save_file")], "checkpoint", "main"),
        ([MAIN, function("deepspeed/engine.py", "save_checkpoint"), REDUCE], "checkpoint", "main"),
        ([MAIN, function("paddle/framework/io.py", "save")], "checkpoint", "main"),
        ([MAIN, function("torch/serialization.py", "load")], "host_code", "main"),
        ([MAIN, function("/job/io.py", "save_checkpoint")], "host_code", "save_checkpoint"),
        ([MAIN, function("torch/storage.py", "__reduce__"), SAVE], "host_code", "main"),
        ([MAIN, CALL, COMPILE], "compile", "main"),
        ([MAIN, COMPILE, *[TRACE] * 40, DRAW], "compile", "draw"),
        ([MAIN, *[TRACE] * 40, CALL], "model", "main"),
        ([MAIN, function("<string>", "__init__")], "host_code", "main"),
        ([MAIN, function("<ipython-input-3-9f>", "draw")], "host_code", "draw"),
        ([MAIN, function("torch/_dynamo/eval_frame.py", "_fn")], "model", "main"),
        ([MAIN, NEXT, DRAW], "input", "draw"),
        ([MAIN, function("webdataset/pipeline.py", "iterator")], "input", "main"),
        ([MAIN, REDUCE], "peers", "main"),
        ([MAIN, CALL], "model", "main"),
        ([MAIN, CALL, function("/job/net.py", "forward"), DRAW], "forward", "draw"),
        ([MAIN, CALL, function("timm/resnet.py", "forward")], "forward", "forward"),
        # As under Lightning, where the whole step is the optimizer's closure.
        ([MAIN, function("torch/optim/adam.py", "step"), DRAW], "host_code", "draw"),
        ([MAIN, function("torch/cuda/__init__.py", "synchronize")], "sync", "main"),
        ([own("print(gpu.item())")], "copy", "main"),
        ([own("gpu.to(True, timeout=30)")], "copy", "main"),
        ([own("gpu.synchronize()")], "sync", "main"),
        ([own("gpu.item, len(''); gpu.other()")], "host_code", "main"),
        ([own("gpu.other().real and inner.item")], "host_code", "main"),
        ([function("ipykernel/kernelapp.py", "start")], None, None),
        ([MAIN, standard("pdb.py", "_cmdloop"), standard("cmd.py", "cmdloop")], None, None),
        ([MAIN, standard("socketserver.py", "serve_forever")], None, None),
        ([MAIN, standard("pickle.py", "save_state")], "host_code", "main"),
        ([own("gpu.input()")], None, None),
    ],
)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_stack_says_what_the_trainer_does_and_where(functions, activity, place):
    with blocked_in(*functions) as (_, frame):
        sample = _stack.read(frame, frozenset([""]))
    assert (sample.activity, sample.place and sample.place[0]) == (activity, place)


def test_a_place_has_no_folder():
    with blocked_in(MAIN, DRAW) as (_, frame):
        assert _stack.read(frame, frozenset([""])).place == ("draw", "train.py", 2)


def test_only_a_loader_that_is_no_data_loader_is_named():
    nodes = function("torchdata/nodes/loader.py", "__next__")
    for functions, expected in (([nodes], "torchdata"), ([nodes, NEXT], None), ([NEXT], None)):
        with blocked_in(MAIN, *functions) as (_, frame):
            assert _stack.read(frame, frozenset([""])).other_loader == expected


def test_the_library_that_runs_the_loop_is_the_job_and_the_notebook_around_it_is_not():
    notebook, trainer = function("IPython/core.py", "run"), function("transformers/t.py", "train")
    with blocked_in(notebook, MAIN, trainer, CALL) as (_, frame):
        packages = _stack.loop_packages(frame)
    assert packages == {"", "transformers"}
    with blocked_in(MAIN, trainer, function("wandb/run.py", "log")) as (_, frame):
        assert _stack.read(frame, packages).place == ("train", "t.py", 2)


@pytest.mark.parametrize(
    ("functions", "has_peers", "pending", "activity"),
    [
        ([MAIN, BACKWARD], True, True, "peers"),
        ([MAIN, BACKWARD], True, False, "model"),
        ([MAIN, BACKWARD], True, None, None),
        ([MAIN, BACKWARD], False, True, "model"),
        ([own("gpu.wait()")], True, None, "peers"),
        ([own("gpu.wait()")], False, None, "host_code"),
    ],
)
def test_a_wait_for_peers_is_claimed_only_where_it_shows(functions, has_peers, pending, activity):
    sampler, framework = Sampler(), SimpleNamespace(waits_in_backward=lambda: pending)
    with blocked_in(*functions) as (thread, _):
        sampler._thread = thread.ident
        assert sampler.sample(framework, has_peers, lambda: False).activity == activity


@pytest.mark.parametrize(
    ("file", "is_loading", "activity"),
    [
        ("queue.py", True, "input"),
        ("queue.py", False, "host_code"),
        ("concurrent/futures/_base.py", True, "host_code"),
    ],
)
def test_a_wait_for_a_thread_that_prefetches_is_a_wait_for_the_loader(file, is_loading, activity):
    sampler = Sampler()
    with blocked_in(MAIN, standard(file, "get"), standard("threading.py", "wait")) as (thread, _):
        sampler._thread = thread.ident
        assert sampler.sample(None, False, lambda: is_loading).activity == activity


@pytest.mark.parametrize(("was_loading", "activity"), [(True, "input"), (False, None)])
def test_a_loader_that_only_ended_anothers_hold_on_the_gil_is_not_blamed(was_loading, activity):
    sampler = Sampler()
    with blocked_in(MAIN, NEXT) as (thread, _):
        sampler._thread = thread.ident
        assert sampler.sample(None, False, lambda: was_loading).activity == activity


def test_a_wait_covers_only_the_moments_between_its_start_and_its_end():
    loaders, wait = Loaders(), Wait(time.monotonic(), None, False)
    loaders.begin(wait)
    during = time.monotonic()
    assert (loaders.was_waiting(wait.start - 1), loaders.was_waiting(during)) == (False, True)
    loaders.end(wait)
    assert (loaders.was_waiting(during), loaders.was_waiting(during + 60)) == (True, False)


@pytest.mark.parametrize("enabled", [True, False])
def test_reading_the_frames_leaves_the_collector_as_it_was(enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        _stack.current_frames()
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
