"""Where GPU hours go, which nodes and runs lose most, and which nodes need a look."""

from . import fitness
from .board import Line, board, events, instances, to_node, to_run
from .panels import CAUSES, COARSE, SEVERITIES, Column, Json, cause_bars, graph, stat, table
from .promql import by_severity, hours, labelled, over_range, series

UP = series("instance:steadyd_up:max")
OBSERVED = series("instance:steadyd_gpu_observed_seconds:rate5m")
BUSY = series("instance:steadyd_gpu_busy_seconds:rate5m")
WAITING = series("instance:steadyd_gpu_waiting_seconds:rate5m")
LOST = series("instance:steadyd_gpu_lost_seconds:rate5m")
LOST_BY_CAUSE = series("instance_cause:steadyd_gpu_idle_seconds:rate5m", 'cause!="no_workload"')
LEADING_CAUSE = series("instance_cause:steadyd_gpu_lost_seconds:top_rate5m")
WAITING_BY_CAUSE = series("instance_cause:steadyd_workload_gpu_waiting_seconds:rate5m")
FREE = series("instance_cause:steadyd_gpu_idle_seconds:rate5m", 'cause="no_workload"')
RUN_LOST = series("instance_run:steadyd_workload_gpu_idle_seconds:rate5m")
RUN_LOST_BY_CAUSE = series("instance_run_cause:steadyd_workload_gpu_idle_seconds:rate5m")
RUN_GPUS = series("instance_run:steadyd_workload_gpus:count")
DRIFTED = series("instance_setting:steadyd_setting_drifted:info")
CHOSEN = series("policy_chosen")

NO_RULES = "No GPUs, or no recording rules"
NO_LOSS = "No time lost, no GPUs, or recording.yml is not loaded"
NODE = Column("Node", "instance", link=to_node())


def share(title: str, gpus: str, about: str) -> Json:
    part, whole = (over_range("sum", f"sum({each})") for each in (gpus, OBSERVED))
    query = f"({part} or vector(0)) / {whole}"
    return stat(title, "percentunit", query, about=about, absent=NO_RULES)


def worst(
    title: str, subject: list[Column], idle: str, by_cause: str, held: str, about: str
) -> Json:
    labels = ", ".join(column.label for column in subject)
    lost = f"sum by ({labels}) ({idle} > 0)"
    whole = over_range("sum", f"sum by ({labels}) ({held})")
    # Only the order matters here, and a subquery would be far slower.
    causes = f"sum by ({labels}, cause) (sum_over_time({by_cause}[$__range]))"
    columns = [
        *subject,
        Column("GPU hours lost", query=hours(lost), unit="short", width=140),
        Column(
            "Of its time",
            query=f"clamp_max({over_range('sum', lost)} / {whole}, 1)",
            unit="percentunit",
            width=110,
        ),
        Column("Main cause", "cause", colours=CAUSES, width=140),
        Column("Cause", query=f"topk by ({labels}) (1, {causes})", hidden=True),
    ]
    return table(title, columns, about=about, absent=NO_LOSS)


FIGURES = [
    stat(
        "GPU hours",
        "none",
        hours(f"sum({OBSERVED})"),
        about="GPU time in this range for which utilization was known. "
        "Busy, lost and no workload add up to it.",
        absent=NO_RULES,
    ),
    share("Busy", BUSY, "The share of GPU time in which a kernel ran."),
    share("Lost", LOST, "The share in which a workload held a GPU and left it idle or unused."),
    share("No workload", FREE, "The share in which nothing held the GPU."),
    share(
        "Waiting for peers",
        WAITING,
        "The share that was busy, yet did little work, going by power and activity: "
        "probably spinning for a slower rank. It is part of Busy.",
    ),
    stat(
        "Nodes down",
        "none",
        f"sum(1 - {UP})",
        about="Nodes whose steadyd did not answer the last scrape.",
        absent="No recording rules",
        alarm="red",
    ),
    stat(
        "GPUs down",
        "none",
        f"sum(1 - {series('gpu_up')})",
        about="GPUs that the driver now reports as lost.",
        absent="No GPU answers",
        alarm="red",
    ),
    stat(
        "Nodes drifted",
        "none",
        f"count(max by (instance) ({DRIFTED})) or 0 * count({CHOSEN} == 1)",
        about="Nodes with a setting that now differs from the policy chosen for them.",
        absent="No policy chosen",
        alarm="orange",
    ),
]

