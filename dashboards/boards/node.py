"""One node: its GPUs over its stalls on one clock, then the evidence for each cause."""

from . import fitness
from .board import Line, board, events, instances, to_run
from .panels import SEVERITIES, Column, Json, graph, table
from .promql import by_severity, increase, labelled, over_range, rate, series

GPU = "GPU {{gpu}}"
NO_GPU = "No GPU answers: see Missing sources"
UNSUPPORTED = "These GPUs do not report this, or none answers: see Missing sources"


def unread(source: str) -> str:
    return f"The source {source} does not give this here: see Missing sources"


def each_gpu(title: str, unit: str, query: str, about: str, top: float | None = None) -> Json:
    return graph(title, unit, {GPU: query}, about=about, absent=UNSUPPORTED, top=top)


def quantile(share: float) -> str:
    buckets = f"sum by (instance, le) ({rate('wakeup_delay_seconds_bucket')})"
    return f"histogram_quantile({share}, {buckets})"


UTILIZATION = graph(
    "GPU utilization",
    "percentunit",
    {GPU: f"{rate('gpu_busy_seconds_total')} / {rate('gpu_observed_seconds_total')}"},
    about="The share of time in which a kernel ran, from every sample that the driver took. "
    "A GPU that spins for its peers is busy too: compare Power.",
    absent="No GPU answers, or all are in MIG mode: see Missing sources",
    top=1,
)
MEMORY = each_gpu(
    "GPU memory used",
    "percentunit",
    f"{series('gpu_memory_used_bytes')} / {series('gpu_memory_total_bytes')}",
    "Frameworks keep what they free, so nearly full is normal. The run's dashboard has the pool.",
    top=1,
)
IDLE_IN_RANGE = f"increase({series('gpu_idle_seconds_total')}[$__range] @ end())"
IDLE = graph(
    "Idle GPU time, by cause",
    "percentunit",
    {
        "{{cause}}": f"sum by (cause) ({rate('gpu_idle_seconds_total')})"
        f" / scalar(sum({rate('gpu_observed_seconds_total')}))"
        f" and on (cause) {IDLE_IN_RANGE} > 0"
    },
    about="The share of all the node's GPU time that was idle, and why. "
    "Causes that cost nothing in this range are left out.",
    absent="No GPU was idle, or none reports utilization: see Missing sources",
    top=0.1,
)
STALLS = graph(
    "Stalls, by cause",
    "percentunit",
    {"{{cause}}": f"sum by (cause) ({rate('stall_seconds_total')})"},
    about="The share of time in which some task on the node was stalled. "
    "It cost a GPU time only if the same cause is in the graph above.",
    absent=unread("pressure"),
    top=0.1,
)
VERDICT = table(
    "Verdict",
    fitness.columns(fitness.UNFIT, fitness.UNKNOWN, fitness.FIT),
    about="Whether the node should get a job now, as `steadyd check --fitness` says. "
    "Unknown is not fit.",
    absent="steadyd is down, or too old to give a verdict",
)
FINDINGS = table(
    "Findings",
    [
        Column("Finding", "id"),
        Column("Subject", "subject"),
        Column("Severity", "severity", colours=SEVERITIES, width=90),
        Column("Rank", query=by_severity(severities=tuple(SEVERITIES)), hidden=True),
    ],
    about="What steadyd finds now. `steadyd check` on the node gives the evidence and the fix.",
    absent="No findings, or steadyd is down",
)
HELD = f"{series('workload_gpu_info')} or {series('workload_gpu_allocated_info')}"
RUN_GPUS = (
    f"count by (instance, workload) ({HELD})"
    f" * on (instance, workload) group_right () {series('workload_info')}"
    f" or 0 * {series('workload_info')}"
)
RUNS = table(
    "Runs",
    [
        Column("Run", "group", link=to_run()),
        Column("Namespace", "namespace"),
        Column("Kind", "kind"),
        Column("User", "user"),
        Column(
            "GPUs",
            query=over_range("max", f"sum by (namespace, group, kind, user) ({RUN_GPUS})"),
            width=70,
        ),
    ],
    about="The runs on this node in this range, with the GPUs that they use or were given. "
    "A name opens the run, on all its nodes.",
    absent="Nothing used a GPU, and workloads.cgroups matches nothing",
)
SOURCES = table(
    "Missing sources",
    [
        Column("Source", "source", width=100),
        Column("Why", "reason"),
        Column("Missing", query=series("source_problem_info"), hidden=True),
    ],
    about="Sources that are unsupported, failed, stale or held now. Their panels are empty. "
    "`history` has none: without it, only the past on the node's own disk is lost.",
    absent="Every source answers, or steadyd is down",
)
READINGS = table(
    "Missing GPU readings",
    [
        Column("Reading", "reading"),
        Column("State", "state"),
        Column(
            "GPUs", query=f"count by (reading, state) ({series('gpu_reading_state')})", width=70
        ),
    ],
    about="Readings that the driver does not give now. `all` is a whole GPU.",
    absent="Every reading has a value, or there is no GPU",
)

