"""Debian's cloud kernels, unpacked into the cache and never installed."""

import re
import tempfile
from pathlib import Path

from .host import LabError, cache, call

KERNELS = ("6.1", "6.12")


def kernel_image(series: str) -> Path:
    image = cache() / f"vmlinuz-{series}"
    if not image.exists():
        with tempfile.TemporaryDirectory(dir=cache()) as scratch:
            _fetch(series, Path(scratch)).rename(image)
    return image


def _fetch(series: str, scratch: Path) -> Path:
    # Lists of our own are fresh, and updating them needs no root.
    (scratch / "lists/partial").mkdir(parents=True)
    apt = ["-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"]
    call("apt-get", *apt, "update")

    pattern = rf"^linux-image-{re.escape(series)}\.[0-9].*-cloud-amd64$"
    found = call("apt-cache", *apt, "search", "--names-only", pattern)
    names = [line.split()[0] for line in found.splitlines()]
    if not names:
        raise LabError(f"apt's sources have no Linux {series} cloud kernel; Debian 12's do")
    newest = max(names, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])

    call("apt-get", *apt, "download", newest, cwd=scratch)
    call("dpkg", "-x", next(scratch.glob("*.deb")), scratch / "tree")
    return next(scratch.glob("tree/boot/vmlinuz-*"))
