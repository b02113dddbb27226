"""The daemon in a guest."""

import itertools
import json
from collections.abc import Mapping
from shlex import join, quote
from typing import Self

from harness import Metrics
from lab import Guest, LabError, Result

from .gpu import LIBRARY, SCENARIO

MODES = ("ebpf", "unprivileged")
TRACING = ("ebpf", "bpf-only")
BPF = "+bpf,+perfmon"
# Who starts the daemon, and under what. `nobody` does not own the victim, which is root's.
LAUNCHERS = {
    "ebpf": ("root", ""),
    "unprivileged": ("nobody", ""),
    "bpf-only": (
        "root",
        "/opt/setpriv --reuid=65534 --regid=65534 --clear-groups "
        f"--inh-caps={BPF} --ambient-caps={BPF}",
    ),
    # As in a rootless container: it seems to have every capability, and the kernel refuses.
    "rootless": ("nobody", "/opt/unshare --map-current-user --keep-caps"),
}

_ports = itertools.count(20000)


class Watcher:
    """Runs for its `with` block. Several can watch one guest. `mode` is a key of `LAUNCHERS`."""

    def __init__(self, guest: Guest, mode: str, env: Mapping[str, str] | None = None) -> None:
        self.guest, self.mode = guest, mode
        port = next(_ports)
        self.address = f"127.0.0.1:{port}"
        self._flags = f"--nvml.library={LIBRARY} --path.runtime=/tmp/steadyd-{port}"
        self._flags += f" --path.history=/tmp/steadyd-{port}-history"
        variables = {"NVML_STANDIN_SCENARIO": SCENARIO, **(env or {})}
        self._env = join(f"{name}={value}" for name, value in variables.items())

    def __enter__(self) -> Self:
        user, launcher = LAUNCHERS[self.mode]
        run = f"steadyd run --web.listen-address={self.address} {self._flags}"
        self.process = self.guest.start(f"{self._env} {launcher} {run}", user=user)
        self._wait_until(self._fetch("/-/ready"))
        # Or a failure to load would be tested as a second unprivileged daemon.
        wanted = "ok" if self.mode in TRACING else "unsupported"
        if (state := self.metrics("source_state").state("ebpf")) != wanted:
            raise LabError(f"eBPF is {state} in mode {self.mode}\n{self.process.log()}")
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error:
            error.add_note(f"--- steadyd's log ({self.mode}) ---\n{self.process.log()}")
        self.process.stop()

    def command(self, arguments: str) -> Result:
        """Run a command, such as `why --json`, that finds this daemon."""
        return self.guest.run(f"env {self._env} steadyd {arguments} {self._flags}", check=False)

    def get(self, path: str) -> str:
        return self.guest.run(self._fetch(path)).stdout

    def metrics(self, pattern: str = "") -> Metrics:
        """The series whose line, after `steadyd_`, starts with a regular expression."""
        # Filtered in the guest, as its serial line is slow.
        return Metrics(self.guest.run(f"{self._grep(pattern)} || true").stdout)

    def wait_for_series(self, pattern: str) -> None:
        self._wait_until(self._grep(pattern))

    def wait_for(self, workload: str) -> None:
        """Until it has been sampled once, from when on its stalls are counted."""
        self.wait_for_series(f'workload_info.*workload="{workload}"')

    def settle(self) -> None:
        """Until a sample taken after this call has reached the report."""
        called = float(self.guest.run("echo $EPOCHREALTIME").stdout)
        for _ in range(200):
            report = json.loads(self.get("/api/v1/report"))
            [age] = (each["age_seconds"] for each in report["sources"] if each["name"] == "vmstat")
            if report["time"] - age > called:
                return
            self.guest.sleep(0.25)
        raise LabError("steadyd has stopped sampling")

    def stalls(self, workload: str | None = None) -> dict[str, float]:
        """Seconds by cause, of a workload or of the node."""
        pattern = f'workload_stall_seconds_total.*workload="{workload}"'
        series = self.metrics(pattern if workload else "stall_seconds_total").series
        return {each.labels["cause"]: each.value for each in series}

    def _fetch(self, path: str) -> str:
        return f"wget -qO- {quote(f'http://{self.address}{path}')}"

    def _grep(self, pattern: str) -> str:
        return f"{self._fetch('/metrics')} | grep -E {quote(f'^steadyd_({pattern})')}"

    def _wait_until(self, condition: str) -> None:
        # Slowly: each try takes the one emulated CPU from what is being measured.
        self.guest.run(f"until {{ {condition}\n}} >/dev/null 2>&1; do sleep 0.25; done")
