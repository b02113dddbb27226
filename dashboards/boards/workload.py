"""One run on all its nodes, the outlier first."""

from .board import Line, board, events, instances, to_node, variable
from .panels import CAUSES, COARSE, Column, Json, graph, table
from .promql import increase, labelled, over_range, rate, series

# Two hidden variables list the run's nodes and workloads, so that no query reads the whole fleet.
NODES = 'instance=~"$member"'
RUN = (NODES, 'workload=~"$workload"')
# Outside Kubernetes a run has no namespace, whatever a link has put in the variable.
NAMED = ('group="$group"', 'namespace=~"$namespace|"')

NO_REPORTER = "No reporter in this run: start it with STEADYD_WATCH=1"
NO_SAMPLES = "No reporter in this run (STEADYD_WATCH=1), or it samples no stacks"
NO_POOL = "No reporter in this run (STEADYD_WATCH=1), or its allocator does not tell"
NO_GPU = "This run holds no GPU that reports this"
NO_CGROUP = "This run's cgroup files cannot be read"


def own_gpus(expression: str) -> str:
    return f"({expression}) and on (instance, uuid) {series('workload_gpu_info', *RUN)}"


def per_node(expression: str, function: str = "max") -> str:
    return f"{function} by (instance) ({expression})"


def each_node(
    title: str,
    unit: str,
    query: str,
    about: str,
    absent: str,
    top: float | None = None,
    ranked: str = "highest",
) -> Json:
    link = to_node("__field.labels.instance")
    queries = {"{{instance}}": query}
    made = graph(
        title, unit, queries, about=about, absent=absent, top=top, ranked=ranked, link=link
    )
    return made | COARSE


def mean(title: str, unit: str, query: str) -> Column:
    # A window without steps is NaN, which would spoil the mean.
    return Column(title, query=over_range("avg", f"{query} >= 0"), unit=unit)


OBSERVED = rate("gpu_observed_seconds_total", NODES)
IDLE = f"clamp_min(1 - {rate('gpu_busy_seconds_total', NODES)} / {OBSERVED}, 0)"
THROTTLED = rate(
    "gpu_throttle_seconds_total", NODES, 'reason=~"thermal|hardware_thermal|power_brake"'
)
# Every rank has the same step time, and the others spin at 100%. The rules behind SteadydSlowNode
# find the node that does not wait. Where they name none, the sign is a GPU that is idle or slowed.
# Stalls alone are not: prefetching may absorb them.
WAITS = per_node(series("instance_cohort:steadyd_workload_peer_wait_ratio:compared", NODES, *NAMED))
WAITED_FOR = per_node(
    series("instance_run:steadyd_workload_peer_wait_ratio:of_others", NODES, *NAMED)
)
MEAN_WAITED_FOR = over_range("avg", f"{WAITED_FOR} or 0 * {WAITS}")
HELD_BACK = per_node(own_gpus(f"{IDLE} or {THROTTLED}"))
WAITING = per_node(own_gpus(f"{rate('gpu_waiting_seconds_total', NODES)} / {OBSERVED}"), "avg")
CLOCK = per_node(own_gpus(series("gpu_clock_hertz", NODES, 'clock="sm"')), "min")
STEP = per_node(
    f"{rate('step_duration_seconds_sum', *RUN)} / {rate('step_duration_seconds_count', *RUN)}"
)
LOADER = per_node(rate("loader_wait_seconds_total", *RUN))
STALLS = rate("workload_stall_seconds_total", *RUN)
STALLED = per_node(f"sum by (instance, workload) ({STALLS})")
IDLE_BY_CAUSE = rate("workload_gpu_idle_seconds_total", *RUN)
WAITING_BY_CAUSE = rate("workload_gpu_waiting_seconds_total", *RUN)
CAUSE = over_range("sum", f"sum by (instance, cause) ({IDLE_BY_CAUSE})")
# A node that is named outranks any other, unless it was for only a moment of the range.
RANK = over_range(
    "avg", f"sum by (instance) (100 * {labelled(WAITED_FOR, sign='named')} or {HELD_BACK} >= 0)"
)

