"""Builds Python environments on first use, and keeps them in the test cache.

The large ones hold only a framework. The reporter goes into a thin venv on top, named after its
source, so an edit costs seconds and several checkouts can share the cache.
"""

import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[3] / "python"
SOURCES = ("pyproject.toml", "README.md", "steadyd.pth", "src/steadyd/*.py", "src/steadyd/py.typed")
TRAINERS = (
    "transformers==5.27.1",
    "accelerate==1.16.0",
    "lightning==2.6.6",
    "ultralytics-opencv-headless==8.4.190",  # Ultralytics' own build for machines with no libGL.
    "wandb==0.32.0",
    "tensorboard==2.22.0",
)


class SetupError(Exception):
    """An environment could not be built."""


@functools.cache
def torch_python() -> Path:
    """A recent PyTorch on a recent Python."""
    return _with_reporter(_conda("torch", ["python=3.13", "pytorch-cpu=2.14", "numpy", "pytest"]))


@functools.cache
def old_torch_python() -> Path:
    """PyTorch 2.1 on Python 3.9, the oldest that the reporter supports."""
    return _with_reporter(_old_torch())


@functools.cache
def paddle_python() -> Path:
    return _with_reporter(_conda("paddle", ["python=3.11"], pip="paddlepaddle==3.3.1"))


@functools.cache
def trainers_python() -> Path:
    """Hugging Face's Trainer, Lightning, Ultralytics and two loggers. CI does not use it."""
    # pip then finds torch installed, and does not fetch its CUDA build.
    packages = ["python=3.12", "pytorch-cpu=2.13", "torchvision=0.28=cpu*", "numpy"]
    return _with_reporter(_conda("trainers", packages, pip=" ".join(TRAINERS)))


@functools.cache
def wheel() -> Path:
    files = sorted(file for pattern in SOURCES for file in PACKAGE.glob(pattern))
    contents = {str(file.relative_to(PACKAGE)): file.read_bytes() for file in files}

    def build(folder: Path) -> None:
        _call(_old_torch(), "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, PACKAGE)

    return next(_once("wheel", contents, build).glob("*.whl"))


def _old_torch() -> Path:
    return _conda("old-torch", ["python=3.9", "pytorch-cpu=2.1", "numpy<2", "pytest"])


def _conda(name: str, packages: list[str], pip: str | None = None) -> Path:
    def build(folder: Path) -> None:
        # One download cache each: it is deleted afterwards, and the files are hard links.
        with tempfile.TemporaryDirectory(dir=_cache()) as root:
            channel = ("--override-channels", "--channel", "conda-forge")
            _call(
                "micromamba", "create", "-qy", "-r", root, "-p", folder, *channel, "pip", *packages
            )
        if pip:
            _call(folder / "bin/python", "-m", "pip", "install", "--no-cache-dir", *pip.split())

    return _once(name, (packages, pip), build) / "bin/python"


def _with_reporter(python: Path) -> Path:
    def build(folder: Path) -> None:
        _call(python, "-m", "venv", "--system-site-packages", "--without-pip", folder)
        _call(folder / "bin/python", "-m", "pip", "install", "--no-index", wheel())

    return _once("reporter", (python, wheel()), build) / "bin/python"


def _once(name: str, recipe: object, build: Callable[[Path], None]) -> Path:
    """Environments cannot be moved, so one is built in place and then marked as complete."""
    folder = _cache() / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
    complete = folder / ".complete"
    if not complete.exists():
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                shutil.rmtree(folder, ignore_errors=True)
                build(folder)
                complete.touch()
    return folder


def _has_home() -> bool:
    return os.access(os.path.expanduser("~"), os.W_OK)


def _cache() -> Path:
    if chosen := os.environ.get("STEADYD_TEST_CACHE"):
        path = Path(chosen)
    elif _has_home():
        path = Path.home() / ".cache/steadyd-tests"
    else:
        path = Path(tempfile.gettempdir()) / f"steadyd-tests-{os.getuid()}"
    path.mkdir(parents=True, exist_ok=True)
    return path.resolve()


def _call(*command: str | Path) -> None:
    if shutil.which(command[0]) is None:
        raise SetupError(f"{command[0]} is not installed; the framework tests need it")
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    if not _has_home():
        env["HOME"] = str(_cache())  # micromamba writes there whatever its root is.
    done = subprocess.run(
        command, env=env, cwd=_cache(), stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode != 0:
        raise SetupError(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
