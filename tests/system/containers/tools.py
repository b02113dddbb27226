"""What the container tests fetch on first use."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path

CACHE = Path(os.environ.get("STEADYD_TEST_CACHE") or Path.home() / ".cache/steadyd-tests")
PACKAGES = ["docker-compose", "etcd", "kubernetes-client", "kubernetes-helm", "kubernetes-server"]


class Refused(Exception):
    """A command failed. Holds its standard error."""


def call(*command: str | Path, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    environment = {**os.environ, **(env or {})}
    done = subprocess.run(
        command, input=stdin, env=environment, capture_output=True, text=True, timeout=600
    )
    if done.returncode:
        raise Refused(done.stderr)
    return done.stdout


def _cached(name: str, fill: Callable[[Path], object]) -> Path:
    CACHE.mkdir(parents=True, exist_ok=True)
    directory = CACHE / name
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Filled in place, since a conda environment cannot be moved.
        if not (directory / "complete").exists():
            shutil.rmtree(directory, ignore_errors=True)
            fill(directory)
            (directory / "complete").touch()
    return directory


def tool(name: str) -> Path:
    """A program of one of `PACKAGES`."""
    digest = hashlib.sha256(" ".join(PACKAGES).encode()).hexdigest()[:12]
    channel = ["--override-channels", "--channel", "conda-forge"]
    create = ["micromamba", "create", "-qy", *channel, *PACKAGES, "-p"]
    return _cached(f"containers-{digest}", lambda into: call(*create, into)) / "bin" / name


def debian_tree() -> Path:
    """A tarball of the packages that debian:12-slim is made from."""

    def bootstrap(into: Path) -> None:
        into.mkdir()
        dpkg = ["force-unsafe-io"]
        dpkg += [f"path-exclude=/usr/share/{name}/*" for name in ("info", "locale", "man")]
        options = ["--variant=essential", *(f"--dpkgopt={option}" for option in dpkg)]
        call("mmdebstrap", *options, "bookworm", into / "tree.tar")

    return _cached("debian-12", bootstrap) / "tree.tar"
