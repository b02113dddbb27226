"""A guest that boots Debian 12 with systemd, for testing units and packages."""

import hashlib
import tempfile
from pathlib import Path

from .guest import Guest
from .host import cache, call

PACKAGES = "systemd,systemd-sysv,udev,kmod,procps,dbus,passwd,socat,libnss-systemd,docker.io"
SLURM_PACKAGES = "slurmd,slurmctld,slurm-client,munge"
BOOTSTRAP = (
    "--quiet",
    "--variant=apt",
    "--dpkgopt=force-unsafe-io",
    f"--include={PACKAGES},{SLURM_PACKAGES}",
    # Only a test that has configured Slurm or Docker starts it.
    '--customize-hook=chroot "$1" systemctl disable slurmd slurmctld munge',
    '--customize-hook=chroot "$1" systemctl disable docker docker.socket containerd',
)

# Runs in the initramfs: moves the test's files and the agent into the real root, then boots it.
INIT = """#!/bin/busybox sh
set -e
/bin/busybox --install -s /bin
mkdir -p /dev /new
mount -t devtmpfs devtmpfs /dev
until [ -b /dev/nvme0n1 ]; do sleep 0.05; done
mount -t ext4 /dev/nvme0n1 /new
cp -a /opt/. /new/opt
cp /bin/agent /bin/victim /bin/busybox /new/usr/local/bin
ln -s busybox /new/usr/local/bin/wget
cat >/new/etc/systemd/system/agent.service <<EOF
[Unit]
After=systemd-user-sessions.service
[Service]
ExecStart=/usr/local/bin/agent /dev/ttyS1 host
KillMode=process
EOF
mkdir -p /new/etc/systemd/system/multi-user.target.wants
ln -s ../agent.service /new/etc/systemd/system/multi-user.target.wants/
umount /dev
exec switch_root /new /sbin/init
"""


def root_image() -> Path:
    """Named after what it is made from, so that a change to that builds a new one."""
    digest = hashlib.sha256(repr(BOOTSTRAP).encode()).hexdigest()
    image = cache() / f"debian-12-systemd-{digest[:12]}.ext4"
    if not image.exists():
        with tempfile.TemporaryDirectory(dir=cache()) as name:
            scratch = Path(name)
            call("mmdebstrap", *BOOTSTRAP, "bookworm", scratch / "tree")
            call("mkfs.ext4", "-q", "-d", scratch / "tree", scratch / "image", "2G")
            (scratch / "image").rename(image)
    return image


class SystemdGuest(Guest):
    """Its commands run in Debian's shell. Give it `files` and `binaries` under /opt."""

    def qemu_command(self, scratch: Path, agent_fd: int) -> list[str]:
        self.files = {**self.files, "/init": INIT}
        # Consoles and timers would only slow the boot.
        masked = ("getty.target", "timers.target", "systemd-logind.service", "e2scrub_reap.service")
        self.cmdline += " quiet" + "".join(f" systemd.mask={unit}" for unit in masked)
        drive = f"file={root_image()},if=none,id=root,format=raw,snapshot=on,cache=unsafe"
        disk = ["-drive", drive, "-device", "nvme,serial=root,drive=root"]
        return super().qemu_command(scratch, agent_fd) + disk
