"""What surrounds the panels: layout, variables, links and annotations."""

from collections.abc import Sequence
from dataclasses import dataclass

from .panels import DATASOURCE, Json
from .promql import increase, series

NAMES = ("Fleet", "Node", "Workload", "Waste")
KEPT = "${__url_time_range}&${datasource:queryparam}&${job:queryparam}"


@dataclass(frozen=True)
class Line:
    """Panels side by side, in equal parts of Grafana's 24 columns unless `widths` are given."""

    height: int
    panels: Sequence[Json]
    widths: Sequence[int] = ()


def to_node(value: str = "__value.raw") -> Json:
    url = f"/d/steadyd-node?{KEPT}&var-instance=${{{value}:percentencode}}"
    return {"title": "Open this node", "url": url}


def to_run() -> Json:
    """For a table that also has a Namespace column."""
    run = "var-group=${__value.raw:percentencode}&var-namespace=${__data.fields.Namespace}"
    return {"title": "Open this run", "url": f"/d/steadyd-workload?{KEPT}&{run}"}


def variable(name: str, selector: str, label: str = "", **settings: object) -> Json:
    """Offers the values of a label. Unless `settings` say otherwise, all of them are chosen."""
    made: Json = {
        "type": "query",
        "name": name,
        "label": name.title(),
        "datasource": DATASOURCE,
        "query": f"label_values({selector}, {label or name})",
        "refresh": 2,
        "sort": 7,
        "multi": True,
        "includeAll": True,
        **settings,
    }
    if made["includeAll"]:
        made["current"] = {"text": "All", "value": "$__all"}
    return made


def instances(selector: str, *, every: bool) -> Json:
    return variable("instance", selector, allValue=".+", includeAll=every)


def events(nodes: Sequence[str] = (), *, enable: bool = True) -> list[Json]:
    def event(name: str, colour: str, query: str, text: str) -> Json:
        return {
            "name": name,
            "datasource": DATASOURCE,
            "enable": enable,
            "iconColor": colour,
            "expr": query,
            "titleFormat": text,
            "textFormat": "{{instance}}",
        }

    reverts = f"{increase('setting_reverts_total', *nodes)} > 0"
    kills = f"{increase('oom_kills_total', *nodes)} > 0"
    # An Xid's counter appears at 1, so its increase would miss the first.
    xids = f"{series('gpu_xid_last_seen_timestamp_seconds', *nodes)} * 1000"
    return [
        event("Reverts", "blue", reverts, "Reverted {{setting}}"),
        event("Xids", "red", xids, "Xid {{xid}} on GPU {{gpu}}") | {"useValueForTime": True},
        event("OOM kills", "purple", kills, "OOM kill"),
    ]


def board(
    name: str,
    about: str,
    variables: Sequence[Json],
    annotations: Sequence[Json],
    content: Sequence[Line | str],
    interval: str = "",
) -> Json:
    """A string in `content` is a heading. `interval` is the least step of every panel."""
    source = {"type": "datasource", "name": "datasource", "label": "Data source"}
    jobs = variable("job", "steadyd_build_info", allValue=".+")
    return {
        "uid": f"steadyd-{name.lower()}",
        "title": f"steadyd / {name}",
        "description": about,
        "tags": ["steadyd"],
        "schemaVersion": 39,
        "editable": False,
        "graphTooltip": 1,
        "time": {"from": "now-1h", "to": "now"},
        "refresh": "1m",
        "links": [_link(other) for other in NAMES if other != name],
        "templating": {"list": [source | {"query": "prometheus"}, jobs, *variables]},
        "annotations": {"list": list(annotations)},
        "panels": _lay_out(content, {"interval": interval} if interval else {}),
    }


def _link(name: str) -> Json:
    # With every variable carried over, one node's dashboard would open a fleet of one.
    return {
        "type": "link",
        "title": name,
        "url": f"/d/steadyd-{name.lower()}?${{datasource:queryparam}}&${{job:queryparam}}",
        "keepTime": True,
        "includeVars": False,
        "icon": "dashboard",
        "tooltip": "",
        "tags": [],
        "asDropdown": False,
        "targetBlank": False,
    }


def _lay_out(content: Sequence[Line | str], shared: Json) -> list[Json]:
    placed: list[Json] = []
    y = 0
    for line in content:
        if isinstance(line, str):
            line = Line(1, [{"type": "row", "title": line, "collapsed": False, "panels": []}])
        widths = line.widths or [24 // len(line.panels)] * len(line.panels)
        for at, (panel, width) in enumerate(zip(line.panels, widths, strict=True)):
            position = {"x": sum(widths[:at]), "y": y, "w": width, "h": line.height}
            placed.append({"id": len(placed) + 1, "gridPos": position, **panel})
            placed[-1] |= shared if "targets" in panel else {}
        y += line.height
    return placed
