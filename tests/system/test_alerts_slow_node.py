"""SteadydSlowNode under promtool: each way to name a node, beside its nearest innocent cases."""

import pytest

from harness.alerts import ALERTS, RECORDING, series

FILES = [RECORDING, ALERTS / "progress.yml"]
MINUTES = 25
H100, A100 = "H100, 700 W", "A100, 400 W"
# What the others wait for a node that is 15% slower.
WAIT = 0.13
GIB = 1 << 30


def gauge(value):
    """A list repeats, with a value for each minute."""
    values = value if isinstance(value, list) else [value]
    return " ".join(str(values[at % len(values)]) for at in range(MINUTES + 1))


def counter(rate):
    rates, total, totals = gauge(rate).split(), 0, []
    for each in rates:
        totals.append(str(total := total + 60 * float(each)))
    return " ".join(totals)


USUAL = {
    "kind": "slurm",
    "namespace": "",
    "hardware": H100,
    "work": "unknown",
    "seen": 0,
    "past": 0,
    "watched": 3600,
    "sign": "sm",
    "intensity": 0.8,
    "held_back": 0,
    "memory": 60,
    "saving": 0,
    "idle": {},
    "is_old": False,
}


def inputs(name, group, given):
    node = USUAL | given
    own = {"instance": name, "workload": given.get("workload", "w")}
    gpu = {"instance": name, "gpu": own["workload"], "uuid": f"{name} {own['workload']}"}
    names = {"kind": node["kind"], "namespace": node["namespace"], "group": group}
    yield series("workload_info", gauge(1), **own, **names)
    yield series("workload_gpu_info", gauge(1), **own | gpu)
    yield series("workload_gpu_memory_bytes", gauge(node["memory"] * GIB), **own | gpu)
    yield series("gpu_info", gauge(1), **gpu, name=node["hardware"].split(",")[0])
    yield series("gpu_waiting_seconds_total", counter(node["seen"]), **gpu)
    for cause, rate in node["idle"].items():
        yield series("workload_gpu_idle_seconds_total", counter(rate), **own, cause=cause)
    if node["saving"]:
        saving = counter(node["saving"])
        yield series("trainer_seconds_total", saving, **own, rank=0, activity="checkpoint")
    if node["is_old"]:
        return
    peer = {"hardware": node["hardware"], "work": node["work"]}
    yield series("workload_peer_info", gauge(1), **own, **peer)
    for basis in ("seen", "past"):
        yield series("workload_peer_wait_ratio", gauge(node[basis]), **own, basis=basis)
    yield series("workload_watched_seconds", gauge(node["watched"]), **own)
    yield series("workload_gpu_intensity_ratio", gauge(node["intensity"]), **own, sign=node["sign"])
    yield series("workload_gpu_held_back_ratio", gauge(node["held_back"]), **own)


def run(first, *others, **shared):
    """Four nodes, if only one other is given."""
    return [shared | node for node in (first, *(others * 3 if len(others) == 1 else others))]


def pair(first, second, **shared):
    return [shared | first, shared | second]


FELL = {"past": WAIT, "intensity": 0.7}
SPINS = {"seen": WAIT}
LESS = {"intensity": 0.8 * (1 - WAIT)}
HOT = {"held_back": 0.5}
BURSTS = [0, 0, 0, 0, 0.9]