HUGE_PAGES = [
    graph(
        "Huge page faults",
        "ops",
        {"{{result}}": rate("thp_faults_total")},
        about="Faults that wanted a huge page, by what they got. Fallbacks with compaction stalls "
        "mean that tasks wait for pages that they then do not get.",
        absent=unread("vmstat"),
    ),
    graph(
        "Memory in huge pages",
        "bytes",
        {"{{kind}}": series("thp_used_bytes")},
        about="Memory in transparent huge pages, by kind.",
        absent=unread("meminfo"),
        stacked=True,
    ),
    graph(
        "Compaction and reclaim stalls",
        "ops",
        {"compaction": rate("compaction_stalls_total"), "reclaim": rate("reclaim_stalls_total")},
        about="How often a task stopped to compact or free memory. A count does not give the "
        "cost: Stalls, by cause does.",
        absent=unread("vmstat"),
    ),
    graph(
        "Fragmentation",
        "percentunit",
        {"NUMA node {{numa_node}}": series("memory_fragmentation_ratio")},
        about="The share of free memory that cannot serve a huge page. "
        "High is normal with a full page cache, and matters only with compaction stalls.",
        absent=unread("buddyinfo"),
        top=1,
    ),
]

SWAP = [
    graph(
        "Memory",
        "bytes",
        {
            kind: series(f"memory_{kind}_bytes")
            for kind in ("total", "available", "cached", "shared")
        },
        about="Available is what can be had without swapping. Shared memory counts as cached, "
        "but cannot be dropped.",
        absent=unread("meminfo"),
    ),
    graph(
        "Swap space",
        "bytes",
        {kind: series(f"swap_{kind}_bytes") for kind in ("total", "used")},
        about="Old, cold pages in swap cost nothing: watch the traffic. A total of 0 is no swap.",
        absent=unread("meminfo"),
    ),
    graph(
        "Swap traffic",
        "Bps",
        {way: rate(f"swap_{way}_bytes_total") for way in ("in", "out")},
        about="A task waits for each page that is read back in.",
        absent=unread("vmstat"),
    ),
]

LATENCY = [
    graph(
        "Wake-up delay",
        "s",
        {
            "median": quantile(0.5),
            "99th percentile": quantile(0.99),
            "worst": f"max_over_time({series('wakeup_delay_max_seconds')}[$__interval])",
        },
        about="How late a sleeping thread woke. Any thread on the node can be as late. "
        "The percentiles are estimated from buckets, and can exceed the worst.",
        absent=unread("probe"),
    ),
    graph(
        "Latency spikes",
        "ops",
        {"spikes": rate("wakeup_spikes_total")},
        about="Wake-ups later than latency.spike_threshold.",
        absent=unread("probe"),
    ),
    graph(
        "Pressure",
        "percentunit",
        {"{{resource}}": rate("pressure_seconds_total", 'scope="some"')},
        about="The share of time in which some task waited for a resource, kernel threads too.",
        absent="The kernel has no pressure files: boot it with psi=1",
        top=0.1,
    ),
]

NFS_REQUESTS = rate("nfs_requests_total")
NO_NFS = "No NFS mount, or the source nfs does not answer: see Missing sources"
NFS = [
    graph(
        "NFS round trip",
        "s",
        {"{{mount}}": f"{rate('nfs_round_trip_seconds_total')} / ({NFS_REQUESTS} > 0)"},
        about="The mean time from sending a request of any kind to its answer, for all users of "
        "the mount. A request counts when it ends, so an outage is a gap and then a peak.",
        absent="No NFS request ended, or the source nfs does not answer: see Missing sources",
    ),
    graph(
        "NFS requests",
        "ops",
        {"{{mount}}": NFS_REQUESTS},
        about="Requests that ended. Many quick ones, as for small files, can cost as much as a "
        "few slow ones.",
        absent=NO_NFS,
    ),
    graph(
        "NFS timeouts",
        "short",
        {"{{mount}}": increase("nfs_timeouts_total")},
        about="Major timeouts in each interval: the server was not responding.",
        absent=NO_NFS,
        top=1,
    ),
]

