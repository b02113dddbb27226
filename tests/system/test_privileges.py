"""Who the daemon is once it listens, on a real kernel."""

import shutil
import subprocess
from pathlib import Path

import pytest

from containers.chart import pod, render
from containers.compose import compose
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
    binaries["/opt/setpriv"] = Path(shutil.which("setpriv"))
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


def worker_threads(guest, name):
    found = guest.run(f"grep -lx {name} /proc/[0-9]*/comm", check=False).stdout
    return threads(guest, int(found.split("/")[2]))


def history_state(guest):
    """Once the first write has been tried."""

    def settled():
        metrics = scrape(guest)
        is_done = metrics.select("steadyd_history_size_bytes") or metrics.state("history") != "ok"
        return metrics.state("history") if is_done and metrics.state("history") != "stale" else None

    return wait_until("the history", settled)


def root_with(capabilities):
    """What goes before a command so that it starts as a container's root does."""
    added = "".join(f",+{name.lower()}" for name in capabilities)
    return f"/opt/setpriv --no-new-privs --bounding-set=-all{added}"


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
        workers = worker_threads(guest, "steadyd-gpu") + worker_threads(guest, "steadyd-history")
        for thread in own + workers:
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


def test_as_in_the_charts_pod_root_hands_the_kubelets_directory_to_a_powerless_worker(guest):
    guest.run("mkdir -m 755 /host-path")
    with guest.start("steadyd run --path.history=/host-path"):
        assert history_state(guest) == "ok"
        for thread in worker_threads(guest, "steadyd-history"):
            assert_powerless(thread, 65534)
    owners = guest.run("stat -c '%u %a' /host-path /host-path/history.db").stdout
    assert owners.splitlines() == ["65534 755", "65534 644"]


def test_composes_capabilities_are_enough_for_a_volume_that_the_account_owns(guest):
    guest.run("mkdir -m 755 /volume && chown 65534:65534 /volume")
    root = root_with(compose()["steadyd"]["cap_add"])
    with guest.start(f"{root} steadyd run --path.history=/volume"):
        assert history_state(guest) == "ok"
        for thread in worker_threads(guest, "steadyd-history"):
            assert_powerless(thread, 65534)


def test_the_charts_init_container_lets_a_daemon_that_never_has_root_write(guest):
    daemon_set = render("privileged=false,history.unprivileged=initContainer")["DaemonSet/steadyd"]
    [init] = pod(daemon_set)[0]["initContainers"]
    [mount] = init["volumeMounts"]
    directory = mount["mountPath"]
    guest.run(f"rm -rf {directory} && mkdir -p -m 755 {directory}")
    daemon = f"steadyd run --path.history={directory}"
    with guest.start(daemon, user="nobody"):
        assert history_state(guest) == "unsupported"

    root = root_with(init["securityContext"]["capabilities"]["add"])
    # The second pod finds a store there.
    for _ in range(2):
        guest.run(f"{root} steadyd {' '.join(init['args'])} </dev/null")
        with guest.start(daemon, user="nobody"):
            assert history_state(guest) == "ok"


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