# For each case: its nodes, and how many of them, from the first, must be named.
CASES = {
    "against the past": {
        "the others fell": (run({}, FELL), 1),
        "they fell by little": (run({}, {"past": 0.07}), 0),
        "all entered a phase": (run({}, {}, past=0.4), 0),
        "a phase cost one node less": (run({"past": 0.15}, {"past": 0.4}), 0),
        "unequal nodes fell": (run({"hardware": A100}, FELL), 1),
        "stages fell": (run(*({"work": f"stage {n}", "past": n and WAIT} for n in range(4))), 1),
        "one node fell": (run({}, {}, {}, FELL), 0),
        "two of five did not": (run({}, {}, FELL, FELL, FELL), 2),
        "half did not": (run({}, {}, {"past": 0.3}, {"past": 0.3}), 0),
        "a restarted daemon has no past": (run({"watched": 600}, FELL), 0),
        "it started a moment later": (run({"watched": 3500}, FELL), 1),
        "the other of two fell": (pair({}, FELL), 1),
        "one of two has a shorter past": (pair({"watched": 3300}, FELL), 0),
        "the other of two recovered": (pair({}, {"past": WAIT}), 0),
        "the other of two unequal fell": (pair({"hardware": A100}, {"past": WAIT}), 1),
        "unrelated units share a name": (run({}, FELL, kind="unit"), 0),
        "pods in one namespace": (run({}, FELL, namespace="a"), 1),
        "pods in two namespaces": (run({"namespace": "b"}, FELL, namespace="a"), 0),
    },
    "plain waiting": {
        "the others spin": (run({}, SPINS), 1),
        "the other of two spins": (pair({}, SPINS), 1),
        "two of five do not": (run({}, {}, SPINS, SPINS, SPINS), 0),
        "it also has a weaker model": (
            run({}, SPINS, SPINS, {"node": 0, "workload": "x", "hardware": A100}),
            0,
        ),
        "all spin": (run({}, {}, seen=0.4), 0),
        "a weaker model": (run({"hardware": A100}, {"seen": 0.5}), 0),
        "a lower power limit": (run({"hardware": "H100, 350 W"}, {"seen": 0.5}), 0),
        "it waits for a weaker model too": (
            run({"seen": 0.1}, {"seen": 0.4}, {"seen": 0.4}, {"hardware": A100}),
            0,
        ),
        "it is slower than a weaker model": (
            run({}, {"seen": 0.4}, {"seen": 0.4}, {"hardware": A100, "seen": 0.1}),
            1,
        ),
        "a heavier stage": (run({"work": "stage 1"}, {"work": "stage 0", "seen": 0.5}), 0),
        "a slow copy of a stage": (run({}, SPINS, work="stage 0"), 1),
        "several stages on each node": (run({}, {"seen": 0.5}, work="stages"), 0),
        "unknown stages wait unequally": (run({}, {"seen": 0.2}, {"seen": 0.3}, {"seen": 0.5}), 0),
        "an unknown stage holds more": (run({"memory": 70}, SPINS), 0),
        "the same work holds more": (run({"memory": 70}, SPINS, work="same"), 1),
        "only its reporter is silent": (run({"work": "unknown"}, SPINS, work="same"), 1),
        "units spin a little": (run({}, SPINS, kind="unit"), 0),
        "units spin a lot": (run({}, {"seen": 0.5}, kind="unit"), 1),
    },
    "short steps, slow from the start": {
        "it is held back": (run(HOT, LESS), 1),
        "all are held back": (run({}, LESS, **HOT), 0),
        "it may have more work": (run({}, LESS), 0),
        "it has the same work": (run({}, LESS, work="same"), 1),
        "it holds more of the model": (run({"memory": 70}, LESS, work="same"), 0),
        "its chips draw more": (run({}, LESS, work="same", sign="power"), 0),
        "it draws more and is held back": (run(HOT, LESS, sign="power"), 1),
        "it is a weaker model": (run(HOT | {"hardware": A100}, LESS, work="same"), 0),
        "each node has several stages": (run(HOT, LESS, work="stages"), 0),
        "the gap is small": (run(HOT, {"intensity": 0.76}, work="same"), 0),
    },
    "checkpoints": {
        "it saves for the run": (run({"saving": WAIT}, SPINS | FELL), 0),
        "it saves and is slow": (run({"saving": 0.03}, SPINS | FELL), 1),
        "all save and it is slow": (run({}, SPINS | FELL, saving=0.2), 1),
        "it saves with no reporter": (run({"idle": {"disk_io": BURSTS}}, {"seen": BURSTS}), 0),
        "its disk is always slow": (run({"idle": {"disk_io": WAIT}}, SPINS), 1),
        "it swaps now and then": (run({"idle": {"swap": BURSTS}}, {"seen": BURSTS}), 1),
        "its steps take minutes": (run({}, {"seen": BURSTS}), 1),
        "one long save": (run({}, {"seen": [0, 0, 1, 1, 1, 1] + [0] * MINUTES}), 0),
    },
    "older daemons": {
        "the others spin": (run({}, {"seen": 0.5}, is_old=True), 1),
        "they spin a little": (run({}, SPINS, is_old=True), 0),
        "a weaker model": (run({"hardware": A100}, {"seen": 0.5}, is_old=True), 0),
        "only the slow node is old": (run({"is_old": True}, {"seen": 0.5}), 1),
        "only the slow node is new": (run({}, {"seen": 0.5, "is_old": True}), 1),
    },
}


@pytest.mark.parametrize("topic", CASES)
def test_only_the_slow_nodes_are_ever_named(run_cases, topic):
    given, named = [], []
    for case, (nodes, slow) in CASES[topic].items():
        for at, node in enumerate(nodes):
            given += inputs(f"{case}: {node.get('node', at)}", case, node)
        named += [{"labels": f'{{instance="{case}: {at}"}}', "value": 1} for at in range(slow)]
    firing = 'ALERTS{alertname="SteadydSlowNode", alertstate="firing"}'
    checks = [
        {"expr": f"count by (instance) ({each})", "eval_time": f"{MINUTES}m", "exp_samples": named}
        for each in (firing, f"last_over_time({firing}[1h])")
    ]
    case = {"interval": "1m", "input_series": given, "promql_expr_test": checks}
    result = run_cases([case], FILES)
    assert result.returncode == 0, result.stdout


def test_the_alert_has_the_workloads_labels_and_the_others_wait(run_cases):
    # The node is judged by its pod that waits least.
    nodes = [("sick", {}), ("sick", SPINS | {"workload": "x"}), ("a", SPINS), ("b", SPINS)]
    pod = {"kind": "kubernetes", "namespace": "vision"}
    given = [each for name, node in nodes for each in inputs(name, "llm", node | pod)]
    given[0]["series"] = given[0]["series"].replace("{", '{account="a", job_name="b", ')
    labels = pod | {"severity": "warning", "area": "run", "instance": "sick", "group": "llm"}
    annotations = {
        "summary": "The rest of run llm waits for sick 13% of the time",
        "runbook": "docs/runbook.md#steadydslownode",
        "runbook_url": "",
    }
    alerts = [
        {"exp_labels": labels | {"workload": each}, "exp_annotations": annotations} for each in "wx"
    ]
    check = {"alertname": "SteadydSlowNode", "eval_time": "12m", "exp_alerts": alerts}
    case = {"interval": "1m", "input_series": given, "alert_rule_test": [check]}
    result = run_cases([case], FILES)
    assert result.returncode == 0, result.stdout
