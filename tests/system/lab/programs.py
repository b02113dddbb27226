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


def sampling_standin(standin: Path, into: Path) -> Path:
    """The NVML stand-in with every change of its scenario in its ring, however seldom it is asked.

    The result needs the folder `into` for as long as it is being put into guests.
    """
    inner, outer = into / "libstandin.so", into / standin.name
    call("strip", "--strip-debug", "-o", inner, standin)
    flags = ("-shared", "-fPIC", "-Wl,-z,nodelete", *(flag for flag in FLAGS if flag != "-static"))
    call("cc", *flags, "-o", outer, SOURCES / "sampler/sampler.c", inner)
    return outer
