"""The Prometheus rules of Grafana's dashboard-linter, under its names for them.

The linter is a Go program that neither Debian nor conda-forge packages. Its rules that PromQL must
parse are left to the real Prometheus, which is asked every query.
"""

import re
from collections.abc import Iterator

from .model import MATCHERS, Json, metric, panels, query_variables, selectors

# Those of the linter's units that we use. The preview refuses one that Grafana does not know.
UNITS = {"none", "short", "percentunit", "bytes", "Bps", "s", "ops", "watt", "hertz", "celsius"}
UNITS |= {"bool_yes_no", "string"}
DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}


def complaints(board: Json) -> list[tuple[str, str]]:
    """Each broken rule, and where."""
    checks = [(board["title"], _dashboard(board))]
    checks += [(panel.get("title", ""), _panel(panel)) for panel in panels(board)]
    return [(rule, place) for place, rules in checks for rule, holds in rules if not holds]


def _dashboard(board: Json) -> Iterator[tuple[str, object]]:
    yield "uneditable-dashboard", board.get("editable") is False
    sources = [each for each in board["templating"]["list"] if each["type"] == "datasource"]
    named = [(each["name"], each.get("label")) for each in sources]
    yield "template-datasource-rule", named == [("datasource", "Data source")]
    variables = {each["name"]: each for each in query_variables(board)}
    for name in ("job", "instance"):
        wanted = {"datasource": DATASOURCE, "label": name.title(), "multi": True, "allValue": ".+"}
        found = variables.get(name, {})
        yield f"template-{name}-rule", all(found.get(key) == wanted[key] for key in wanted)
    for each in variables.values():
        yield "template-label-promql-rule", each["query"].startswith("label_values(")
        yield "template-on-time-change-reload-rule", each.get("refresh") == 2


def _panel(panel: Json) -> Iterator[tuple[str, object]]:
    yield "panel-datasource-rule", panel.get("datasource") == DATASOURCE
    yield "panel-title-description-rule", panel.get("title") and panel.get("description")
    fields = panel["fieldConfig"]
    properties = [each for override in fields["overrides"] for each in override["properties"]]
    units = {fields["defaults"].get("unit"), *(p["value"] for p in properties if p["id"] == "unit")}
    yield "panel-units-rule", units <= UNITS
    yield "panel-no-targets-rule", panel["targets"]
    for target in panel["targets"]:
        yield from _query(target["expr"])


def _query(expression: str) -> Iterator[tuple[str, object]]:
    for window in re.findall(rf"\bi?rate\([\w:]*(?:{MATCHERS})?\[([^]]*)\]", expression):
        yield "target-rate-interval-rule", window == "$__rate_interval"
    for selector in selectors(expression):
        for name in ("job", "instance"):
            yield f"target-{name}-rule", re.search(rf'\b{name}=~"\${name}"', selector)
        if metric(selector).endswith("_total"):
            bare = rf"(?<!rate\()(?<!increase\(){re.escape(selector)}"
            yield "target-counter-agg-rule", not re.search(bare, expression)
