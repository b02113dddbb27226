"""What eBPF costs, in a guest whose clock counts instructions: one nanosecond each."""

import re

from results import Row, compare, figure
from stage import Stage

from harness import binary
from lab import Guest, Recipe
from stalls import Watcher, gpu_guest

ROUNDS = 3
SECONDS = 10


def total(guest: Guest, pattern: str, files: str) -> int:
    return sum(map(int, re.findall(pattern, guest.run(f"cat {files}").stdout, re.MULTILINE)))


def cpu_seconds(guest: Guest, pid: int) -> float:
    return total(guest, r"^(\d+) ", f"/proc/{pid}/task/*/schedstat") / 1e9


def idle_rates(guest: Guest, pid: int) -> list[float]:
    rates = []
    for _ in range(ROUNDS):
        before = cpu_seconds(guest, pid)
        guest.sleep(SECONDS)
        rates.append((cpu_seconds(guest, pid) - before) / SECONDS)
    return rates


def run(stage: Stage) -> list[Row]:
    cpu, memory = {}, {}
    with gpu_guest(binary(), stage.programs, kernel="6.12", icount=0) as guest:
        for mode in ("unprivileged", "bpf-only"):
            with Watcher(guest, mode) as watcher:
                pid = watcher.process.pid
                cpu[mode] = idle_rates(guest, pid)
                memory[mode] = [total(guest, r"^Pss: +(\d+)", f"/proc/{pid}/smaps_rollup") << 10]
        guest.write("/proc/sys/kernel/bpf_stats_enabled", "1")
        with Watcher(guest, "ebpf") as watcher, Recipe(guest, "compaction") as recipe:
            programs = f"/proc/{watcher.process.pid}/fdinfo/*"
            before = total(guest, r"^run_time_ns:\s+(\d+)", programs)
            stalled = recipe.go().traced["compaction"]
            spent = (total(guest, r"^run_time_ns:\s+(\d+)", programs) - before) / 1e9
            runs = total(guest, r"^run_cnt:\s+(\d+)", programs)
    return [
        compare("eBPF on and off: CPU at rest", cpu["bpf-only"], cpu["unprivileged"], "ms/s"),
        compare("eBPF on and off: memory", memory["bpf-only"], memory["unprivileged"], "MB"),
        Row(
            f"eBPF programs, {runs:,} runs, and the stalls that they timed",
            figure(spent, "ms"),
            figure(stalled, "ms"),
            figure(spent / stalled),
        ),
    ]
