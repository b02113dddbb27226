"""Why torch.compile compiles again. Every name here is private, and used only where it exists."""

from __future__ import annotations

import os
import re
import sys
from collections import Counter
from typing import Any

from ._code import MAX_NAME
from ._guard import Fields, known

# PyTorch's own words quote source text and values, so only their kind leaves the process.
KINDS = (
    ("shape", re.compile(r"(size|stride|rank) mismatch|\.(size|stride)\(\)")),
    ("type", re.compile("dtype mismatch|dispatch key|device")),
    ("mode", re.compile(r"GLOBAL_STATE|global_state|requires_grad|\.training")),
    ("object", re.compile("___check_(obj|type)_id| is (not )?None")),
    ("value", re.compile("==")),
)

Recompile = tuple[str, tuple[str, str, int]]


class Recompiles:
    def __init__(self) -> None:
        self._latest: object = None
        self._count = 0
        self._commonest: Fields = {}

    def report(self) -> Fields:
        utils = sys.modules.get("torch._dynamo.utils")
        # PyTorch keeps the last 64.
        compiles: list[Any] = getattr(utils, "get_compilation_metrics", list)()
        if compiles and compiles[-1] is not self._latest:
            seen = [at for at, each in enumerate(compiles) if each is self._latest]
            self._count += sum(map(_is_recompile, compiles[seen[0] + 1 if seen else 0 :]))
            self._latest = compiles[-1]
            for (reason, place), _ in Counter(_reasons(compiles, utils)).most_common(1):
                self._commonest = {"reason": reason, "place": place}
        return known({"count": self._count or None, **self._commonest})


def _is_recompile(metrics: Any) -> bool:
    return bool(getattr(metrics, "cache_size", 0)) and getattr(metrics, "is_forward", True)


def _reasons(compiles: list[Any], utils: Any) -> list[Recompile]:
    told = [(each, getattr(each, "recompile_reason", None)) for each in compiles]
    failures = list(getattr(utils, "guard_failures", {}).items())
    pairs = [(each, reason) for each, reason in told if reason] or [
        (code, reason) for code, reasons in failures[-64:] for reason in reasons[-8:]
    ]
    return [(_kind(str(reason)), _place(code)) for code, reason in pairs]


def _kind(reason: str) -> str:
    guard = re.split("#|\n", reason, maxsplit=1)[0]
    return next((kind for kind, pattern in KINDS if pattern.search(guard)), "other")


def _place(code: Any) -> tuple[str, str, int]:
    file = os.path.basename(code.co_filename)
    return code.co_name[:MAX_NAME], file[-MAX_NAME:], code.co_firstlineno
