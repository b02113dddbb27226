"""Installs conda-forge's micromamba into a directory. Debian 12 has no package of it."""

import asyncio
import sys
import tempfile
from pathlib import Path

import rattler


async def install(prefix: Path) -> None:
    platform = rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], ["micromamba"], virtual_packages=platform)
    with tempfile.TemporaryDirectory() as downloads:
        await rattler.install(packages, prefix, cache_dir=Path(downloads), show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1])))
