"""The alert rules, under promtool 2 and 3, and what each of them must come with."""

import json
import re
import subprocess

import pytest

from harness import ROOT, prometheus3
from harness.alerts import ALERTS, CASES, FILES, RULES, load

RUNBOOK = (ROOT / "docs/runbook.md").read_text()


@pytest.fixture(params=[2, 3], ids="promtool-{}".format)
def promtool(request):
    program = prometheus3() / "promtool" if request.param == 3 else "promtool"

    def run(*arguments):
        command = [program, *arguments]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    assert f"version {request.param}." in run("--version").stdout
    return run


@pytest.fixture
def run_cases(promtool, tmp_path):
    def run(cases, files):
        path = tmp_path / "cases.yml"
        path.write_text(json.dumps({"rule_files": [*map(str, files)], "tests": cases}))
        return promtool("test", "rules", path)

    return run


def series(name, values, **labels):
    pairs = ", ".join(f'{key}="{value}"' for key, value in labels.items())
    return {"series": f"steadyd_{name}{{{pairs}}}", "values": values}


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
    ids = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/findings.md").read_text(), re.M)
    for name, selector in re.findall(r"\b(steadyd_\w+)(?:\{(.*?)\})?", text):
        if name not in known:
            wrong.append(name)
            continue
        for label, value in re.findall(r'(\w+)[=!~]+"(.*?)"', selector):
            if label not in known[name]:
                wrong.append(label)
            elif label == "id":
                wrong += [each for each in value.split("|") if each not in ids]
    return wrong


def test_each_alert_fires_on_the_sick_node_alone(promtool):
    result = promtool("test", "rules", *(ALERTS / "tests" / path.name for path in FILES))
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

    assert RULES[name]["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"
    entry = RUNBOOK.partition(f"\n### {name}\n")[2].partition("\n##")[0]
    assert re.findall(r"\*\*(\w+):\*\*", entry) == ["Meaning", "Confirm", "Fix"]


def test_rules_cases_and_runbook_name_only_what_the_daemon_exports():
    planted = 'steadyd_gpu_upp + steadyd_held{gpu="0"} + steadyd_finding{id=~"hang|hung"}'
    assert mistakes(planted) == ["steadyd_gpu_upp", "gpu", "hung"]

    expressions = "".join(rule["expr"] + "\n" for rule in RULES.values())
    inputs = "".join(each["series"] for case in CASES for each in case["input_series"])
    assert mistakes(expressions + inputs + RUNBOOK) == []
    # Any other name that is not a function, a label or an operator would be another metric.
    bare = re.sub(r"\{.*?\}|\[.*?\]|\".*?\"|(by|on|without|group_\w+) \(.*?\)", "", expressions)
    names = set(re.findall(r"\b(?!steadyd_)[a-z][\w:]*+(?! ?\()", bare))
    operators = {"and", "or", "unless", "offset", "count", "max", "min", "sum", "group"}
    operators |= {"quantile", "topk"}
    assert names - operators == {"up"}


def test_the_queries_in_the_runbook_parse(promtool, tmp_path):
    queries = re.findall(r"`([^`\n]*\b(?:steadyd|node)_[a-z]+_[^`\n]*)`", RUNBOOK)
    assert any("infiniband" in query for query in queries) and any("nfs" in q for q in queries)
    rules = [{"record": f"query:{at}", "expr": query} for at, query in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    result = promtool("check", "rules", tmp_path / "rules.yml")
    assert result.returncode == 0, result.stdout


def test_routing_and_runbook_name_only_real_alerts():
    text = (ALERTS / "examples/alertmanager.yml").read_text() + RUNBOOK
    assert set(re.findall(r"Steadyd[A-Z]\w+", text)) == set(RULES)


def test_only_a_lost_gpu_a_hardware_xid_and_a_confirmed_hang_page():
    pages = {name for name, rule in RULES.items() if rule["labels"]["severity"] != "warning"}
    assert pages == {"SteadydGpuLost", "SteadydGpuXid", "SteadydJobHung"}


def test_a_hold_silences_every_gpu_and_source_alert(run_cases):
    names = ["daemon.yml", "gpu.yml"]
    cases = [case for name in names for case in load(ALERTS / "tests" / name)["tests"]]
    for case in cases:
        case["input_series"].append(series("held", "1x90", instance="sick"))
        del case["alert_rule_test"][0]["exp_alerts"]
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
