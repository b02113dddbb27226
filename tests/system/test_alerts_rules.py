"""The alert rules, under promtool 2 and 3, and what each of them must come with."""

import json
import re

import pytest

from harness import ROOT
from harness.alerts import ALERTS, CASES, FILES, RECORDING, RECORDS, RULES, load, rules_in, series

RUNBOOK = (ROOT / "docs/runbook.md").read_text()
# Each finding's id, and its severity.
TABLE = (ROOT / "docs/findings.md").read_text().partition("<!-- begin findings -->")[2]
FINDINGS = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", TABLE, re.MULTILINE))


def catalogue():
    """The labels of each series in docs/metrics.md."""
    text, known = (ROOT / "docs/metrics.md").read_text(), {}
    for name, kind, labels in re.findall(r"^\| `(\w+)` \| (\w+) \|(.*?)\|", text, re.MULTILINE):
        for suffix in ("_sum", "_count", "_bucket") if kind == "histogram" else ("",):
            known[name + suffix] = {"job", "instance", *re.findall(r"\w+", labels)}
    return known


def mistakes(text):
    """The metrics, labels and finding ids in `text` that the daemon does not have."""
    known, wrong = catalogue(), []
    # This record has the labels of the metric.
    text = text.replace("instance_id_subject:steadyd_finding:critical", "steadyd_finding")
    for name, selector in re.findall(r"(?<![\w:])(steadyd_\w+)(?:\{(.*?)\})?", text):
        if name not in known:
            wrong.append(name)
            continue
        for label, value in re.findall(r'(\w+)[=!~]+"(.*?)"', selector):
            if label not in known[name]:
                wrong.append(label)
            elif label == "id":
                wrong += [each for each in value.split("|") if each not in FINDINGS]
    return wrong


def test_each_alert_fires_on_the_sick_node_alone(promtool):
    result = promtool("test", "rules", *(ALERTS / "tests" / path.name for path in FILES))
    assert result.returncode == 0, result.stdout


def test_slurms_details_add_no_label_to_any_alert(run_cases):
    info = "steadyd_workload_info{"
    details = 'account="vision", partition="gpu", job_name="train", array_id="1_7", '
    cases = [json.dumps(case) for case in CASES if info in json.dumps(case)]
    assert len(cases) > 10
    detailed = (case.replace(info, json.dumps(info + details)[1:-1]) for case in cases)
    result = run_cases([*map(json.loads, detailed)], FILES)
    assert result.returncode == 0, result.stdout


def test_the_example_configuration_is_valid_and_loads_every_rule_file(promtool, tmp_path):
    (tmp_path / "alerts").symlink_to(ALERTS)
    (tmp_path / "prometheus.yml").write_text((ALERTS / "examples/prometheus.yml").read_text())
    result = promtool("check", "config", tmp_path / "prometheus.yml")
    assert result.returncode == 0, result.stdout
    assert [path.name for path in FILES if f"alerts/{path.name}" not in result.stdout] == []


