"""The node thrashes at the edge of its memory, with steadyd on the disk and under its own unit."""

import json
import re

import pytest

from harness import ROOT, Metrics
from lab import SystemdGuest
from stress.health import EVERY_TICK

pytestmark = pytest.mark.guest

SCRAPE = "wget -qO- http://127.0.0.1:19841/metrics"
STAND_IN = """[Service]
Environment=NVML_STANDIN_SCENARIO=/run/scenario STEADYD_NVML__LIBRARY=/opt/nvml.so
"""
JOB = "read _ </run/go; while :; do cat /opt/dataset; done >/dev/null"


@pytest.fixture
def guest(steadyd, standin_dir):
    files = {
        "/opt/steadyd.service": (ROOT / "systemd/steadyd.service").read_text(),
        "/opt/stand-in.conf": STAND_IN,
        "/opt/thrash": (ROOT / "tests/system/stress/thrash").read_text(),
    }
    binaries = {"/opt/steadyd": steadyd, "/opt/nvml.so": standin_dir / "libnvidia-ml.so.1"}
    with SystemdGuest(files=files, binaries=binaries) as guest:
        guest.run(f"""set -e
            useradd --system steadyd && mv /opt/steadyd /usr/bin
            install -D /opt/stand-in.conf /etc/systemd/system/steadyd.service.d/stand-in.conf
            cp /opt/steadyd.service /etc/systemd/system
            truncate -s 64M /opt/dataset && mkfifo /run/go
            systemd-run --unit train sh -c '{JOB}'
            job=$(systemctl show -P MainPID train)
            printf 'gpus = 1\\ngpu.0.processes = %s:1024\\n' $job >/run/scenario
            # As after a boot, when a program's pages are charged to the service that runs it.
            sync && echo 3 >/proc/sys/vm/drop_caches && systemctl start steadyd
        """)
        guest.wait_until(f"{SCRAPE} | grep 'workload_info.*train.service'")
        yield guest


def test_it_goes_on_sampling_while_the_node_thrashes_and_says_so(guest):
    # From memory, or the observer would thrash too.
    guest.run("mkdir /run/ram && mount -t tmpfs tmpfs /run/ram")
    guest.run("cp /usr/local/bin/busybox /opt/thrash /run/ram")
    guest.run("cd /run/ram && ./busybox --install -s . && PATH=$PWD ./sh thrash >reports")
    reports = [json.loads(line) for line in guest.read("/run/ram/reports").splitlines()]
    assert [bool(report) for report in reports] == [True] * 8

    sources = [source for report in reports for source in report["sources"]]
    oldest = max(each["age_seconds"] for each in sources if each["name"] in EVERY_TICK)
    print(f"no sample was older than {oldest:.1f} s")
    assert [each for each in sources if each["state"] in ("failed", "stale")] == []
    findings = [{finding["id"] for finding in report["findings"]} for report in reports]
    assert any("memory_low" in found for found in findings[:-1])
    assert "oom_kills" in findings[-1] - findings[0]

    metrics = Metrics(guest.run(SCRAPE).stdout)
    assert metrics.get("steadyd_stall_seconds_total", cause="reclaim") > 0
    assert metrics.get("steadyd_cache_refaults_total") > 5000
    assert metrics.get("steadyd_nvml_worker_restarts_total") == 0
    assert guest.run("systemctl show -P NRestarts steadyd").stdout == "0\n"
    # The guest's disk is fast. On a busy one, each page read back would be a wait.
    stat = guest.run("cat /sys/fs/cgroup$(systemctl show -P ControlGroup steadyd)/memory.stat")
    refaults = int(re.search(r"workingset_refault_file (\d+)", stat.stdout)[1])
    print(f"{refaults} of its pages were evicted and read back")
    assert refaults < 500
