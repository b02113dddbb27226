"""The machines on which situations play."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import public_directory
from lab import Guest, storage
from lab.programs import sampling_standin
from stalls import gpu_guest

MODULES: dict[Callable[[Guest], None], Sequence[str]] = {
    storage.mount_disk: storage.DISK_MODULES,
    storage.add_swap: storage.DISK_MODULES,
    storage.mount_nfs: storage.NFS_MODULES,
    storage.mount_fuse: storage.FUSE_MODULES,
}


@dataclass(frozen=True, eq=False)
class Node:
    # Those of `Guest`.
    options: Mapping[str, Any]
    fittings: Sequence[Callable[[Guest], None]] = ()

    @property
    def has_own_clock(self) -> bool:
        return "icount" in self.options

    @contextmanager
    def boot(self, steadyd: Path, standin_dir: Path) -> Iterator[Guest]:
        modules = [module for fit in self.fittings for module in MODULES.get(fit, ())]
        with public_directory() as wrapped:
            sampling_standin(standin_dir / "libnvidia-ml.so.1", wrapped)
            with gpu_guest(steadyd, wrapped, modules=modules, **self.options) as guest:
                for fit in self.fittings:
                    fit(guest)
                yield guest


def _fill_data_disk(guest: Guest) -> None:
    guest.run(f"dd if=/dev/zero of=/data/samples bs=1M count={storage.SAMPLES_MB} conv=fsync")
    guest.write("/proc/sys/vm/drop_caches", "1")


_ONE_CPU = {"icount": 3, "memory_mb": 1024}
_ALL_MOUNTS = (storage.mount_disk, storage.mount_fuse, storage.mount_nfs)

LOCAL = Node(_ONE_CPU, (storage.mount_disk, storage.add_swap))
MOUNTS = Node(_ONE_CPU, _ALL_MOUNTS)
# Small, as all of its memory has to be fragmented.
SMALL = Node({"icount": 3})
# As RHEL 8 boots.
OLD = Node({**_ONE_CPU, "kernel": "6.1", "cgroup": "v1", "cmdline": "psi=0"}, _ALL_MOUNTS)
NO_PSI = Node({**_ONE_CPU, "cmdline": "psi=0"}, _ALL_MOUNTS)
# It follows the host's clock, which several CPUs and an NVMe disk both need.
FOUR_CPUS = Node({"cpus": 4, "data_mb": 64, "read_iops": 50}, (_fill_data_disk,))
