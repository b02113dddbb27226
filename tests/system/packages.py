"""Builds the packages, and drives a systemd guest that has one installed."""

import fcntl
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from harness import ROOT, Metrics
from lab import LabError, Result, SystemdGuest
from lab.host import cache, call

URL = "http://127.0.0.1:19841"
PATIENCE = 300
SWAPPINESS = "/proc/sys/vm/swappiness"
HISTORY = "/var/lib/steadyd-history"
HISTORY_IS = 'source_state.source="history",state="{}". 1'
STAND_IN = """[Service]
Environment=NVML_STANDIN_SCENARIO=/opt/scenario NVML_STANDIN_CALLS=/dev/nvidia0
Environment=STEADYD_NVML__LIBRARY=/opt/nvml.so
"""


def build(steadyd: Path, into: Path, version: str | None = None) -> Path:
    """Packages this tree. The version is by default $STEADYD_VERSION, or else the binary's own."""
    settings = [f"STEADYD_BINARY={steadyd}", f"STEADYD_DIST={into}"]
    if version:
        settings.append(f"STEADYD_VERSION={version}")
    call("env", *settings, ROOT / "packaging/build", "x86_64")
    return into


def released_deb(commit: str) -> Path:
    """The .deb that `commit` builds from its own source, with its own script."""
    deb = cache() / f"steadyd-{commit[:12]}.deb"
    with open(deb.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not deb.exists():
            with tempfile.TemporaryDirectory(dir=cache()) as scratch:
                _build_commit(commit, Path(scratch)).rename(deb)
    return deb


def _build_commit(commit: str, tree: Path) -> Path:
    try:
        call("git", "archive", f"--output={tree}/source.tar", commit, cwd=ROOT)
    except LabError as error:
        raise LabError(
            f"cannot export the release {commit} from {ROOT}: {error}"
            "help: this needs a clone with its history; in a shallow one, run "
            "`git fetch --unshallow`"
        ) from None
    call("tar", "-xf", "source.tar", cwd=tree)
    # These describe today's package. With STEADYD_BINARY, the release would carry today's binary.
    unset = [f"--unset=STEADYD_{name}" for name in ("BINARY", "VERSION", "DIST")]
    call("env", *unset, f"STEADYD_TEST_CACHE={cache()}", tree / "packaging/build", "x86_64")
    [deb] = tree.glob("dist/*.deb")
    return deb


class Installed:
    def __init__(self, guest: SystemdGuest) -> None:
        self.guest = guest

    def run(self, command: str, *, check: bool = True, user: str = "root") -> Result:
        return self.guest.run(command, timeout=PATIENCE, check=check, user=user)

    def until(self, condition: str) -> None:
        # A scrape is expensive under emulation, so it is not repeated back to back.
        self.run(f"until {{ {condition}\n}} >/dev/null 2>&1; do sleep 1; done")

    def until_scraped(self, pattern: str) -> None:
        self.until(f"wget -qO- {URL}/metrics | grep -E '{pattern}'")

    def metrics(self) -> Metrics:
        return Metrics(self.run(f"wget -qO- {URL}/metrics").stdout)

    def pid(self, name: str) -> str:
        if name.endswith(".service"):
            return self.run(f"systemctl show -P MainPID {name}").stdout.strip()
        self.until(f"pgrep -x {name}")
        return self.run(f"pgrep -x {name}").stdout.strip()

    @contextmanager
    def computing(self, *pids: str) -> Iterator[None]:
        """These processes share the GPU with the usual job."""
        usual = self.guest.read("/opt/scenario")
        self.tell_driver(usual.rstrip() + "".join(f",{pid}:1024" for pid in pids) + "\n")
        try:
            yield
        finally:
            self.tell_driver(usual)

    def tell_driver(self, scenario: str) -> None:
        self.guest.write("/opt/next", scenario)
        self.run("chmod a+r /opt/next && mv /opt/next /opt/scenario")

    def capabilities(self, name: str) -> set[int]:
        status = self.run(f"cat /proc/{self.pid(name)}/task/*/status").stdout
        return {int(mask, 16) for mask in re.findall(r"Cap(?:Prm|Eff|Amb):\t(\w+)", status)}


@contextmanager
def node_with_a_job(debs: Mapping[str, Path], standin_dir: Path) -> Iterator[Installed]:
    """Boots with `debs` ready to install, and alice's train.service on the stand-in's one GPU."""
    files = {path: deb.read_bytes() for path, deb in debs.items()}
    binaries = {"/opt/nvml.so": standin_dir / "libnvidia-ml.so.1"}
    with SystemdGuest(files=files, binaries=binaries, memory_mb=768) as guest:
        installed = Installed(guest)
        # A virtual console's numbers, because a device policy lets /dev/null through anyway.
        installed.run("mknod -m 666 /dev/nvidia0 c 4 63 && useradd -u 1000 alice")
        installed.run("systemd-run --unit train --uid alice -E RANK=0 -E TOKEN=hunter2 sleep 1d")
        job = installed.pid("train.service")
        guest.write("/opt/scenario", f"gpus = 1\ngpu.0.processes = {job}:1024\n")
        guest.write("/etc/systemd/system/steadyd.service.d/stand-in.conf", STAND_IN)
        installed.run("chmod -R a+rX /opt")
        yield installed
