"""How to bring about each kind of stall, and the cases that only look like one.

Where a batch's size is given, it takes a trainer about 0.2 s under the cause and 0.04 s at most
without it.
"""

from .stage import Stage
from .victim import Work

THP = "/sys/kernel/mm/transparent_hugepage"


class Quiet:
    """Nothing is in the way. The other causes override the steps they need."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.guest = stage.guest

    def prepare(self) -> Work:
        """Set the guest up, and give the work for each of the victim's processes."""
        return Work("nap", steps_per_batch=1)

    def arm(self) -> None:
        """Runs once the victim has set its work up."""

    def around(self, run: str) -> str:
        """Wrap the shell command that makes the victim's run."""
        return run


class Compaction(Quiet):
    def prepare(self) -> Work:
        if not self.stage.keep_settings:
            self.guest.write(f"{THP}/enabled", "always")
            self.guest.write(f"{THP}/defrag", "always")
        # Background compaction would mend the damage before the victim meets it.
        self.guest.write("/proc/sys/vm/compaction_proactiveness", "0")
        self.guest.write("/proc/sys/vm/watermark_boost_factor", "0")
        held = self.stage.free_mb() - 50
        self.stage.spawn("fragmenter", [Work("fragment", held)])
        return Work("shuffle", held * 2 // 5 // self.stage.processes)


class Reclaim(Quiet):
    """Memory is full of clean page cache, so reclaim needs no swap and no disk."""

    def prepare(self) -> Work:
        self.stage.need_disk("data_mb", 64)
        free = self.stage.free_mb()
        self.stage.undo.callback(self.guest.run, "rm /data/holes")
        self.guest.run(f"truncate -s {free}M /data/holes && dd if=/data/holes of=/dev/null bs=1M")
        # Left alone, kswapd keeps up with any emulated process, and nobody reclaims directly.
        kswapd = self.guest.run("pidof kswapd0").stdout.strip()
        self.stage.undo.callback(self.guest.run, f"renice 0 {kswapd} && taskset -p ffff {kswapd}")
        self.guest.run(f"renice 19 {kswapd} && taskset -p 1 {kswapd}")
        return Work("grow", (free - 120) // self.stage.processes)


class Swap(Quiet):
    def prepare(self) -> Work:
        # A step reads from the disk once and moves on by 64 KiB.
        mb = int(self.guest.read_iops * (self.stage.seconds + 2) / 16 / self.stage.processes) + 1
        self.stage.need_disk("swap_mb", mb * self.stage.processes + 8)
        return Work("revisit", mb, 20)

    def arm(self) -> None:
        self.stage.limit("memory.swap.max", "max")
        # A page that has been written out stays in memory until it is reclaimed once more.
        self.guest.wait_until(f"""
            cd '{self.stage.cgroup}'; echo 1G >memory.reclaim
            [ $(cat memory.current) -lt $(($(cat memory.swap.current) / 4)) ]
        """)


class MemoryLimit(Quiet):
    def prepare(self) -> Work:
        return Work("churn", 32 // self.stage.processes, 2 * self.stage.processes)

    def arm(self) -> None:
        # The kernel's penalty grows with the square of the excess; this much costs about 0.1 s.
        used = int(self.guest.read(f"{self.stage.cgroup}/memory.current"))
        self.stage.limit("memory.high", int(used * 0.97))


class CpuLimit(Quiet):
    def prepare(self) -> Work:
        return Work("spin", steps_per_batch=40)

    def arm(self) -> None:
        self.stage.limit_cpu(self.stage.busy_cpus / 5)


class CpuContention(Quiet):
    def prepare(self) -> Work:
        cpus = self.stage.busy_cpus
        self.rival = self.stage.spawn("rival", [Work("spin")] * cpus, weight=400)
        return Work("spin", steps_per_batch=40)

    def around(self, run: str) -> str:
        return self.rival.alongside(run)


class DiskIo(Quiet):
    def prepare(self) -> Work:
        self.stage.need_disk("data_mb", 16 * self.stage.processes)
        return Work("read", 16, 20)


class MachinePause(Quiet):
    def during_the_run(self) -> None:
        """The run starts before this and ends after it, so the pause cannot miss the victim."""
        self.guest.sleep(self.stage.seconds / 4)
        self.guest.pause(self.stage.seconds / 2)
        self.guest.sleep(self.stage.seconds / 4)


class Neighbour(Quiet):
    """Another cgroup stalls in compaction while the victim naps."""

    def prepare(self) -> Work:
        work = Compaction(self.stage).prepare()
        self.neighbour = self.stage.spawn("neighbour", [work] * self.stage.processes, weight=1)
        return super().prepare()

    def around(self, run: str) -> str:
        return self.neighbour.alongside(run)


class BackgroundCompaction(Neighbour):
    """The neighbour's faults only wake kcompactd, so memory is compacted while no job waits."""

    def arm(self) -> None:
        self.guest.write(f"{THP}/defrag", "defer")


class Streaming(Quiet):
    """A healthy reader of far more clean data than its memory limit holds."""

    def prepare(self) -> Work:
        self.stage.need_disk("data_mb", 1024)
        return Work("stream", 1024 // self.stage.processes, 16)

    def arm(self) -> None:
        self.stage.limit("memory.max", "16M")


CAUSES: dict[str, type[Quiet]] = {
    "compaction": Compaction,
    "reclaim": Reclaim,
    "swap": Swap,
    "memory_limit": MemoryLimit,
    "cpu_limit": CpuLimit,
    "cpu_contention": CpuContention,
    "disk_io": DiskIo,
    "machine_pause": MachinePause,
}

HARMLESS: dict[str, type[Quiet]] = {
    "quiet": Quiet,
    "background_compaction": BackgroundCompaction,
    "neighbour": Neighbour,
    "streaming": Streaming,
}
