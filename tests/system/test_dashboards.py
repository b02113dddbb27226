"""The dashboards: current, valid to Grafana, and answered by a Prometheus that scrapes steadyd."""

import json
import re
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import pytest

from grafana import lint, model, ports
from grafana.cluster import (
    DISK,
    GIB,
    MOUNT,
    NAMESPACES,
    OTHER_RUN,
    POD_RUN,
    ROUND_TRIP_MS,
    RUN,
    STEP_SECONDS,
    cluster,
)
from grafana.schema import type_errors
from grafana.view import View, ask
from harness import ROOT, get, wait_until

BOARDS = {name: model.load(name) for name in model.NAMES}
RANKS = "What each rank's trainer does"
OUTLIERS = "Nodes, the outlier first"
WASTED = "GPU hours wasted"
each_board = pytest.mark.parametrize("name", BOARDS)


def planted(old, new):
    """The fleet dashboard with one fault."""
    text = json.dumps(BOARDS["fleet"])
    assert old in text
    return json.loads(text.replace(old, new, 1))


def test_the_json_is_what_its_source_generates(tmp_path):
    subprocess.run([sys.executable, ROOT / "dashboards/generate.py", tmp_path], check=True)
    fresh, kept = (
        {p.name: p.read_text() for p in d.iterdir()} for d in (tmp_path, model.DIRECTORY)
    )
    stale = [name for name in fresh | kept if fresh.get(name) != kept.get(name)]
    assert not stale, "run dashboards/generate.py"
    assert len(fresh) == len(BOARDS)


def test_grafanas_types_accept_the_dashboards_and_refuse_planted_faults(tmp_path):
    faults = {
        "key": planted('"graphTooltip"', '"graphToolTip"'),
        "panel": planted('"type": "stat"', '"type": "singlestat"'),
        "option": planted('"colorMode": "value"', '"colorMode": "values"'),
        "custom": planted('"fillOpacity"', '"fill"'),
        "override": planted('"custom.width"', '"custom.wide"'),
        "colour": planted('"mode": "fixed"', '"mode": "fix"'),
        "variable": planted('"multi": true', '"multi": "yes"'),
    }
    errors = type_errors(BOARDS | faults, tmp_path)
    assert {name: error for name, error in errors.items() if name not in faults} == {}
    assert errors.keys() == faults.keys()


@each_board
def test_the_linters_rules_hold(name):
    # Waste is summed over nodes before it is stored, so there is no instance to choose.
    excused = {"template-instance-rule", "target-instance-rule"} if name == "waste" else set()
    assert [each for each in lint.complaints(BOARDS[name]) if each[0] not in excused] == []


@pytest.mark.parametrize(
    ("rule", "old", "new"),
    [
        ("uneditable-dashboard", '"editable": false', '"editable": true'),
        ("template-datasource-rule", '"name": "datasource"', '"name": "DS"'),
        ("template-job-rule", '"allValue": ".+"', '"allValue": ".*"'),
        ("template-instance-rule", '"name": "instance"', '"name": "node"'),
        ("template-label-promql-rule", "label_values(", "values("),
        ("template-on-time-change-reload-rule", '"refresh": 2', '"refresh": 1'),
        ("panel-datasource-rule", '"${datasource}"}, "targets"', '"${DS}"}, "targets"'),
        ("panel-title-description-rule", '"title": "Busy"', '"title": ""'),
        ("panel-units-rule", '"percentunit"', '"ratio"'),
        ("panel-no-targets-rule", '"targets": [', '"targets": [], "old": ['),
        ("target-job-rule", "sum(1 - ", 'sum(a{instance=~\\"$instance\\"} - '),
        ("target-instance-rule", "sum(1 - ", 'sum(a{job=~\\"$job\\"} - '),
        ("target-rate-interval-rule", "sum(1 - ", "sum(rate(a_total[5m]) - "),
        ("target-counter-agg-rule", "sum(1 - ", "sum(a_total - "),
    ],
)
def test_each_of_the_linters_rules_finds_its_fault(rule, old, new):
    assert rule in dict(lint.complaints(planted(old, new)))


@each_board
def test_every_panel_says_why_it_is_empty(name):
    panels = model.panels(BOARDS[name])
    assert [p["title"] for p in panels if not p["fieldConfig"]["defaults"].get("noValue")] == []


