"""The fixtures that the system tests share."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Node, binary, build_standin, public_directory


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--full", action="store_true", help="add the repeats and the kernel matrix")


# First, so that `-m slow` sees the marks added here.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    for item in items:
        if item.get_closest_marker("guest"):
            item.add_marker("slow")
    if not config.getoption("full"):
        repeats = [item for item in items if item.get_closest_marker("full")]
        config.hook.pytest_deselected(items=repeats)
        items[:] = [item for item in items if item not in repeats]


@pytest.fixture(scope="session")
def steadyd() -> Iterator[Path]:
    """The binary under test, copied to where any user can run it."""
    with public_directory() as directory:
        copy = directory / "steadyd"
        shutil.copyfile(binary(), copy)
        copy.chmod(0o755)
        yield copy


@pytest.fixture(scope="session")
def standin_dir() -> Iterator[Path]:
    """Holds libnvidia-ml.so.1, and old-driver/libnvidia-ml.so.1."""
    with public_directory() as directory:
        build_standin(directory)
        build_standin(directory / "old-driver", "--features", "old-driver")
        yield directory


@pytest.fixture
def node(steadyd: Path, standin_dir: Path) -> Iterator[Node]:
    """A node to run steadyd on. Its daemons end with the test."""
    with Node(steadyd, standin_dir) as node:
        yield node
