"""What a function is for, judged by its file and its name. Each is judged once."""

from __future__ import annotations

import dis
import os
import re
import sys
from types import CodeType

# What a trainer can be doing. `docs/inside.md` says what each means.
CHECKPOINT, COMPILE, GC, INPUT, PEERS = "checkpoint", "compile", "gc", "input", "peers"
HOST, FORWARD, MODEL, COPY, SYNC = "host_code", "forward", "model", "copy", "sync"
ACTIVITIES = (CHECKPOINT, COMPILE, GC, INPUT, PEERS, HOST, FORWARD, MODEL, COPY, SYNC)
# Roles that only help to tell those apart.
BACKWARD, PICKLE = "backward", "pickle"
# It waits for a person or a client, as at a debugger's prompt.
REST = "rest"

# The owners of code that is in no installed package.
OWN, PYTHON = "", "<python>"
FRAMEWORKS = frozenset(("torch", "paddle"))
PLUMBING = FRAMEWORKS | {PYTHON, "steadyd"}

MAX_KNOWN = 8192
MAX_NAME = 64

# The first row whose patterns match a library's path and function gives the role.
_ROLES = [
    (role, re.compile(path), re.compile(function))
    for role, path, function in (
        # Pickling a tensor, as for a queue, calls `torch.save` too.
        (PICKLE, r"torch/storage\.py", "__reduce__"),
        (REST, f"{PYTHON}/(pdb|code|socketserver)", "_cmdloop|interact|serve_forever"),
        (
            REST,
            "debugpy/|_pydevd_|IPython/.*debugger|ipykernel/",
            "do_wait_suspend|cmdloop|raw_input",
        ),
        (CHECKPOINT, r"torch/serialization\.py|paddle/framework/io\.py", "(async_)?save"),
        (CHECKPOINT, "safetensors/|(torch|paddle)/distributed/.*checkpoint", r"(async_)?save\w*"),
        (CHECKPOINT, "[^<]", "_?save_(checkpoint|pretrained|model|state)"),
        (COMPILE, r"torch/_dynamo/convert_frame\.py", "_compile"),
        (COMPILE, r"torch/_inductor/compile_fx\.py", "compile_fx(_inner)?"),
        (COMPILE, r"paddle/jit/", "_build_once|start_translate"),
        (INPUT, r"torch/utils/data/|paddle/io/|torchdata/|webdataset/|nvidia/dali/", ".*"),
        (INPUT, r"datasets/iterable_dataset\.py|ffcv/|grain/|litdata/|ray/data/|spdl/", ".*"),
        (SYNC, r"(torch|paddle)/", "synchronize"),
        (PEERS, r"torch/distributed/distributed_c10d\.py", r"(?!get_|is_|_)\w+"),
        (PEERS, r"paddle/distributed/communication/", r"(?!get_|is_|_)\w+"),
        (BACKWARD, r"torch/autograd/__init__\.py|paddle/(base|autograd)/", "backward|grad"),
        (MODEL, "torch/(nn|autograd|optim|amp|fx|_dynamo|_inductor|_functorch|distributed)/", ".*"),
        (MODEL, r"torch/(functional|_ops|utils/checkpoint)\.py|torch/_generated", ".*"),
        (MODEL, "paddle/(nn|tensor|optimizer|amp|autograd|jit|distributed)/", ".*"),
    )
]
_PIPELINE = re.compile("/(pipelining|pipeline_parallel|runtime/pipe)[/.]")
_COMPILER = re.compile("torch/(fx|_dynamo|_inductor|_functorch|_subclasses)/")
_POINT_TO_POINT = frozenset(("send", "recv", "isend", "irecv", "batch_isend_irecv"))
_INSTALLED = re.compile(".*/(?:site|dist)-packages/(.+)")
_GENERATED = re.compile("<eval_with_key>|.*/torchinductor_")
# Code with no file was made by a library, as a dataclass's methods are, unless it was typed.
_TYPED = ("<stdin>", "<python-input", "<ipython-input")
# The standard library, and the scripts that pip writes to start a package.
_STANDARD = ("<", os.path.dirname(os.__file__) + "/", os.path.join(sys.prefix, "bin/"))

# Native calls leave no frame, so only the caller's bytecode shows them.
_BLOCKING = {
    **dict.fromkeys(("item", "tolist", "cpu", "numpy", "to", "cuda", "nonzero", "float"), COPY),
    "synchronize": SYNC,
    "wait": PEERS,
    "input": REST,
}
_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL", "LOAD_NAME")


class Function:
    __slots__ = ("_waits", "code", "file", "is_compiler", "is_pipeline", "name", "package", "role")

    def __init__(self, code: CodeType) -> None:
        self.code = code  # Kept, so that its id stays its own.
        self.name = code.co_name[:MAX_NAME]
        self.file = os.path.basename(code.co_filename)[-MAX_NAME:]
        path = _library_path(code.co_filename)
        self.package = path.partition("/")[0]
        self.role = _role(path, code.co_name) if path else None
        self.is_compiler = bool(_COMPILER.match(path))
        self.is_pipeline = bool(_PIPELINE.search(code.co_filename)) or (
            self.role == PEERS and self.name in _POINT_TO_POINT
        )
        self._waits: list[tuple[range, str]] | None = None

    def blocked_in(self, offset: int) -> str | None:
        """The kind of native call that the instruction at `offset` makes, if that can block."""
        if self._waits is None:
            self._waits = _blocking_calls(self.code)
        for offsets, activity in self._waits:
            if offset in offsets:
                return activity
        return None


known: dict[int, Function] = {}


def learn(code: CodeType) -> Function:
    if len(known) >= MAX_KNOWN:
        known.clear()
    function = known[id(code)] = Function(code)
    return function


def _library_path(file: str) -> str:
    """As in `torch/nn/functional.py`. It is empty for the job's own files."""
    if installed := _INSTALLED.match(file):
        return installed[1]
    if _GENERATED.match(file):
        return "torch/_generated"
    # Any of these may be run from a checkout.
    for name in (*FRAMEWORKS, "steadyd"):
        folder = os.path.dirname(getattr(sys.modules.get(name), "__file__", None) or "")
        if folder and file.startswith(folder + "/"):
            return name + file[len(folder) :]
    if file.startswith(_TYPED) or (file == "<string>" and sys.argv[:1] == ["-c"]):
        return OWN
    return f"{PYTHON}/{os.path.basename(file)}" if file.startswith(_STANDARD) else OWN


def _role(path: str, name: str) -> str | None:
    for role, paths, names in _ROLES:
        if paths.match(path) and names.fullmatch(name):
            return role
    return None


def _blocking_calls(code: CodeType) -> list[tuple[range, str]]:
    """From each load of such a name to the end of the call that follows it."""
    if _BLOCKING.keys().isdisjoint(code.co_names):
        return []
    calls = []
    loaded: tuple[int, str] | None = None
    is_called = False
    for instruction in dis.get_instructions(code):
        if loaded and is_called:
            calls.append((range(loaded[0], instruction.offset), loaded[1]))
            loaded = None
        operation = instruction.opname
        if operation in _LOADS and instruction.argval in _BLOCKING:
            loaded = instruction.offset, _BLOCKING[instruction.argval]
        is_called = operation.startswith("CALL")
    return calls
