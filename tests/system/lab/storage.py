"""Slow storage that lives inside the guest, and so works under icount too.

Each `mount_*` needs its modules among the guest's, and leaves a file `samples` of `SAMPLES_MB`.
"""

from .guest import Guest

DISK, NFS, FUSE = "/scratch", "/mnt/datasets", "/mnt/bucket"
SAMPLES_MB = 16
# What one access takes.
LATENCY_MS = 20

DISK_MODULES = (
    f"null_blk nr_devices=2 gb=1 memory_backed=1 irqmode=2 completion_nsec={LATENCY_MS}000000",
)
NFS_MODULES = ("nfsd", "nfsv4", "sch_netem")
FUSE_MODULES = ("fuse",)

# From linux/nfsd/export.h: insecure, async, no_subtree_check and fsid.
EXPORT_FLAGS = 0x2 | 0x10 | 0x400 | 0x2000
NEVER = 2**31 - 1


def mount_disk(guest: Guest) -> None:
    guest.run(f"""set -e
        mke2fs -b 4096 -i 1048576 /dev/nullb0 32768
        mkdir -p {DISK} && mount -t ext4 -o noatime /dev/nullb0 {DISK} && chmod 777 {DISK}
        dd if=/dev/zero of={DISK}/samples bs=1M count={SAMPLES_MB} conv=fsync
        echo 1 >/proc/sys/vm/drop_caches
    """)


def add_swap(guest: Guest) -> None:
    guest.run("mkswap /dev/nullb1 && swapon /dev/nullb1")


def mount_fuse(guest: Guest) -> None:
    guest.run(f"mkdir -p {FUSE}")
    guest.start(f"storage fuse {FUSE} {LATENCY_MS}")
    guest.wait_until(f"test -e {FUSE}/samples")


def mount_nfs(guest: Guest) -> None:
    """The kernel's own server and client, with NFS 4.2 over a loopback that netem delays."""
    guest.run(f"""set -e
        mkdir -p /export {NFS} && mount -t tmpfs -o mode=777 tmpfs /export
        dd if=/dev/zero of=/export/samples bs=1M count={SAMPLES_MB}
        mount -t nfsd nfsd /proc/fs/nfsd
        echo -3 >/proc/fs/nfsd/versions && echo 10 >/proc/fs/nfsd/nfsv4gracetime
    """)
    _start_nfs_server(guest)
    options = "vers=4.2,addr=127.0.0.1,clientaddr=127.0.0.1,hard"
    guest.run(f"mount -t nfs4 -o {options} 127.0.0.1:/ {NFS}")
    # No file can be opened until the server's grace period is over.
    guest.run(f"head -c 1 {NFS}/samples && storage netem {LATENCY_MS // 2}")


def _start_nfs_server(guest: Guest) -> None:
    # The answers that rpc.mountd would give, put in the kernel's caches beforehand.
    guest.run(rf"""set -e
        cd /proc/fs/nfsd
        echo tcp 2049 >portlist && echo 8 >threads
        cd /proc/net/rpc
        echo nfsd 127.0.0.1 {NEVER} lab >auth.unix.ip/channel
        echo lab /export {NEVER} {EXPORT_FLAGS} 65534 65534 0 >nfsd.export/channel
        echo 'lab 1 \x00000000 {NEVER} /export' >nfsd.fh/channel
    """)


def stop_nfs_server(guest: Guest) -> None:
    """The mount is hard, so whatever touches it then waits for ever."""
    guest.write("/proc/fs/nfsd/threads", "0\n")
