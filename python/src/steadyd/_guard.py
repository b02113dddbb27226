"""Keeps the reporter's own failures away from the job."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from typing_extensions import ParamSpec

    P = ParamSpec("P")
T = TypeVar("T")

Fields = dict[str, Any]


def quiet(function: Callable[P, T]) -> Callable[P, T | None]:
    """Return None where `function` would raise. KeyboardInterrupt and SystemExit are the job's."""

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return function(*args, **kwargs)
        except Exception:
            debug(function.__qualname__)
            return None

    return guarded


def debug(where: str) -> None:
    """Print the exception being handled, if STEADYD_DEBUG asks for it."""
    with suppress(Exception):
        if os.environ.get("STEADYD_DEBUG") == "1":
            print(f"steadyd: {where}: {sys.exc_info()[1]!r}", file=sys.stderr)


def known(fields: Fields) -> Fields:
    """The wire format has no null: what is unknown is left out."""
    return {name: value for name, value in fields.items() if value not in (None, [], {})}
