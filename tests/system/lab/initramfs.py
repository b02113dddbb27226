"""The guest's root filesystem."""

import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from .host import LabError, call, tool
from .programs import PROGRAMS, SOURCES, program

USERS = {"root": 0, "user": 1000, "nobody": 65534}


def build(scratch: Path, binaries: Mapping[str, Path], files: Mapping[str, str | bytes]) -> Path:
    root = scratch / "root"

    def place(path: str) -> Path:
        target = root / path.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    ours = {f"/bin/{name}": program(name) for name in PROGRAMS}
    for path, source in {"/bin/busybox": Path(tool("busybox")), **ours, **binaries}.items():
        # The root lives in guest memory, and debug information can outweigh all else in it.
        call("strip", "--strip-debug", "-o", place(path), source)
        place(path).chmod(0o755)
        for library in _libraries(source):
            shutil.copy(library, place(library))

    standard = {
        "/init": (SOURCES / "init.sh").read_text(),
        "/etc/passwd": "".join(f"{n}:x:{i}:{i}::/tmp:/bin/sh\n" for n, i in USERS.items()),
        "/etc/group": "".join(f"{n}:x:{i}:\n" for n, i in USERS.items()),
        "/etc/hosts": "127.0.0.1 localhost\n",
    }
    for path, content in {**standard, **files}.items():
        data = content.encode() if isinstance(content, str) else content
        place(path).write_bytes(data)
        place(path).chmod(0o755 if data.startswith(b"#!") else 0o644)

    # The host's umask must not shut the guest's ordinary user out.
    call("chmod", "-R", "a+rX", root)
    archive = scratch / "initramfs.cpio"
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    call("cpio", "-o", "-H", "newc", "-R", "0:0", "-O", archive, cwd=root, stdin=names)
    return archive


def _libraries(binary: Path) -> list[str]:
    # ldd exits with 1 for a static program, which needs nothing.
    listed = subprocess.run([tool("ldd"), binary], capture_output=True, text=True).stdout
    if "not found" in listed:
        raise LabError(f"{binary} needs a library that the host lacks:\n{listed}")
    return re.findall(r"(/\S+) \(0x", listed)