OUTLIERS = table(
    "Nodes, the outlier first",
    [
        Column("Node", "instance", link=to_node(), width=260),
        Column("Rank", query=RANK, hidden=True),
        Column("Others wait for it", query=MEAN_WAITED_FOR, unit="percentunit"),
        mean("Held back", "percentunit", HELD_BACK),
        Column("Idle mostly for", "cause", colours=CAUSES),
        mean("Loader wait", "percentunit", LOADER),
        mean("Stalled", "percentunit", STALLED),
        mean("Waiting for peers", "percentunit", WAITING),
        mean("Slowest clock", "hertz", CLOCK),
        mean("Step time", "s", STEP),
        Column("Cause", query=f"topk by (instance) (1, {CAUSE} > 0)", hidden=True),
    ],
    about="Means over this range. Others wait for it is the share of time that the run lost to "
    "this node, as SteadydSlowNode judges it: it needs recording.yml. Among the rest, the node "
    "most held back leads, which blames nothing: its worst GPU was idle, or throttled by heat or "
    "a power brake. Stalled is any task in the run's cgroup. Loader wait and step time need the "
    "reporter.",
    absent="No node had this run in this range",
)

PACE = [
    each_node(
        "Step time",
        "s",
        STEP,
        "The mean step of each node's slowest rank. In synchronous training all are alike.",
        NO_REPORTER,
    ),
    each_node(
        "Steps a second",
        "short",
        per_node(rate("step_duration_seconds_count", *RUN), "min"),
        "Of each node's slowest rank, with its pauses. In a hang it is 0, and step time has a gap.",
        NO_REPORTER,
        ranked="lowest",
    ),
    each_node(
        "Loader wait",
        "percentunit",
        LOADER,
        "The share of time that each node's worst rank waited for its loader.",
        NO_REPORTER,
        top=0.1,
    ),
]

LOSSES = [
    graph(
        "Idle GPUs, by cause",
        "short",
        {"{{cause}}": f"sum by (cause) ({IDLE_BY_CAUSE}) > 0"},
        about="How many GPUs' worth of the run's time was idle, over all its nodes.",
        absent="No GPU was idle, or this run holds none that reports utilization",
    )
    | COARSE,
    graph(
        "GPUs waiting for peers, by cause",
        "short",
        {"{{cause}}": f"sum by (cause) ({WAITING_BY_CAUSE}) > 0"},
        about="How many GPUs' worth of time was spent spinning for a late rank on the same node, "
        "by what that rank waited for. `steadyd why` there names the rank.",
        absent="No GPU spun for a rank on its own node",
    )
    | COARSE,
    graph(
        "Stalls, by cause",
        "percentunit",
        {"{{cause}}": f"max by (cause) ({STALLS})"},
        about="The share of time in which a task in the run's cgroup was stalled, on the worst "
        "node for each cause. One that left no GPU idle was a bystander's, or was absorbed by "
        "prefetching.",
        absent=NO_CGROUP,
        top=0.1,
    )
    | COARSE,
]

DOING = rate("trainer_seconds_total", *RUN)


def doing(title: str, activities: str) -> Column:
    own = rate("trainer_seconds_total", *RUN, f'activity=~"{activities}"')
    return mean(title, "percentunit", f"sum by (instance, rank) ({own})")


TRAINERS = [
    graph(
        "What trainers do",
        "percentunit",
        {"{{activity}}": f"avg by (activity) ({DOING}) > 0"},
        about="The mean over all ranks, whether or not a GPU waited: what that cost is in Idle "
        "GPUs, by cause. forward and model launch kernels, and copy and sync wait for the GPU.",
        absent=NO_SAMPLES,
        top=1,
    )
    | COARSE,
    graph(
        "Checkpoints and recompiles",
        "short",
        {
            "checkpoints": f"max({increase('checkpoints_total', *RUN)})",
            "recompiles": f"max({increase('recompiles_total', *RUN)})",
        },
        about="In each interval, for the rank with the most. Recompiles should end soon after "
        "the start: `steadyd why` gives their reason.",
        absent=NO_SAMPLES,
        top=1,
    )
    | COARSE,
]
RANKS = table(
    "What each rank's trainer does",
    [
        Column("Node", "instance", link=to_node(), width=260),
        Column("Rank", "rank", width=70),
        doing("Own code", "host_code"),
        doing("Loader", "input"),
        doing("Checkpoint", "checkpoint"),
        doing("Compile", "compile"),
        doing("GC", "gc"),
        doing("Collectives", "peers"),
        doing("Model", "forward|model"),
        doing("Waiting for its GPU", "copy|sync"),
    ],
    about="Shares of each rank's time in this range, the one most in its own code first. A slow "
    "rank waits less than the others, in collectives or for its GPU. `steadyd why` on its node "
    "names the lines.",
    absent=NO_SAMPLES,
)