@pytest.mark.parametrize(
    ("name", "reaches"),
    [
        ("fleet", {"node", "workload"}),
        ("node", {"workload"}),
        ("workload", {"node"}),
        ("waste", {"waste", "workload"}),
    ],
)
def test_panels_link_on_with_the_time_range_and_variables_that_exist(name, reaches):
    links = re.findall(r'"url": "/d/steadyd-(\w+)\?([^"]*)"', json.dumps(BOARDS[name]["panels"]))
    assert {target for target, _ in links} == reaches
    for target, parameters in links:
        assert "${__url_time_range}" in parameters
        given = set(re.findall(r"var-(\w+)=", parameters))
        assert given and given <= {each["name"] for each in model.query_variables(BOARDS[target])}
        assert ("group" in given) <= ("namespace" in given)
    for panel in BOARDS[name]["panels"]:
        for column in re.findall(r"__data\.fields\.(\w+)", json.dumps(panel)):
            assert column in panel["transformations"][-1]["options"]["indexByName"]
    assert all(link["keepTime"] for link in BOARDS[name]["links"])


@pytest.mark.parametrize("name", ["recording", "waste"])
def test_the_recording_rules_pass_their_promtool_tests(promtool, name):
    result = promtool("test", "rules", ROOT / f"alerts/tests/{name}.yml")
    assert result.returncode == 0, result.stdout


@pytest.fixture(scope="module")
def live(steadyd, standin_dir, tmp_path_factory):
    with cluster(steadyd, standin_dir, tmp_path_factory.mktemp("prometheus")) as running:
        yield running


def view(live, name, **chosen):
    """The last ten minutes, of the slow node or of the run that it is in."""
    usual = {"node": {"instance": live.slow.daemon.address}, "workload": {"group": RUN}}
    chosen = usual.get(name, {}) | chosen
    return View(BOARDS[name], live.prometheus.address, time.time(), 600, 3, **chosen)


def settles(probe, expected):
    """Asserts that `probe` comes to give `expected`, once there have been enough scrapes."""
    last = []

    def attempt():
        last[:] = [probe()]
        return last == [expected] or time.sleep(1)

    with suppress(TimeoutError):
        wait_until("an answer", attempt)
    assert last[0] == expected


def hurried(panel):
    """Without its least step, for which a test would have to wait a minute."""
    return {key: value for key, value in panel.items() if key != "interval"}


def rows(live, name, title, legend, **chosen):
    """The labels and value of each series of one query, the highest first."""
    panel = model.panel(BOARDS[name], title)
    [target] = (each for each in panel["targets"] if each["legendFormat"] == legend)
    found = view(live, name, **chosen).query(target, hurried(panel))
    last = [(each["metric"], float(each["values"][-1][1])) for each in found]
    return sorted(last, key=lambda row: -row[1])


def has_numbers(found):
    return any(value != "NaN" for each in found for _, value in each["values"])


def shown_labels(part):
    """The labels that the legends or columns of a panel, or an annotation's text, are made of."""
    steps = part.get("transformations", [])
    renamed = [name for step in steps for name in step["options"].get("renameByName", [])]
    columns = {name for name in renamed if not name.startswith("Value")}
    return columns | set(re.findall(r"\{\{(\w+)\}\}", json.dumps(part)))


@each_board
def test_every_panel_and_annotation_has_data_with_the_labels_that_it_shows(live, name):
    board = BOARDS[name]
    pending = model.panels(board) + board["annotations"]["list"]

    def is_answered(opened, part):
        answers = [opened.query(target, hurried(part)) for target in part.get("targets", [part])]
        labels = {label for found in answers for each in found for label in each["metric"]}
        return all(map(has_numbers, answers)) and shown_labels(part) <= labels

    def unanswered():
        opened = view(live, name)
        pending[:] = [part for part in pending if not is_answered(opened, part)]
        return [part.get("title") or part["name"] for part in pending]

    settles(unanswered, [])


@each_board
def test_every_variable_has_options_and_every_selector_matches(live, name):
    # Behind an `or`, a selector with a wrong label would go unseen in its query's answer.
    selectors = {s for each in model.expressions(BOARDS[name]) for s in model.selectors(each)}

    def empty():
        opened = view(live, name)
        # A node has only some of the verdicts, and only some runs have a namespace or a user.
        others = {"instance": live.shared.daemon.address}, {"group": POD_RUN}, {"user": "ada"}
        views = [opened, *(view(live, name, **chosen) for chosen in others)]
        unmatched = [
            s for s in selectors if not any(v.query({"expr": f"count({s})"}) for v in views)
        ]
        return unmatched + [
            each for each in opened.options if not any(v.options[each] for v in views)
        ]

    settles(empty, [])