SLOWED = rate("gpu_throttle_seconds_total")
GPU_LOAD = [
    each_gpu(
        "Power",
        "watt",
        series("gpu_power_watts"),
        "Full utilization at low power is a GPU that waits for its peers, or a hang.",
    ),
    graph(
        "Temperature",
        "celsius",
        {
            GPU: series("gpu_temperature_celsius"),
            "slowdown": f"min({series('gpu_slowdown_temperature_celsius')})",
        },
        about="Of each GPU's die, and the lowest at which one of them slows itself down.",
        absent=UNSUPPORTED,
    ),
    each_gpu(
        "SM clock",
        "hertz",
        series("gpu_clock_hertz", 'clock="sm"'),
        "A GPU slower than its siblings sets the pace of the whole run.",
    ),
    graph(
        "Throttling",
        "percentunit",
        {"{{reason}}": f"max by (reason) ({SLOWED})"},
        about="The share of time with clocks held down, on the worst GPU. "
        "power_cap is normal at full load.",
        absent=UNSUPPORTED,
        top=1,
    ),
]


def by_gpu(title: str, expression: str, unit: str = "none") -> Column:
    colours = {"1": "red"} if unit == "bool_yes_no" else None
    return Column(title, query=f"sum by (instance, gpu) ({expression})", unit=unit, colours=colours)


def in_range(counter: str, *matchers: str) -> str:
    return f"round(increase({series(counter, *matchers)}[$__range]))"


GPU_HEALTH = table(
    "GPU health",
    [
        Column("GPU", "gpu", width=70),
        by_gpu("Lost", f"1 - {series('gpu_up')}", unit="bool_yes_no"),
        by_gpu("Needs recovery", f"{series('gpu_recovery_action')} > bool 0", unit="bool_yes_no"),
        by_gpu("Uncorrected ECC", in_range("gpu_ecc_errors_total", 'kind="uncorrected"')),
        by_gpu("Corrected ECC", in_range("gpu_ecc_errors_total", 'kind="corrected"')),
        by_gpu("Remapped rows", series("gpu_remapped_rows")),
        by_gpu("Remap pending", series("gpu_row_remap_pending"), unit="bool_yes_no"),
        by_gpu("PCIe lanes", series("gpu_pcie_width_lanes")),
        by_gpu("PCIe replays", in_range("gpu_pcie_replays_total")),
        by_gpu("NVLinks up", series("gpu_nvlinks", 'state="up"')),
        by_gpu("NVLinks down", series("gpu_nvlinks", 'state="down"')),
        by_gpu("NVLink errors", in_range("gpu_nvlink_errors_total")),
    ],
    about="Errors and replays are counted in this range, and the rest is as of now. "
    "A dash is a reading that the GPU does not give.",
    absent=NO_GPU,
)


def in_words(metric: str, label: str, words: dict[int, str]) -> str:
    """Puts the meaning of a gauge's value in `label`."""
    each = (labelled(f"{series(metric)} == {n}", **{label: word}) for n, word in words.items())
    return f"max by (instance, gpu, {label}) ({' or '.join(each)})"


NO_LINKS = "These GPUs have no NVLink, or none answers: see Missing sources"
REGISTRATIONS = {1: "not started", 2: "in progress", 3: "completed"}
HEALTHS = {1: "healthy", 2: "unhealthy", 3: "limited"}
LINKS = [
    graph(
        "NVLinks up",
        "short",
        {GPU: series("gpu_nvlinks", 'state="up"')},
        about="On an SXM board every GPU has the same number. A card with no bridge has none.",
        absent=NO_LINKS,
    ),
    graph(
        "Link errors",
        "short",
        {
            "NVLink {{kind}}": f"sum by (kind) ({increase('gpu_nvlink_errors_total')})",
            "PCIe replays": f"sum({increase('gpu_pcie_replays_total')})",
        },
        about="In each interval, over all GPUs. GPU health says which one has them.",
        absent=UNSUPPORTED,
        top=1,
    ),
    table(
        "Fabric",
        [
            Column("GPU", "gpu", width=70),
            by_gpu("Error code", series("gpu_fabric_status")),
            Column("Registration", "registration", colours={"not started": "orange"}),
            Column("Health", "health", colours={"unhealthy": "red", "limited": "orange"}),
            Column(
                "State",
                query=in_words("gpu_fabric_state", "registration", REGISTRATIONS),
                hidden=True,
            ),
            Column("Summary", query=in_words("gpu_fabric_health", "health", HEALTHS), hidden=True),
        ],
        about="Each GPU's place in the NVLink fabric now. A working one has completed its "
        "registration, with an error code of 0.",
        absent="These GPUs are in no fabric, or none answers: see Missing sources",
    ),
]

PORT = "{{device}}/{{port}}"
NO_PORTS = "No RDMA port, or the source rdma does not answer: see Missing sources"


def by_port(title: str, expression: str, unit: str = "none") -> Column:
    return Column(title, query=f"sum by (instance, device, port) ({expression})", unit=unit)