GPUS = [
    each_node(
        "Waiting for other nodes",
        "percentunit",
        WAITS,
        "Five-minute means of each node's least-waiting rank, by whichever shows most: plain "
        "waiting, the fall from its own best, or the gap to its equals. A slow node is the lowest.",
        "recording.yml is not loaded, or this run's daemons are too old to tell",
        top=0.1,
        ranked="lowest",
    ),
    each_node(
        "Held back",
        "percentunit",
        HELD_BACK,
        "The share of time in which each node's worst GPU was idle, or throttled by heat or a "
        "power brake.",
        NO_GPU,
        top=0.1,
    ),
    each_node(
        "Power",
        "watt",
        per_node(own_gpus(series("gpu_power_watts", NODES)), "avg"),
        "The mean of each node's GPUs. A fall at full utilization is waiting for peers, or a hang.",
        NO_GPU,
        ranked="lowest",
    ),
]

ALLOCATED = series("allocator_allocated_bytes", *RUN)
POOL = [
    graph(
        "The fullest pool",
        "bytes",
        {
            "GPU memory": f"min({own_gpus(series('gpu_memory_total_bytes', NODES))})",
            "reserved": f"max({series('allocator_reserved_bytes', *RUN)})",
            "peak allocated": f"max({series('allocator_peak_allocated_bytes', *RUN)})",
            "allocated": f"max({ALLOCATED})",
        },
        about="The highest of each figure over all ranks. Reserved near the top is normal; "
        "headroom is GPU memory less the peak. All but GPU memory need the reporter.",
        absent=NO_POOL,
    )
    | COARSE,
    each_node(
        "Live tensors",
        "bytes",
        per_node(ALLOCATED),
        "Allocated memory of each node's fullest rank. A steady rise after warm-up is a leak.",
        NO_POOL,
    ),
]
POOL_TROUBLE = [
    each_node(
        "Free pieces of split blocks",
        "bytes",
        per_node(series("allocator_inactive_split_bytes", *RUN)),
        "Fragmentation: memory that each node's worst pool cannot give back.",
        NO_POOL,
    ),
    graph(
        "Allocator retries and OOMs",
        "short",
        {
            "retries": f"sum({increase('allocator_retries_total', *RUN)})",
            "OOMs": f"sum({increase('allocator_ooms_total', *RUN)})",
        },
        about="In each interval, over all ranks. A retry empties the pool's cache, and comes "
        "before an OOM. A batch-size search provokes OOMs and survives them.",
        absent=NO_POOL,
        top=1,
    )
    | COARSE,
]

KEPT_MEMORY = series("workload_memory_bytes", *RUN, 'kind=~"anonymous|shared"')
LIMITS = [
    each_node(
        "Memory against its limit",
        "percentunit",
        per_node(
            f"sum without (kind) ({KEPT_MEMORY}) / {series('workload_memory_limit_bytes', *RUN)}"
        ),
        "Anonymous and shared memory over the limit. Page cache is left out: it can be dropped.",
        "This run has no memory limit, or its cgroup files cannot be read",
        top=1,
    ),
    each_node(
        "Loader worker memory",
        "bytes",
        per_node(series("loader_worker_memory_bytes", *RUN), "sum"),
        "Of all the run's loader workers on each node, without files and shared memory. A rise "
        "that does not level off ends in an OOM kill.",
        "No reporter in this run (STEADYD_WATCH=1), or its loaders have no workers",
    ),
    each_node(
        "Time held by the CPU quota",
        "percentunit",
        per_node(rate("workload_stall_seconds_total", *RUN, 'cause="cpu_limit"')),
        "The share of time in which a task in the run's cgroup waited because a quota was spent. "
        "It may be a sidecar: what it cost the GPUs is in Idle GPUs, by cause.",
        NO_CGROUP,
        top=0.1,
    ),
]

