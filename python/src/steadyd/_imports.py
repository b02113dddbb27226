"""Runs a callback once somebody else has imported a module."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ._guard import quiet

Callback = Callable[[ModuleType], object]


def when_imported(name: str, callback: Callback) -> None:
    module = sys.modules.get(name)
    if module is None:
        sys.meta_path.insert(0, _Finder(name, quiet(callback)))
    else:
        quiet(callback)(module)


class _Finder:
    """Stays on `sys.meta_path` when done: removal could make another thread skip a finder."""

    def __init__(self, name: str, callback: Callback) -> None:
        self._name = name
        self._callback = callback
        self._done = False
        self._searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name or self._done or self._searching:
            return None
        # Other import hooks search `sys.meta_path` too, and so come back here.
        self._searching = True
        try:
            return self._search(path, target)
        finally:
            self._searching = False

    @quiet
    def _search(self, path: Any, target: Any) -> ModuleSpec | None:
        for finder in [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]:
            spec = finder.find_spec(self._name, path, target)
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader, self._imported)  # type: ignore[assignment]
                return spec
        return None

    def _imported(self, module: ModuleType) -> None:
        if not self._done:
            self._done = True
            self._callback(module)


class _Loader:
    def __init__(self, loader: Any, imported: Callback) -> None:
        self._loader = loader
        self._imported = imported

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        # Resource readers choose by the loader's type, so the module gets its own back.
        module.__loader__ = self._loader
        if module.__spec__ is not None:
            module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._imported(module)