def test_queries_name_only_catalogue_metrics_and_our_recording_rules(live):
    reference = (ROOT / "docs/metrics.md").read_text()
    known = set()
    for metric, kind in re.findall(r"^\| `(\w+)` \| (\w+) \|", reference, re.MULTILINE):
        suffixes = ("_bucket", "_sum", "_count") if kind == "histogram" else ("",)
        known |= {metric + suffix for suffix in suffixes}
    groups = ask(live.prometheus.address, "rules", {})["groups"]
    rules = [rule for group in groups for rule in group["rules"]]
    assert [rule["name"] for rule in rules if rule["health"] == "err"] == []
    known |= {rule["name"] for rule in rules}

    def names(expressions):
        return {model.metric(s) for each in expressions for s in model.selectors(each)}

    assert names(e for board in BOARDS.values() for e in model.expressions(board)) - known == set()
    assert names(rule["query"] for rule in rules) - known == {"up"}


def palette(panel):
    colours = {}
    for override in panel["fieldConfig"]["overrides"]:
        properties = {each["id"]: each["value"] for each in override["properties"]}
        for mapping in properties.get("mappings", []):
            colours |= {value: shown["color"] for value, shown in mapping["options"].items()}
        if panel["type"] != "table":
            colours[override["matcher"]["options"]] = properties["color"]["fixedColor"]
    return colours


def test_every_cause_has_its_colour_from_the_daemons_page_on_every_panel(live):
    idle = live.prometheus.wait_for("steadyd_gpu_idle_seconds_total")
    causes = {each.labels["cause"] for each in idle} | {"busy", "unused", "spinning"}
    panels = [panel for board in BOARDS.values() for panel in model.panels(board)]
    first, *others = (palette(panel) for panel in panels if "cause" in shown_labels(panel))
    assert first.keys() == causes
    assert len(set(first.values())) == len(causes)
    assert others and all(other == first for other in others)
    style = get(f"http://{live.slow.daemon.address}/theme.css")
    page = dict(re.findall(r'\[data-cause="(\w+)"\] \{ --cause: (#\w+);', style))
    assert first == page | {"spinning": first["spinning"]}


@pytest.mark.parametrize("column", ["Others wait for it", "Held back"])
def test_the_slow_node_leads_its_run_though_others_have_more_stalls_or_idler_gpus(live, column):
    def outliers():
        found = rows(live, "workload", OUTLIERS, column)
        return [(labels["instance"] == live.slow.daemon.address, v > 0.1) for labels, v in found]

    settles(outliers, [(True, True), (False, False), (False, False)])


def test_a_node_that_the_rules_name_leads_one_that_is_idler(run_cases):
    own = 'job="steadyd", workload="7", group="7"'
    given = {}
    for node, busy, wait in (("named", 60, 0), ("idler", 30, 0.13), ("third", 60, 0.13)):
        gpu = f'job="steadyd", instance="{node}", gpu="0", uuid="{node}"'
        given |= {
            f'workload_info{{instance="{node}", {own}}}': "1x20",
            f'workload_peer_info{{instance="{node}", {own}}}': "1x20",
            f'workload_watched_seconds{{instance="{node}", {own}}}': "900x20",
            f'workload_peer_wait_ratio{{instance="{node}", {own}, basis="past"}}': f"{wait}x20",
            f'workload_gpu_info{{{gpu}, workload="7"}}': "1x20",
            f"gpu_observed_seconds_total{{{gpu}}}": "0+60x20",
            f"gpu_busy_seconds_total{{{gpu}}}": f"0+{busy}x20",
        }
    values = {"group": "7", "namespace": "", "__range": "10m", "__interval": "1m"}
    values |= {"__rate_interval": "4m"}
    leading = model.panel(BOARDS["workload"], OUTLIERS)["targets"][0]["expr"]
    query = re.sub(r"\$(\w+)", lambda variable: values.get(variable[1], ".+"), leading)
    check = {
        "expr": f"group by (instance) (topk(1, {query}))",
        "eval_time": "20m",
        "exp_samples": [{"labels": '{instance="named"}', "value": 1}],
    }
    inputs = [{"series": f"steadyd_{name}", "values": each} for name, each in given.items()]
    case = {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}
    result = run_cases([case], [model.RECORDING_RULES])
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("workload", "Idle GPUs, by cause"),
        ("workload", "GPUs waiting for peers, by cause"),
        ("fleet", "GPU hours waiting for peers, by cause"),
    ],
)
def test_the_late_ranks_wait_is_blamed_and_a_cgroups_stall_is_not(live, name, title):
    def causes(name, title):
        found = rows(live, name, title, "{{cause}}")
        return [labels["cause"] for labels, value in found if value > 0]

    stalls = {"disk_io", "compaction"}
    settles(lambda: stalls - set(causes("workload", "Stalls, by cause")), set())
    settles(lambda: causes(name, title)[:1], ["network_storage"])
    assert stalls.isdisjoint(causes(name, title))