SHM_SIZE = series("workload_shm_size_bytes", *RUN)
SHARED = [
    each_node(
        "/dev/shm used",
        "percentunit",
        per_node(f"{series('workload_shm_used_bytes', *RUN)} / {SHM_SIZE}"),
        "Of the /dev/shm that the run sees. Loader workers pass batches through it.",
        "Another user's /dev/shm needs CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH",
        top=1,
    ),
    table(
        "Limits",
        [
            Column("Node", "instance", link=to_node(), width=200),
            Column(
                "OOM kills",
                query=per_node(
                    f"round(increase({series('workload_oom_kills_total', *RUN)}[$__range]))", "sum"
                ),
            ),
            *(
                Column(
                    title, query=per_node(over_range("last", series(name, *RUN)), "min"), unit=unit
                )
                for title, name, unit in (
                    ("Memory", "workload_memory_limit_bytes", "bytes"),
                    ("CPU quota", "workload_cpu_quota_cores", "short"),
                    ("CPUs", "workload_allowed_cpus", "none"),
                    ("/dev/shm", "workload_shm_size_bytes", "bytes"),
                )
            ),
        ],
        about="Each node's tightest limits, and OOM kills in this range. A dash is no limit, or "
        "unknown. A container's default /dev/shm of 64 MiB holds only a few batches.",
        absent=NO_CGROUP,
    ),
]

DISK_FREE = series("workload_disk_available_bytes", *RUN)
NO_DISK = "This run has no file open for writing on a local disk, or its files cannot be seen"
DISKS = [
    each_node(
        "Disk space left",
        "bytes",
        per_node(DISK_FREE, "min"),
        "On the local disk with the least, of those on which the run has a file open for writing. "
        "Remote mounts are not measured.",
        NO_DISK,
        ranked="lowest",
    ),
    table(
        "Disks written to",
        [
            Column("Node", "instance", link=to_node(), width=200),
            Column("Mount", "mount"),
            *(
                Column(
                    title,
                    query=over_range("last", f"max by (instance, mount) ({query})"),
                    unit=unit,
                )
                for title, query, unit in (
                    (
                        "Used",
                        f"1 - {DISK_FREE} / {series('workload_disk_size_bytes', *RUN)}",
                        "percentunit",
                    ),
                    ("Left", DISK_FREE, "bytes"),
                )
            ),
        ],
        about="Each local disk as it was last seen in this range, the fullest first.",
        absent=NO_DISK,
    ),
]

OF_GROUP = 'steadyd_workload_info{job=~"$job", group="$group"}'
OF_RUN = f'steadyd_workload_info{{job=~"$job", {", ".join(NAMED)}}}'
BOARD = board(
    "Workload",
    "One training run on all its nodes: which node the others wait for, and why.",
    [
        variable("group", 'steadyd_workload_info{job=~"$job"}', multi=False, includeAll=False)
        | {"label": "Run"},
        variable("namespace", OF_GROUP, multi=False, includeAll=False),
        instances(OF_RUN, every=True),
        variable("member", OF_RUN, "instance", hide=2),
        variable("workload", OF_RUN, hide=2),
    ],
    events([NODES]),
    [
        Line(8, [OUTLIERS]),
        Line(7, PACE),
        Line(8, LOSSES),
        "Inside the job",
        Line(7, TRAINERS, (14, 10)),
        Line(8, [RANKS]),
        "GPUs",
        Line(7, GPUS),
        "The allocator's pool",
        Line(7, POOL),
        Line(7, POOL_TROUBLE),
        "Limits and /dev/shm",
        Line(7, LIMITS),
        Line(7, SHARED),
        "Local disks",
        Line(7, DISKS),
    ],
)
