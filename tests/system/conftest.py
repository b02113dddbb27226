"""The fixtures that the system tests share."""

import json
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pytest

from harness import Node, binary, build_standin, prometheus3, public_directory

Done = subprocess.CompletedProcess[str]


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


@pytest.fixture(params=[2, 3], ids="promtool-{}".format)
def promtool(request: pytest.FixtureRequest) -> Callable[..., Done]:
    program = prometheus3() / "promtool" if request.param == 3 else "promtool"

    def run(*arguments: str | Path) -> Done:
        command = [program, *arguments]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    assert f"version {request.param}." in run("--version").stdout
    return run


@pytest.fixture
def run_cases(promtool: Callable[..., Done], tmp_path: Path) -> Callable[..., Done]:
    """Runs promtool's tests of rules on some rule files."""

    def run(cases: Sequence[object], files: Sequence[Path], every: str = "1m") -> Done:
        suite = {"rule_files": [*map(str, files)], "evaluation_interval": every, "tests": cases}
        (path := tmp_path / "cases.yml").write_text(json.dumps(suite))
        return promtool("test", "rules", path)

    return run