def test_every_activity_has_a_column_and_a_colour_which_is_that_of_its_cause(live):
    board = BOARDS["workload"]
    exported = live.prometheus.wait_for("steadyd_trainer_seconds_total")
    activities = {each.labels["activity"] for each in exported}
    colours = palette(model.panel(board, "What trainers do"))
    assert colours.keys() == activities and len(set(colours.values())) == len(activities)
    causes = palette(model.panel(board, "Idle GPUs, by cause"))
    assert all(colours[name] == causes[name] for name in activities & causes.keys())
    queries = [each["expr"] for each in model.panel(board, RANKS)["targets"]]
    columns = re.findall(r'activity=~"(.*?)"', "".join(queries))
    assert sorted("|".join(columns).split("|")) == sorted(activities)


def test_the_rank_that_is_most_in_its_own_code_leads_and_is_not_blamed_while_its_gpus_work(live):
    def ranks():
        found = rows(live, "workload", RANKS, "Own code")
        return [(labels["rank"], share > 0.1) for labels, share in found[:2]]

    settles(lambda: ranks()[:1], [("2", True)])
    assert not ranks()[1][1]
    idle = rows(live, "workload", "Idle GPUs, by cause", "{{cause}}")
    assert "host_code" not in [labels["cause"] for labels, _ in idle]


def test_a_run_has_its_pace_its_saves_and_its_workers_memory(live):
    def values(title, legend="{{instance}}"):
        return [value for _, value in rows(live, "workload", title, legend)]

    settles(lambda: values("Steps a second"), [pytest.approx(1 / STEP_SECONDS, rel=0.25)] * 3)
    settles(lambda: values("Loader worker memory"), [4 * GIB, 3 * GIB, 2 * GIB])
    settles(lambda: any(values("Checkpoints and recompiles", "checkpoints")), True)
    # Those from before the range are not news.
    assert values("Checkpoints and recompiles", "recompiles") == [0]


def test_an_nfs_mount_that_reads_with_read_plus_has_its_round_trip(live):
    def round_trips():
        found = rows(live, "node", "NFS round trip", "{{mount}}")
        return {labels["mount"]: seconds for labels, seconds in found}

    settles(round_trips, {MOUNT: pytest.approx(ROUND_TRIP_MS / 1000)})


def test_a_run_shows_only_its_own_nodes(live):
    def nodes(**chosen):
        found = rows(live, "workload", OUTLIERS, "Held back", **chosen)
        return [labels["instance"] for labels, _ in found]

    settles(lambda: nodes(group=OTHER_RUN), [live.shared.daemon.address])
    # What a link from an empty cell gives.
    assert nodes(group=OTHER_RUN, namespace="-") == [live.shared.daemon.address]
    for namespace, own in zip(NAMESPACES, (live.slow, live.absorbing), strict=True):
        settles(partial(nodes, group=POD_RUN, namespace=namespace), [own.daemon.address])
    assert len(nodes(group=POD_RUN)) == 1


@pytest.mark.parametrize(("name", "column"), [("fleet", "GPU hours lost"), ("waste", WASTED)])
def test_runs_of_one_name_in_two_namespaces_are_two_rows(live, name, column):
    def namespaces():
        found = rows(live, name, "Worst runs", column)
        return sorted(labels["namespace"] for labels, _ in found if labels["group"] == POD_RUN)

    settles(namespaces, sorted(NAMESPACES))


def test_waste_says_who_wasted_most_and_on_what(live):
    def table(title, label, **chosen):
        found = rows(live, "waste", title, WASTED, **chosen)
        return [(labels[label], labels["cause"]) for labels, _ in found]

    settles(lambda: table("By account", "account"), [("nlp", "spinning"), ("vision", "unused")])
    assert table("By user", "user")[:2] == [("root", "spinning"), ("ada", "unused")]
    assert sorted(name for name, _ in table("By namespace", "namespace")) == sorted(NAMESPACES)
    assert table("Worst runs", "job_name", user="ada") == [("notebook", "unused")]
    # One GPU of two is unused, and the other is 45% busy.
    [(_, share)] = rows(live, "waste", "By user", "Of its time", user="ada")
    assert share == pytest.approx((1 + 0.55) / 2, abs=0.05)


