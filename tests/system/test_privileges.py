"""Who the daemon is once it listens, on a real kernel."""

import subprocess

import pytest

from harness import ROOT, SCENARIOS, Metrics, wait_until
from lab import Guest
from marks import KERNEL_MATRIX

pytestmark = pytest.mark.guest

CAPABILITY_SETS = ("CapInh", "CapPrm", "CapEff", "CapAmb")
WITH_GPUS = "NVML_STANDIN_SCENARIO=/gpus steadyd run --nvml.library=/opt/libnvidia-ml.so.1"


@pytest.fixture(scope="module", params=KERNEL_MATRIX)
def guest(request, steadyd, standin_dir):
    library = "libnvidia-ml.so.1"
    binaries = {"/bin/steadyd": steadyd, f"/opt/{library}": standin_dir / library}
    files = {"/gpus": SCENARIOS["busy-8gpu"].read_text()}
    with Guest(kernel=request.param, binaries=binaries, files=files) as guest:
        yield guest


def scrape(guest, port=19841):
    guest.wait_until(f"wget -qO- http://127.0.0.1:{port}/-/ready", timeout=120)
    return Metrics(guest.run(f"wget -qO- http://127.0.0.1:{port}/metrics").stdout)


def threads(guest, pid):
    """The fields of each thread's status."""
    statuses = guest.run(f"cat /proc/{pid}/task/*/status").stdout.split("Name:")[1:]
    rows = ((line.split(":") for line in status.splitlines()[1:]) for status in statuses)
    return [{key: value.split() for key, value in fields} for fields in rows]


def assert_powerless(thread, uid):
    assert thread["Uid"] == thread["Gid"] == [str(uid)] * 4
    assert "0" not in thread["Groups"]
    assert [int(thread[name][0], 16) for name in CAPABILITY_SETS] == [0] * 4
    assert thread["NoNewPrivs"] == ["1"]


def test_started_as_root_it_binds_a_low_port_and_then_no_thread_has_any_privilege(guest):
    with guest.start(f"{WITH_GPUS} --web.listen-address=127.0.0.1:80") as daemon:
        wait_until("the GPUs", lambda: scrape(guest, 80).select("steadyd_gpu_up"))
        own = threads(guest, daemon.pid)
        assert len(own) > 1
        worker = guest.run("grep -lx steadyd-gpu /proc/[0-9]*/comm", check=False).stdout
        for thread in own + threads(guest, int(worker.split("/")[2])):
            assert_powerless(thread, 65534)
            assert int(thread["CapBnd"][0], 16) == 0


def test_started_as_root_it_becomes_the_steadyd_account_if_there_is_one(guest):
    accounts = guest.read("/etc/passwd")
    guest.write("/etc/passwd", f"{accounts}steadyd:x:977:977::/:/bin/false\n")
    try:
        with guest.start("steadyd run") as daemon:
            scrape(guest)
            for thread in threads(guest, daemon.pid):
                assert_powerless(thread, 977)
    finally:
        guest.write("/etc/passwd", accounts)


def test_an_ordinary_user_with_no_config_gets_every_host_source(guest):
    guest.write("/proc/sys/kernel/dmesg_restrict", "1")
    with guest.start("steadyd", user="user") as daemon:
        metrics = scrape(guest)
        for source in ("vmstat", "meminfo", "pressure", "buddyinfo", "stat", "thp", "probe"):
            assert metrics.state(source) == "ok", source
        assert metrics.state("gpu") == metrics.state("kmsg") == "unsupported"
        total = int(guest.read("/proc/meminfo").split()[1]) * 1024
        assert metrics.get("steadyd_memory_total_bytes") == total
        assert daemon.stop() == 0


def test_the_real_kernel_log_is_followed_after_the_drop_and_replayed_at_a_restart(guest):
    def log(xid):
        guest.run(f"echo '<4>NVRM: Xid (PCI:0000:13:00): {xid}, pid=7, name=python' >/dev/kmsg")

    def count(xid):
        return scrape(guest).get("steadyd_gpu_xid_errors_total", gpu="3", xid=str(xid))

    guest.write("/proc/sys/kernel/dmesg_restrict", "1")
    log(48)
    for live in (13, 31):
        with guest.start(WITH_GPUS):
            wait_until("the old Xid", lambda: count(48))
            log(live)
            wait_until("the new Xid", lambda xid=live: count(xid))
            assert (count(48), count(13), count(live)) == (1, 1, 1)


def verify(unit, text, steadyd, directory):
    path = directory / unit
    path.write_text(text.replace("/usr/bin/steadyd", str(steadyd)))
    # Without the option, a misspelt key is only a warning.
    command = ["systemd-analyze", "verify", "--man=no", "--recursive-errors=no", path]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("unit", sorted(ROOT.glob("systemd/*.service")), ids=lambda path: path.name)
def test_systemd_accepts_the_unit_and_would_refuse_a_misspelt_one(unit, steadyd, tmp_path):
    text = unit.read_text()
    result = verify(unit.name, text, steadyd, tmp_path)
    assert result.returncode == 0, result.stderr
    misspelt = text.replace("[Service]", "[Service]\nProtectSistem=strict")
    assert verify(unit.name, misspelt, steadyd, tmp_path).returncode != 0