@pytest.mark.parametrize("name", RULES)
def test_an_alert_has_both_cases_a_summary_and_a_runbook_entry(name):
    [case] = (case for case in CASES if case["name"] == name)
    assert any('instance="well' in each["series"] for each in case["input_series"])
    assert case["alert_rule_test"][0]["alertname"] == name
    [fired] = case["alert_rule_test"][0]["exp_alerts"]
    assert fired["exp_labels"]["instance"] == "sick"
    summary = fired["exp_annotations"]["summary"]
    assert "sick" in summary and re.search(r"\d", summary)
    link = fired["exp_annotations"]["runbook_url"]
    assert link == f"{case['external_labels']['steadyd_runbook']}#{name.lower()}"

    assert RULES[name]["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"
    entry = RUNBOOK.partition(f"\n### {name}\n")[2].partition("\n##")[0]
    assert re.findall(r"\*\*(\w+):\*\*", entry) == ["Meaning", "Confirm", "Fix"]


def test_rules_cases_and_runbook_name_only_what_the_daemon_exports():
    planted = 'steadyd_gpu_upp + steadyd_held{gpu="0"} + steadyd_finding{id=~"hang|hung"}'
    assert mistakes(planted) == ["steadyd_gpu_upp", "gpu", "hung"]

    records = [*RECORDS.values(), *rules_in(RECORDING)]
    expressions = "".join(rule["expr"] + "\n" for rule in [*RULES.values(), *records])
    inputs = "".join(each["series"] for case in CASES for each in case["input_series"])
    assert mistakes(expressions + inputs + RUNBOOK) == []
    # Any other name that is not a function, a label or an operator would be another metric.
    bare = re.sub(
        r"\{.*?\}|\[.*?\]|\".*?\"|(by|on|without|ignoring|group_\w+) \(.*?\)", "", expressions
    )
    names = set(re.findall(r"\b(?!steadyd_)[a-z][\w:]*+(?! ?\()", bare))
    operators = {"and", "or", "unless", "offset", "count", "max", "min", "sum", "group"}
    operators |= {"quantile", "topk", "bottomk", "avg"}
    assert names - operators - {rule["record"] for rule in records} == {"up"}
    assert names >= RECORDS.keys()


def test_the_queries_in_the_runbook_parse(promtool, tmp_path):
    queries = re.findall(r"`([^`\n]*\b(?:steadyd|node)_[a-z]+_[^`\n]*)`", RUNBOOK)
    assert any("rdma" in query for query in queries) and any("nfs" in q for q in queries)
    rules = [{"record": f"query:{at}", "expr": query} for at, query in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    result = promtool("check", "rules", tmp_path / "rules.yml")
    assert result.returncode == 0, result.stdout


def test_routing_and_runbook_name_only_real_alerts():
    text = (ALERTS / "examples/alertmanager.yml").read_text() + RUNBOOK
    assert set(re.findall(r"Steadyd[A-Z]\w+", text)) == set(RULES)


def test_only_an_unfit_node_and_a_confirmed_hang_page():
    pages = {name for name, rule in RULES.items() if rule["labels"]["severity"] != "warning"}
    assert pages == {"SteadydGpuLost", "SteadydGpuXid", "SteadydNodeUnfit", "SteadydJobHung"}


def node_with(finding, severity):
    """With the reading behind the finding, for those whose page has a name of its own."""
    node = {"instance": f"{severity} {finding}"}
    readings = {"gpu_lost": ("gpu_up", "0x9"), "gpu_xid": ("gpu_xid_unrepaired", "1x9")}
    inputs = [series("finding", "1x9", **node, id=finding, severity=severity, subject="GPU 3")]
    return [*inputs, series(*readings[finding], **node, gpu=3)] if finding in readings else inputs


def test_any_finding_is_one_page_if_it_is_critical_and_none_if_it_is_not(run_cases):
    findings = [*FINDINGS, "not_yet_invented"]
    nodes = [node_with(each, severity) for each in findings for severity in ("critical", "warning")]
    check = {
        "expr": 'count by (instance) (ALERTS{severity="critical", alertstate="firing"})',
        "eval_time": "9m",
        "exp_samples": [{"labels": f'{{instance="critical {f}"}}', "value": 1} for f in findings],
    }
    inputs = [each for node in nodes for each in node]
    case = {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}
    result = run_cases([case], FILES)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("state", ["failed", "stale"])
def test_a_history_that_cannot_be_written_is_one_ticket(run_cases, state):
    node = {"instance": "node"}
    finding = {"id": "source_failed", "severity": "warning", "subject": "history"}
    inputs = [
        series("source_state", "1x30", **node, source="history", state=state),
        series("finding", "1x30", **node, **finding),
    ]
    ticket = '{alertname="SteadydSourceFailed", severity="warning"}'
    check = {
        "expr": "count by (alertname, severity) (ALERTS)",
        "eval_time": "30m",
        "exp_samples": [{"labels": ticket, "value": 1}],
    }
    case = {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}
    result = run_cases([case], FILES)
    assert result.returncode == 0, result.stdout


def test_a_lost_gpu_still_pages_with_its_own_alert_switched_off(run_cases, tmp_path):
    rules = load(ALERTS / "gpu.yml")
    for group in rules["groups"]:
        group["rules"] = [each for each in group["rules"] if each.get("alert") != "SteadydGpuLost"]
    (tmp_path / "gpu.yml").write_text(json.dumps(rules))
    check = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "9m",
        "exp_samples": [{"labels": '{alertname="SteadydNodeUnfit"}', "value": 1}],
    }
    inputs = node_with("gpu_lost", "critical")
    case = {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}
    result = run_cases([case], [tmp_path / "gpu.yml"])
    assert result.returncode == 0, result.stdout


def test_the_runbook_has_a_fix_for_every_finding_that_can_be_critical():
    mild = {"info", "warning", "info or warning"}
    critical = {name for name, severity in FINDINGS.items() if severity not in mild}
    entry = RUNBOOK.partition("\n### SteadydNodeUnfit\n")[2].partition("\n##")[0]
    cells = "".join(re.findall(r"^\| (.*?) \|", entry, re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", cells)) == critical


def test_a_hold_silences_every_hardware_kernel_and_source_alert(run_cases):
    names = ["daemon.yml", "gpu.yml", "kernel.yml", "network.yml"]
    cases = [case for name in names for case in load(ALERTS / "tests" / name)["tests"]]
    held = series("held", "1x400", instance="sick")
    for case in cases:
        inputs = [each for each in case["input_series"] if each["series"] != held["series"]]
        case["input_series"] = [*inputs, held]
        first = case["alert_rule_test"][0]
        case["alert_rule_test"] = [{key: first[key] for key in ("alertname", "eval_time")}]
    result = run_cases(cases, [ALERTS / name for name in names])
    assert result.returncode == 0, result.stdout


def run_of_64(slow):
    """Every GPU is busy all the time. All wait for GPU 5 of the node `slow`, or for the network."""
    inputs = []
    for number in range(64):
        node = {"instance": f"node-{number}", "workload": f"pod-{number}"}
        inputs.append(series("workload_info", "1x16", **node, group="llm"))
        for index in range(8):
            gpu = {"instance": node["instance"], "gpu": index, "uuid": f"GPU-{number}-{index}"}
            waits = 1 if (number, index) == (slow, 5) else 20 + (number + index) % 9
            inputs += [
                series("workload_gpu_info", "1x16", **gpu, workload=node["workload"]),
                series("gpu_utilization_ratio", "1x16", **gpu),
                series("gpu_waiting_seconds_total", f"0+{waits}x16", **gpu),
            ]
    return inputs


@pytest.mark.parametrize("slow", [41, None])
def test_one_slow_node_in_64_is_the_one_named(run_cases, slow):
    named = {"labels": f'{{alertname="SteadydSlowNode", instance="node-{slow}"}}', "value": 1}
    check = {
        "expr": 'count by (alertname, instance) (ALERTS{alertstate="firing"})',
        "eval_time": "16m",
        "exp_samples": [named] if slow else [],
    }
    case = {"interval": "1m", "input_series": run_of_64(slow), "promql_expr_test": [check]}
    result = run_cases([case], [ALERTS / "progress.yml"])
    assert result.returncode == 0, result.stdout