@pytest.mark.parametrize("chosen", [{}, {"user": "ada"}, {"namespace": NAMESPACES[0]}], ids=str)
def test_the_causes_add_up_to_the_waste_of_whoever_is_chosen(live, chosen):
    live.prometheus.wait_for("count(owner:steadyd_workload_gpu_wasted_seconds:increase) == 4")
    end = time.time()
    # Until then, only some rules of the group may have a sample.
    last = "timestamp(job_cause:steadyd_workload_gpu_wasted_seconds:increase)"
    live.prometheus.wait_for(f"{last} > {end}")
    opened = View(BOARDS["waste"], live.prometheus.address, end, 600, 3, **chosen)

    def total(title):
        panel = model.panel(BOARDS["waste"], title)
        return sum(float(row["values"][0][1]) for row in opened.query(panel["targets"][0], panel))

    assert 0 < total("GPU hours wasted, by cause") == pytest.approx(total(WASTED))


@pytest.mark.parametrize(
    ("name", "title"), [("fleet", "GPU hours lost, by cause"), ("workload", "Idle GPUs, by cause")]
)
def test_a_gpu_that_was_given_and_has_no_process_is_unused(live, name, title):
    def causes():
        return [each["cause"] for each, _ in rows(live, name, title, "{{cause}}", group=OTHER_RUN)]

    settles(lambda: "unused" in causes(), True)


def test_the_fleet_names_the_worst_the_unhealthy_and_the_drifted(live):
    def column(title, legend, label):
        return [labels[label] for labels, _ in rows(live, "fleet", title, legend)]

    slow = live.slow.daemon.address
    settles(lambda: column("Worst nodes", "GPU hours lost", "instance")[:1], [slow])
    settles(lambda: column("Worst runs", "GPU hours lost", "group")[:2], [RUN, OTHER_RUN])
    settles(lambda: column("Unhealthy nodes", "Rank", "instance")[:2], [live.down, slow])
    # The enforcer has run on the slow node, and the one that is down chose no policy.
    drifted = {live.shared.daemon.address, live.absorbing.daemon.address}
    settles(lambda: set(column("Drifted settings", "Drifted", "instance")), drifted)


def test_each_verdict_comes_with_its_reason_and_the_fleet_leaves_out_fit_nodes(live):
    def verdicts(name, title, **chosen):
        found = (labels for labels, _ in rows(live, name, title, "Rank", **chosen))
        return [
            (each["instance"], each["verdict"], each.get("why", "").split(":")[0]) for each in found
        ]

    unfit = (live.slow.daemon.address, "unfit", "GPU 7")
    unknown = (live.shared.daemon.address, "unknown", "kmsg")
    fit = (live.absorbing.daemon.address, "fit", "")
    settles(lambda: verdicts("fleet", "Unfit and unknown nodes"), [unfit, unknown])
    for row in (unfit, unknown, fit):
        assert verdicts("node", "Verdict", instance=row[0]) == [row]
    for title in ("Nodes unfit", "Nodes unknown"):
        assert rows(live, "fleet", title, title) == [({}, 1)]


def test_a_node_shows_its_fabric_its_ports_and_its_kernels_events(live):
    def column(title, legend, key, label):
        return {labels[key]: labels[label] for labels, _ in rows(live, "node", title, legend)}

    healths = {str(gpu): "limited" if gpu == 4 else "healthy" for gpu in range(7)}
    settles(lambda: column("Fabric", "Summary", "gpu", "health"), healths)
    states = {ports.WORKING: "ACTIVE", ports.UNCABLED: "DOWN"}
    settles(lambda: column("RDMA ports", "Listed", "device", "state"), states)
    settles(lambda: list(column("Last kernel events", "Ago", "kind", "kind")), ["hung_task"])


def test_a_run_shows_its_local_disk_on_each_node_and_no_remote_mount(live):
    def mounts():
        return [labels["mount"] for labels, _ in rows(live, "workload", "Disks written to", "Used")]

    settles(mounts, [DISK] * 3)


def test_busy_lost_and_unused_time_add_up(live):
    def total():
        return sum(v for t in ("Busy", "Lost", "No workload") for _, v in rows(live, "fleet", t, t))

    settles(total, pytest.approx(1, abs=0.02))
