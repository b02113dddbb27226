"""Keeps steadyd from running as root, where a fault in it could change the test machine."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

NOBODY = 65534


def unprivileged() -> list[str]:
    """What goes before a command so that it does not run as root."""
    if os.geteuid() != 0:
        return []
    return ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


def hand_over(path: Path) -> None:
    """Give a file to the user that such commands run as."""
    if os.geteuid() == 0:
        os.chown(path, NOBODY, NOBODY)


@contextmanager
def public_directory() -> Iterator[Path]:
    """A temporary directory that any user can read, unlike pytest's."""
    with tempfile.TemporaryDirectory(prefix="steadyd-test-") as name:
        Path(name).chmod(0o755)
        yield Path(name)
