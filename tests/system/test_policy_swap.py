"""Turning swap off and back on, on real kernels."""

import re
from pathlib import Path

import pytest

from lab import Guest
from lab.host import tool
from marks import KERNEL_MATRIX

pytestmark = pytest.mark.guest

POLICY = '[policy]\nswap = "off"\n'
FSTAB = "/dev/swap none swap sw,pri=7 0 0\n"


@pytest.fixture(scope="module", params=KERNEL_MATRIX)
def booted(request, steadyd):
    with Guest(
        kernel=request.param,
        binaries={"/bin/steadyd": steadyd, "/opt/swapon": Path(tool("swapon"))},
        files={"/etc/steadyd/steadyd.toml": POLICY, "/etc/fstab": FSTAB},
        swap_mb=32,
        data_mb=32,
    ) as guest:
        # Busybox's swapon takes no priority.
        guest.run("swapoff /dev/swap && /opt/swapon -p 7 /dev/swap")
        yield guest


@pytest.fixture
def guest(booted):
    yield booted
    booted.run("rm -f /ballast /dev/shm/cold; steadyd rollback; rm -r /var/lib/steadyd")


def priorities(guest):
    rows = (line.split() for line in guest.read("/proc/swaps").splitlines()[1:])
    return {row[0]: int(row[4]) for row in rows}


def kibibytes(guest, field):
    return int(re.search(rf"{field}: +(\d+)", guest.read("/proc/meminfo"))[1])


def test_swap_goes_off_and_comes_back_with_its_priorities(guest):
    files = ("'/data/b swap'", "/data/a")
    for file in files:
        guest.run(f"dd if=/dev/zero of={file} bs=1M count=1 && mkswap {file} && swapon {file}")
    before = priorities(guest)
    assert sorted(before.values()) == [-3, -2, 7]
    guest.run("steadyd enforce --once")
    assert priorities(guest) == {}
    guest.run("steadyd rollback")
    assert (priorities(guest), guest.read("/etc/fstab")) == (before, FSTAB)
    guest.run(f"swapoff {' '.join(files)}")


def test_swap_stays_on_until_it_fits_and_other_settings_never_wait_for_it(guest):
    # Read a page at a time from the slow disk, this takes ten seconds to come back.
    guest.run("""
        set -e; echo 0 >/proc/sys/vm/page-cluster
        echo 0 >/proc/sys/vm/watermark_boost_factor
        cold=/sys/fs/cgroup/cold; mkdir $cold
        sh -c "echo 0 >$cold/cgroup.procs; yes | head -c 4194304 >/dev/shm/cold"
        until [ $(cat $cold/memory.current) -lt 400000 ]; do
            echo 4M >$cold/memory.reclaim || sleep 0.1
        done
    """)
    # MemAvailable is an estimate, so one write of the difference can fall short.
    while (spare := kibibytes(guest, "MemAvailable") - kibibytes(guest, "MemTotal") // 20) > 0:
        guest.run(f"dd if=/dev/zero bs=1M count={spare // 2048 + 1} >>/ballast")
    before = priorities(guest)

    refused = guest.run("steadyd enforce --once", check=False)
    assert (refused.code, priorities(guest)) == (1, before)
    assert re.search("is swapped, which needs .* of available memory.*still on", refused.stderr)
    assert guest.read("/proc/sys/vm/swappiness") == "10\n"

    guest.run("rm /ballast")
    with guest.start("steadyd enforce") as enforcer:
        at_work = f"grep -qx swapoff /proc/{enforcer.pid}/task/*/comm"
        guest.run(f"""
            until {at_work}; do sleep 0.1; done
            echo 99 >/proc/sys/vm/swappiness
            until grep -qx 10 /proc/sys/vm/swappiness; do sleep 0.1; done
            {at_work}
        """)
        guest.wait_until("! grep -q ^/ /proc/swaps", timeout=120)
        guest.run("yes | head -c 4194304 | cmp - /dev/shm/cold")
        guest.run("steadyd rollback")
        assert priorities(guest) == before