PORTS = table(
    "RDMA ports",
    [
        Column("Device", "device"),
        Column("Port", "port", width=70),
        Column("Link layer", "link_layer"),
        Column("State", "state"),
        by_port("Drops", in_range("rdma_port_downs_total")),
        by_port("Errors", in_range("rdma_port_errors_total")),
        by_port("Rate", series("rdma_port_rate_bytes_per_second"), unit="Bps"),
        Column("Listed", query=f"max without (job) ({series('rdma_port_info')})", hidden=True),
    ],
    about="Drops and errors are counted in this range, and the rest is as of now. A port that was "
    "never cabled is down too, and is no fault: Findings tells them apart.",
    absent=NO_PORTS,
)
PORT_COUNTERS = [
    graph(
        "RDMA throughput",
        "Bps",
        {PORT + " {{direction}}": rate("rdma_port_bytes_total")},
        about="A healthy job may leave some ports idle. If all are idle under a run on several "
        "nodes, it may have fallen back to TCP.",
        absent=NO_PORTS,
    ),
    graph(
        "RDMA errors",
        "short",
        {PORT + " {{kind}}": f"{increase('rdma_port_errors_total')} > 0"},
        about="In each interval. symbol, link_recovery and link_integrity point to the cable.",
        absent="No errors, no RDMA port, or the source rdma does not answer: see Missing sources",
        top=1,
    ),
    graph(
        "RDMA congestion",
        "ops",
        {PORT + " {{kind}}": rate("rdma_port_congestion_total")},
        about="Ticks in which InfiniBand waited to send, and RoCE's congestion notices. "
        "It is no fault while step time holds.",
        absent=NO_PORTS,
    ),
]

KERNEL_EVENTS = [
    graph(
        "Kernel events",
        "short",
        {"{{kind}}": increase("kernel_events_total")},
        about="Lines of the kernel log in each interval, by kind. Xids are annotations.",
        absent=unread("kmsg"),
        top=1,
    ),
    table(
        "Last kernel events",
        [
            Column("Kind", "kind"),
            Column(
                "Ago",
                query=f"time() - {series('kernel_event_last_seen_timestamp_seconds')}",
                unit="s",
            ),
        ],
        about="The last of each kind in this boot, even from before this range. "
        "`sudo dmesg` has the kernel's words.",
        absent="None in this boot, or the source kmsg does not answer: see Missing sources",
    ),
]

SETTING = series("setting_info")
DIFFERS = f"{SETTING} and on (instance, setting) {series('setting_drifted')} == 1"
RULED = f"{SETTING} and on (instance, setting) {series('setting_drifted')} == 0"
STATES = " or on (instance, setting) ".join(
    labelled(f"{rank} * ({settings})", state=state)
    for rank, settings, state in (
        (3, DIFFERS, "differs"),
        (2, RULED, "ok"),
        (1, SETTING, "no rule"),
    )
)
SETTINGS = [
    table(
        "Settings",
        [
            Column("Setting", "setting"),
            Column("Is", "value"),
            Column("Should be", "wanted"),
            Column("State", "state", colours={"differs": "orange"}, width=100),
            Column("Rank", query=STATES, hidden=True),
        ],
        about="Each setting now, with its rule. Until the config has a [policy] table, "
        "the rules are only advice.",
        absent=unread("settings"),
    ),
    graph(
        "Reverts",
        "short",
        {"{{setting}}": increase("setting_reverts_total")},
        about="Reverts by the enforcer in each interval. Repeated ones mean that something else "
        "writes the setting.",
        absent="The policy has no rules, or the source state has failed: see Missing sources",
        top=1,
    ),
]

BOARD = board(
    "Node",
    "Why one node's GPUs wait: utilization and memory over stalls by cause, then the evidence.",
    [instances('steadyd_build_info{job=~"$job"}', every=False)],
    events(),
    [
        Line(4, [VERDICT]),
        Line(6, [UTILIZATION, FINDINGS], (16, 8)),
        Line(5, [MEMORY, RUNS], (16, 8)),
        Line(6, [IDLE, SOURCES], (16, 8)),
        Line(6, [STALLS, READINGS], (16, 8)),
        "Huge pages and compaction",
        Line(7, HUGE_PAGES),
        "Memory and swap",
        Line(7, SWAP),
        "Latency",
        Line(7, LATENCY),
        "NFS",
        Line(7, NFS),
        "GPU health",
        Line(8, GPU_LOAD),
        Line(10, [GPU_HEALTH]),
        Line(10, LINKS),
        "RDMA",
        Line(8, [PORTS]),
        Line(7, PORT_COUNTERS),
        "Kernel log",
        Line(7, KERNEL_EVENTS, (16, 8)),
        "Settings",
        Line(9, SETTINGS),
    ],
)
