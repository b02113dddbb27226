"""What a guest is made of, and the QEMU command that boots it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from . import initramfs
from .host import LabError, call, tool
from .kernels import kernel_image, module_files

KERNEL_OPTIONS = (
    "console=ttyS0 loglevel=5 panic=-1 mitigations=off cryptomgr.notests",
    # A busy host would fail the kernel's checks of its timers.
    "no_timer_check tsc=reliable",
    # Unlike tmpfs this is never swapped, so the programs under test stay in memory.
    "rootfstype=ramfs",
    # init.sh starts the other CPUs.
    "maxcpus=1",
)


@dataclass(kw_only=True, eq=False)
class Machine:
    kernel: str = "6.12"
    binaries: Mapping[str, Path] = field(default_factory=dict)
    files: Mapping[str, str | bytes] = field(default_factory=dict)
    cpus: int = 1
    memory_mb: int = 640
    icount: int | None = None
    swap_mb: int = 0
    data_mb: int = 0
    # Keeps the data disk in this file, for a later guest. It is made if it does not exist.
    data_image: Path | None = None
    read_iops: int = 100
    cmdline: str = ""
    cgroup: Literal["v2", "v1", "hybrid"] = "v2"
    # Each a name, then any parameters.
    modules: Sequence[str] = ()

    def qemu_command(self, scratch: Path, agent_fd: int) -> list[str]:
        """Build the guest's images in `scratch`. Its console goes to the command's output."""
        if self.icount is not None and self.cpus > 1:
            raise LabError("icount needs cpus=1: QEMU would run the CPUs in turns")
        if self.data_image and not self.data_mb:
            raise LabError("data_image needs data_mb")
        settings = (
            f"LAB_CGROUP={self.cgroup} LAB_SWAP={self.swap_mb} LAB_DATA={self.data_mb}",
            f"LAB_CLOCK={'host' if self.icount is None else 'icount'}",
        )
        command = [
            # A test run that is killed takes its guest with it.
            *(tool("setpriv"), "--pdeathsig", "KILL", tool("qemu-system-x86_64")),
            *("-accel", "tcg", "-smp", str(self.cpus), "-m", str(self.memory_mb)),
            *("-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"),
            *("-kernel", str(kernel_image(self.kernel))),
            *("-initrd", str(initramfs.build(scratch, self.binaries, self._all_files()))),
            *("-append", " ".join([*KERNEL_OPTIONS, *settings, self.cmdline])),
            *("-serial", "stdio"),
            *("-chardev", f"socket,id=agent,fd={agent_fd}", "-serial", "chardev:agent"),
        ]
        if self.icount is not None:
            command += ["-icount", f"shift={self.icount},sleep=off"]
        if self.swap_mb:
            command += self._disk("swap", _blank(scratch / "swap", self.swap_mb))
        if self.data_mb:
            image = self.data_image or scratch / "data"
            if not image.exists():
                _blank(image, self.data_mb)
                # Lazy initialisation would write to the disk while a test measures it.
                call("mkfs.ext4", "-q", "-b4096", "-E", "lazy_itable_init=0", image)
            command += self._disk("data", image)
        return command

    def _all_files(self) -> Mapping[str, str | bytes]:
        if not self.modules:
            return self.files
        parameters = {name: rest for name, _, rest in (m.partition(" ") for m in self.modules)}
        modules = module_files(self.kernel, list(parameters))
        script = "".join(f"insmod /modules/{n}.ko {parameters.get(n, '')}\n" for n in modules)
        files = {f"/modules/{name}.ko": data for name, data in modules.items()}
        return {**files, "/modules/load": script, **self.files}

    def _disk(self, name: str, image: Path) -> list[str]:
        drive = f"file={image},if=none,id={name},format=raw,cache=unsafe"
        return [
            *("-drive", f"{drive},throttling.iops-read={self.read_iops}"),
            *("-device", f"nvme,serial={name},drive={name}"),
        ]


def _blank(image: Path, size_mb: int) -> Path:
    with image.open("wb") as file:
        file.truncate(size_mb << 20)
    return image
