"""Who wasted the most GPU hours, and on what."""

from .board import KEPT, Line, board, to_run, variable
from .panels import CAUSES, COARSE, Column, Json, cause_bars, graph, stat, table

OWNERS = ("user", "account", "namespace")
RUN = "job, namespace, group, job_name, user, account"
MOST_RUNS = 100
NO_RULES = "No GPU was held, or recording.yml is not loaded"


def seconds(rule: str, *matchers: str, window: str = "$__range") -> str:
    """These rules are summed over nodes, so there is no instance to choose."""
    chosen = [f'{name}=~"${name}"' for name in ("job", *OWNERS)]
    return f"sum_over_time({rule}{{{', '.join([*chosen, *matchers])}}}[{window}])"


HELD = "owner:steadyd_workload_gpu_held_seconds:increase"
WASTED = "owner:steadyd_workload_gpu_wasted_seconds:increase"
BY_CAUSE = "owner_cause:steadyd_workload_gpu_wasted_seconds:increase"
LEADING_CAUSES = "owner_cause:steadyd_workload_gpu_wasted_seconds:top_increase"
ALL_BY_CAUSE = "job_cause:steadyd_workload_gpu_wasted_seconds:increase"
RUN_HELD = "run:steadyd_workload_gpu_held_seconds:increase"
RUN_WASTED = "run:steadyd_workload_gpu_wasted_seconds:increase"
RUN_LEADING_CAUSE = "run_cause:steadyd_workload_gpu_wasted_seconds:top_increase"


def by_cause(window: str) -> str:
    """Reads the owners' many series only once some owners are chosen.

    All is `.*`, which alone matches a label that a series lacks. So the sum over everyone matches
    only while all three variables are All, and `everyone!~` only otherwise.
    """
    is_narrowed = 'everyone!~"' + "".join(f"${name}" for name in OWNERS) + '"'
    chosen = seconds(BY_CAUSE, is_narrowed, window=window)
    return f"sum by (cause) ({seconds(ALL_BY_CAUSE, window=window)} or {chosen})"


def figures(key: str, wasted: str, held: str, causes: str) -> list[Column]:
    """`wasted` and `held` have the labels in `key`, and `causes` has a cause too."""
    cause = f"group by ({key}, cause) (topk by ({key}) (1, {causes}))"
    hours = f"{wasted} / 3600 * on ({key}) group_left (cause) {cause}"
    return [
        Column("GPU hours wasted", query=hours, unit="short", width=150),
        Column("Of its time", query=f"{wasted} / {held}", unit="percentunit", width=100),
        Column("Main cause", "cause", colours=CAUSES, width=140),
    ]


def owners(label: str, absent: str) -> Json:
    def total(rule: str, by: str = label) -> str:
        is_named = f'{label}!=""'
        return f"sum by ({by}) ({seconds(rule, is_named)})"

    url = f"/d/steadyd-waste?{KEPT}&var-{label}=${{__value.raw:percentencode}}"
    name = Column(label.title(), label, link={"title": f"Show only this {label}", "url": url})
    causes = total(LEADING_CAUSES, f"{label}, cause")
    return table(
        f"By {label}",
        [name, *figures(label, total(WASTED), total(HELD), causes)],
        about=f"Each {label}'s waste in this range, and its share of the GPU time that the {label} "
        "held. The main cause is the one that cost most while it was among the first three. "
        "A name narrows the dashboard to it.",
        absent=f"{absent}, or recording.yml is not loaded",
    )


TOTALS = [
    stat(
        "GPU hours held",
        "none",
        f"sum({seconds(HELD)}) / 3600",
        about="Time in which a workload used a GPU or had been given it. Nodes whose daemon does "
        "not count a workload's busy time are left out.",
        absent=NO_RULES,
    ),
    stat(
        "GPU hours wasted",
        "none",
        f"sum({seconds(WASTED)}) / 3600",
        about="Held, and either idle or spinning for a peer.",
        absent=NO_RULES,
    ),
    stat(
        "Wasted",
        "percentunit",
        f"sum({seconds(WASTED)}) / sum({seconds(HELD)})",
        about="The share of held time that was wasted.",
        absent=NO_RULES,
    ),
]

CAUSE_PANELS = [
    graph(
        "GPUs wasted, by cause",
        "short",
        {"{{cause}}": f"{by_cause('$__interval')} * 1000 / $__interval_ms"},
        about="How many GPUs' worth of time was being wasted.",
        absent=NO_RULES,
    )
    | COARSE
    # The rules have a sample every five minutes. A shorter step would often hold none.
    | {"interval": "10m"},
    cause_bars(
        "GPU hours wasted, by cause",
        "short",
        f"{by_cause('$__range')} / 3600",
        about="unused is a GPU that was given to a job and had no process. spinning is busy time "
        "that was probably spent waiting for a peer. The others are idle time.",
        absent=NO_RULES,
    ),
]

WORST = f"topk({MOST_RUNS}, {seconds(RUN_WASTED)})"
RUNS = table(
    "Worst runs",
    [
        Column("Run", "group", link=to_run()),
        Column("Name", "job_name"),
        *(Column(label.title(), label) for label in OWNERS),
        *figures(RUN, WORST, seconds(RUN_HELD), seconds(RUN_LEADING_CAUSE)),
    ],
    about=f"The {MOST_RUNS} runs that wasted most in this range, on all their nodes. The main "
    "cause is the one that cost most while it led. A run's id opens it.",
    absent=NO_RULES,
)

BOARD = board(
    "Waste",
    "Which user, account or namespace wasted the most GPU hours, and on what.",
    # All must also match the workloads that have no such name.
    [variable(label, f'{HELD}{{job=~"$job"}}', allValue=".*") for label in OWNERS],
    [],
    [
        Line(3, TOTALS),
        Line(
            9,
            [
                owners("user", "No workload's user is known"),
                owners("account", "No Slurm job has an account"),
                owners("namespace", "No pod held a GPU"),
            ],
        ),
        Line(11, CAUSE_PANELS, (15, 9)),
        Line(10, [RUNS]),
    ],
) | {"time": {"from": "now-7d", "to": "now"}, "refresh": ""}
