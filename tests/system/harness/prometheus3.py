"""Prometheus 3 from Debian sid, unpacked into the cache and never installed."""

import fcntl
import os
import subprocess
import tempfile
from pathlib import Path

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def prometheus3() -> Path:
    """The directory that holds its `prometheus` and `promtool`."""
    cache = Path(os.environ.get("STEADYD_TEST_CACHE") or Path.home() / ".cache/steadyd-tests")
    cache.mkdir(parents=True, exist_ok=True)
    programs = cache / "prometheus-3"
    with open(cache / "prometheus-3.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not programs.exists():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                _fetch(Path(scratch)).rename(programs)
    return programs


def _fetch(scratch: Path) -> Path:
    for directory in ("lists/partial", "no-sources"):
        (scratch / directory).mkdir(parents=True)
    # A state of our own needs no root, and the machine's apt never hears of sid.
    apt = ["apt-get", "-qq", f"-oDir::State::Lists={scratch}/lists", f"-oDir::Cache={scratch}"]
    apt += ["-oAcquire::Retries=3", "-oAcquire::Languages=none"]

    def call(*command: str | Path) -> str:
        done = subprocess.run(command, cwd=scratch, check=True, stdout=subprocess.PIPE, text=True)
        return done.stdout

    sources = ["indextargets", "--no-release-info", "--format=$(REPO_URI)", "Release: bookworm"]
    mirror = call(*apt, *sources).split()[0]
    (scratch / "sid.list").write_text(f"deb [signed-by={KEYRING}] {mirror} sid main\n")
    apt += [f"-oDir::Etc::SourceList={scratch}/sid.list"]
    apt += [f"-oDir::Etc::SourceParts={scratch}/no-sources"]
    call(*apt, "update", "--error-on=any")
    call(*apt, "download", "prometheus/sid", "promtool/sid")
    for package in scratch.glob("*.deb"):
        call("dpkg", "-x", package, "tree")
    return scratch / "tree/usr/bin"
