"""The paced cases. Each runs alone, since waking is cheaper on a CPU that others keep awake."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import meter
from calls import CallLog, show_calls
from paced import Contender, Rate, measure, warm_up
from results import Row, compare, figure
from stage import Stage

from harness import Node
from harness.populate import GPUS, LOADERS_PER_JOB, populate, populate_with_real, stalled

SAMPLED = re.compile(
    r"/proc/(vmstat|meminfo|buddyinfo|stat|pressure/\w+)|/sys/kernel/mm/transparent_hugepage/"
    r"(enabled|defrag|shmem_enabled|khugepaged/(full_scans|pages_collapsed))"
)


def files_of_a_sample(pid: int) -> list[str]:
    """Of the kernel files that it keeps open, those that are read at every tick."""
    kept = {str(descriptor.readlink()) for descriptor in Path(f"/proc/{pid}/fd").iterdir()}
    return sorted(filter(SAMPLED.fullmatch, kept))


def added(one: Sequence[float], other: Sequence[float]) -> list[float]:
    return [a + b for a, b in zip(one, other, strict=True)]


def eight_jobs(stage: Stage, workers: int = LOADERS_PER_JOB) -> Callable[[], Node]:
    """Starts their processes. Each call of the result gives a node that has them on its GPUs."""
    rank = stage.compile("rank.c", "python")
    jobs = [stage.spawn_family(rank, str(workers)) for _ in range(GPUS)]

    def gpu_node() -> Node:
        populate_with_real(node := stage.node(), jobs)
        return node

    return gpu_node


def expect_jobs(contender: Contender, jobs: int) -> None:
    contender.expect("steadyd_workload_gpu_memory_bytes", jobs)
    contender.expect("steadyd_gpu_utilization_ratio", GPUS)


def no_gpu(stage: Stage, rounds: int, warm_up_seconds: float) -> list[Row]:
    node = stage.node()
    node.flags |= {"--path.rootfs": Path("/"), "--path.history": node.root / "history"}
    ours, theirs = Contender(node.start()), Contender(stage.node_exporter())
    files = files_of_a_sample(ours.pid)
    floor_pid = stage.spawn(stage.compile("floor.c", "floor"), "1", *files)
    floor = Rate(lambda: meter.cpu_seconds(floor_pid))
    beat_pid = stage.spawn(stage.compile("floor.c", "beat"), "8")
    beat = Rate(lambda: meter.cpu_seconds(beat_pid))
    sample = Rate(lambda: meter.thread_cpu_seconds(ours.pid, "host"))
    warm_up([ours, theirs], warm_up_seconds)
    measure([ours, theirs], rounds, floor, beat, sample)
    ours.expect("steadyd_compaction_stalls_total", 1)
    return [
        compare("No GPU: CPU", ours.cpu.rounds, theirs.cpu.rounds, "ms/s", 1),
        compare("A C loop that only wakes at 8 Hz", beat.rounds, theirs.cpu.rounds, "ms/s"),
        compare("No GPU: memory", ours.memory, theirs.memory, "MB", 0.5),
        compare("No GPU: one scrape", ours.scrapes, theirs.scrapes, "ms", 0.2),
        compare(f"One host sample, {len(files)} files", sample.rounds, floor.rounds, "µs", 2),
    ]


def gpus(stage: Stage, rounds: int, warm_up_seconds: float) -> list[Row]:
    gpu_node = eight_jobs(stage)
    ours, node_exporter = Contender(gpu_node().start()), Contender(stage.node_exporter())
    contenders = [ours, node_exporter, nvitop := Contender(stage.nvitop(gpu_node()))]
    logs = [CallLog(our_node := gpu_node()), CallLog(their_node := gpu_node())]
    counted = [our_node.start(), stage.nvitop(their_node)]
    for log in logs:
        log.restart()
    warm_up(contenders, warm_up_seconds)
    show_calls(*(log.rates() for log in logs))
    # Or the two copies of nvitop-exporter would share their pages, and their PSS.
    for server in counted:
        server.stop()
    measure(contenders, rounds)
    expect_jobs(ours, GPUS)
    nvitop.expect("process_gpu_memory_MiB", GPUS)
    both_cpu = added(node_exporter.cpu.rounds, nvitop.cpu.rounds)
    series, *theirs = (len(each.scraper.latest().series) for each in contenders)
    return [
        compare("8 GPUs: CPU", ours.cpu.rounds, both_cpu, "ms/s", 0.17),
        compare(
            "8 GPUs: memory", ours.memory, added(node_exporter.memory, nvitop.memory), "MB", 0.27
        ),
        Row(
            "8 GPUs: series",
            figure(series),
            figure(sum(theirs)),
            target="at most 1,500",
            met=series <= 1500,
        ),
    ]


def losing(stage: Stage, rounds: int, warm_up_seconds: float) -> list[Row]:
    gpu_node = eight_jobs(stage, workers=8)
    for node in (our_node := gpu_node(), their_node := gpu_node()):
        node.tell_driver("gpu.*.utilization = 50")
    ours, node_exporter = Contender(our_node.start()), Contender(stage.node_exporter())
    contenders = [ours, node_exporter, nvitop := Contender(stage.nvitop(their_node))]
    warm_up(contenders, warm_up_seconds)
    measure(contenders, rounds)
    nvitop.expect("process_gpu_memory_MiB", GPUS)
    idle = ours.scraper.latest().select("steadyd_workload_gpu_idle_seconds_total", cause="input")
    if sum(each.value > 1 for each in idle) < GPUS:
        raise RuntimeError("steadyd did not follow the jobs' waits")
    both_cpu = added(node_exporter.cpu.rounds, nvitop.cpu.rounds)
    both_memory = added(node_exporter.memory, nvitop.memory)
    return [
        compare("8 jobs losing time: CPU", ours.cpu.rounds, both_cpu, "ms/s", 0.5),
        compare("8 jobs losing time: memory", ours.memory, both_memory, "MB"),
    ]


def scale(stage: Stage, rounds: int, warm_up_seconds: float) -> list[Row]:
    def fixture(**size: int) -> Contender:
        populate(node := stage.node(), **size)
        return Contender(node.start())

    large = {"jobs": 80, "cpus": 256, "numa_nodes": 16}
    crowded, big = fixture(**large, bystanders=10_000), fixture(**large)
    small, gpu_node = fixture(jobs=8, cpus=26, numa_nodes=2), eight_jobs(stage)
    calm, stalling = Contender(gpu_node().start()), Contender((troubled := gpu_node()).start())
    stage.enter_context(stalled(troubled, GPUS))
    contenders = [big, small, crowded, calm, stalling]
    warm_up(contenders, warm_up_seconds)
    measure(contenders, rounds)
    for contender, jobs in zip(contenders, (80, 8, 80, 8, 8), strict=True):
        expect_jobs(contender, jobs)
    stalls = stalling.scraper.latest().select("steadyd_workload_stall_seconds_total")
    if sum(each.value > 1 for each in stalls) < GPUS:
        raise RuntimeError("the jobs that should stall did not")
    return [
        compare("8 jobs stalling, and calm: CPU", stalling.cpu.rounds, calm.cpu.rounds, "ms/s"),
        compare("Ten times the size: CPU", big.cpu.rounds, small.cpu.rounds, "ms/s", 10),
        compare("Ten times the size: memory", big.memory, small.memory, "MB", 10),
        compare("10,000 more processes: CPU", crowded.cpu.rounds, big.cpu.rounds, "ms/s", 1.1),
        compare("10,000 more processes: memory", crowded.memory, big.memory, "MB"),
        # How much of the binary is mapped differs by up to 1 MB between two copies of it.
        compare("The anonymous part of that", crowded.heap, big.heap, "MB", 1.1),
    ]
