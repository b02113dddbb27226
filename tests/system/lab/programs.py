"""The lab's own C programs, built once for each version of their source."""

import hashlib
import tempfile
from pathlib import Path

from .host import cache, call

SOURCES = Path(__file__).parent / "inside"
# Each with the folders of its source.
PROGRAMS = {
    "agent": ["agent"],
    "victim": ["victim", "common"],
    "trainer": ["trainer", "common"],
    "storage": ["storage"],
}
FLAGS = (
    "-static",
    "-s",
    "-O2",
    "-D_GNU_SOURCE",
    "-Wall",
    "-Wextra",
    "-Wno-unused-parameter",
    "-Werror",
)


def program(name: str) -> Path:
    sources = sorted(
        path for folder in PROGRAMS[name] for path in (SOURCES / folder).glob("*.[ch]")
    )
    digest = hashlib.sha256(repr([FLAGS, *map(Path.read_bytes, sources)]).encode()).hexdigest()
    built = cache() / f"{name}-{digest[:12]}"
    if not built.exists():
        with tempfile.TemporaryDirectory(dir=cache()) as scratch:
            output = Path(scratch) / name
            call("cc", *FLAGS, "-o", output, *(path for path in sources if path.suffix == ".c"))
            output.rename(built)
    return built
