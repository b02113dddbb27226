"""Installs a folder's locked npm packages into the test cache."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path


def node_modules(package: Path) -> Path:
    cache = Path(os.environ.get("STEADYD_TEST_CACHE") or Path.home() / ".cache/steadyd-tests")
    digest = hashlib.sha256((package / "package-lock.json").read_bytes()).hexdigest()[:12]
    directory = cache / f"grafana-{package.name}-{digest}"
    directory.mkdir(parents=True, exist_ok=True)
    with open(directory / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / "installed").exists():
            for name in ("package.json", "package-lock.json"):
                shutil.copyfile(package / name, directory / name)
            command = [
                "npm",
                "ci",
                "--ignore-scripts",
                "--no-audit",
                "--no-fund",
                "--loglevel=error",
            ]
            subprocess.run(command, cwd=directory, check=True)
            (directory / "installed").touch()
    return directory / "node_modules"