LOSSES = [
    graph(
        "GPUs idle under a workload, by cause",
        "short",
        {"{{cause}}": f"sum by (cause) ({LOST_BY_CAUSE})"},
        about="How many GPUs' worth of time was being lost, as a five-minute mean.",
        absent=NO_LOSS,
    )
    | COARSE,
    cause_bars(
        "GPU hours lost, by cause",
        "short",
        hours(f"sum by (cause) ({LOST_BY_CAUSE})"),
        about="Idle time of held GPUs in this range. A cause gets only the seconds measured for "
        "it, and the rest is unexplained.",
        absent=NO_LOSS,
    ),
    cause_bars(
        "GPU hours waiting for peers, by cause",
        "short",
        hours(f"sum by (cause) ({WAITING_BY_CAUSE})"),
        about="Time that GPUs spun for a late rank on their own node, by what that rank waited "
        "for. It counts as busy, so a cause costs this on top of the hours lost.",
        absent="No GPU spun for a rank on its node, or recording.yml is not loaded",
    ),
]

WORST = [
    worst(
        "Worst nodes",
        [NODE],
        LOST,
        LEADING_CAUSE,
        OBSERVED,
        "Nodes by the GPU hours that they lost in this range. The main cause is the one that "
        "cost most while it led. A name opens the node.",
    ),
    worst(
        "Worst runs",
        [Column("Run", "group", link=to_run()), Column("Namespace", "namespace")],
        RUN_LOST,
        RUN_LOST_BY_CAUSE,
        RUN_GPUS,
        "Slurm jobs and groups of pods by the GPU hours lost on all their nodes in this range. "
        "A name opens the run.",
    ),
]

NO_VERDICT = "No node gives a verdict"
FITNESS = [
    stat(
        "Nodes unfit",
        "none",
        f"sum({fitness.verdict('unfit')})",
        about="Nodes that have a critical finding now, and should get no job.",
        absent=NO_VERDICT,
        alarm="red",
    ),
    stat(
        "Nodes unknown",
        "none",
        f"sum({fitness.verdict('unknown')})",
        about="Nodes that steadyd cannot vouch for: they are held or have no GPU, or it cannot "
        "read their driver or kernel log. Nodes that are down are counted above.",
        absent=NO_VERDICT,
        alarm="orange",
    ),
    table(
        "Unfit and unknown nodes",
        [
            Column("Node", "instance", link=to_node(), width=260),
            *fitness.columns(fitness.UNFIT, fitness.UNKNOWN),
        ],
        about="Each critical finding of an unfit node, then what cannot be read on an unknown one. "
        "`steadyd check --fitness` on the node gives the same verdict.",
        absent="Every node that answers is fit, or gives no verdict",
    ),
]

FINDINGS = by_severity('id!="setting_drift"', severities=("critical", "warning"))
DOWN = labelled(f"3 + ({UP} == 0)", id="steadyd_down", severity="critical")
TROUBLE = [
    table(
        "Unhealthy nodes",
        [
            NODE,
            Column("Finding", "id"),
            Column("Subject", "subject"),
            Column("Severity", "severity", colours=SEVERITIES, width=140),
            Column("Rank", query=f"{DOWN} or {FINDINGS}", hidden=True),
        ],
        about="Nodes that are down now, then critical findings and warnings. "
        "`steadyd check` on the node gives the evidence and the fix.",
        absent="No node is down or has a warning",
    ),
    table(
        "Drifted settings",
        [
            NODE,
            Column("Setting", "setting"),
            Column("Is", "value"),
            Column("Should be", "wanted"),
            Column("Drifted", query=DRIFTED, hidden=True),
        ],
        about="Settings that now differ from the policy, on nodes whose config chooses one.",
        absent="Nothing has drifted, no policy is chosen, or recording.yml is not loaded",
    ),
]

CONTEXT = [
    graph(
        "All GPUs",
        "short",
        {
            "busy": f"sum({BUSY})",
            "{{cause}}": f"sum by (cause) ({LOST_BY_CAUSE})",
            "no_workload": f"sum({FREE})",
        },
        about="Every GPU whose utilization is known. A dip in the total is GPUs or nodes that "
        "stopped answering, or were held.",
        absent=NO_RULES,
    )
    | COARSE,
    table(
        "Drivers",
        [
            Column("GPU", "name"),
            Column("Driver", "driver_version", width=110),
            Column(
                "GPUs", query=f"count by (name, driver_version) ({series('gpu_info')})", width=80
            ),
        ],
        about="GPU models and driver versions now. A small group is often a missed upgrade.",
        absent="No node reports a GPU",
    ),
]

BOARD = board(
    "Fleet",
    "Where GPU hours go, which nodes and runs lose most, and which nodes drifted or are unhealthy.",
    # Unlike `up`, this names only steadyd's targets.
    [instances('steadyd_build_info{job=~"$job"}', every=True)],
    # A thousand nodes' events would bury the graphs, so they start switched off.
    events(enable=False),
    [
        Line(3, FIGURES),
        Line(5, FITNESS, (3, 3, 18)),
        Line(7, LOSSES, (10, 7, 7)),
        Line(7, WORST),
        Line(6, TROUBLE),
        Line(8, CONTEXT, (16, 8)),
    ],
    # The rules are five-minute means, so finer steps would cost time and show nothing more.
    interval="1m",
)
