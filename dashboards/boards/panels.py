"""The kinds of panel. None can be made without a description, a unit and a reason for no data."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase
from typing import Any

Json = dict[str, Any]

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
# Generated from the table in src/model/cause.rs.
CAUSES: dict[str, str] = json.loads(Path(__file__).with_name("colours.json").read_text())
# The part of busy time that counts as waste.
CAUSES["spinning"] = "#5C940D"
# An activity that is a cause has its colour. The others are a trainer at work, in shades of green.
ACTIVITIES = {
    **{
        name: CAUSES[name]
        for name in ("input", "checkpoint", "compile", "gc", "host_code", "peers")
    },
    "forward": "#1B5E28",
    "model": CAUSES["busy"],
    "copy": "#7C9A82",
    "sync": "#B4CDB9",
}
# The legends that are stacked, with their colours.
PALETTES = {"{{cause}}": CAUSES, "{{activity}}": ACTIVITIES}
SEVERITIES = {"critical": "red", "warning": "orange", "info": "blue"}
VERDICTS = {"fit": "green", "unfit": "red", "unknown": "orange"}
LAST_VALUE = {"calcs": ["lastNotNull"], "values": False}
# Bounds the points of a query over the whole range, and of a graph of many nodes.
COARSE = {"maxDataPoints": 240}


@dataclass(frozen=True)
class Column:
    """Shows a label, or the value of a query."""

    title: str
    label: str = ""
    query: str = ""
    unit: str = "none"
    width: int | None = None
    link: Json | None = None
    colours: Mapping[str, str] | None = None
    hidden: bool = False


def graph(
    title: str,
    unit: str,
    queries: Mapping[str, str],
    *,
    about: str,
    absent: str,
    stacked: bool = False,
    top: float | None = None,
    ranked: str = "",
    link: Json | None = None,
) -> Json:
    """`queries` are by legend. With `ranked`, the "highest" or "lowest" leads a side legend."""
    panel = _panel("timeseries", title, unit, about, absent, _targets(queries, instant=False))
    palette = next((PALETTES[legend] for legend in queries if legend in PALETTES), None)
    stacked |= palette is not None
    defaults = panel["fieldConfig"]["defaults"]
    defaults |= {"color": {"mode": "palette-classic"}, "links": [link] if link else []}
    # From zero, the gap between one GPU and its siblings would be too small to see.
    if unit not in ("celsius", "hertz"):
        defaults["min"] = 0
    defaults["custom"] = {
        # A fixed width lines up the clocks of graphs above one another.
        "axisWidth": 70,
        "fillOpacity": 80 if stacked else 0,
        "lineWidth": 0 if stacked else 1,
        "showPoints": "never",
        "stacking": {"mode": "normal" if stacked else "none"},
        # A soft top keeps a trifle from filling the graph.
        **({"axisSoftMax": top} if top else {}),
    }
    legend: Json = {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []}
    if ranked:
        legend |= {"displayMode": "table", "placement": "right", "calcs": ["mean"]}
        legend |= {"sortBy": "Mean", "sortDesc": ranked == "highest"}
    tooltip = {"mode": "multi", "sort": "asc" if ranked == "lowest" else "desc"}
    panel["options"] = {"legend": legend, "tooltip": tooltip}
    named = {name: CAUSES[name] for name in queries if name in CAUSES}
    panel["fieldConfig"]["overrides"] = _colours(palette or named)
    return panel


def stat(title: str, unit: str, query: str, *, about: str, absent: str, alarm: str = "") -> Json:
    """One figure. It takes the colour `alarm` from 1 up."""
    panel = _panel("stat", title, unit, about, absent, _targets({title: query}, instant=True))
    steps: list[Json] = [{"value": None, "color": "text"}]
    steps += [{"value": 1, "color": alarm}] if alarm else []
    panel["fieldConfig"]["defaults"] |= {
        "decimals": 1 if unit == "percentunit" else 0,
        "color": {"mode": "thresholds"},
        "thresholds": {"mode": "absolute", "steps": steps},
    }
    panel["options"] = {"reduceOptions": LAST_VALUE, "colorMode": "value", "graphMode": "none"}
    return panel | COARSE


def cause_bars(title: str, unit: str, query: str, *, about: str, absent: str) -> Json:
    targets = _targets({"{{cause}}": f"sort_desc({query})"}, instant=True)
    panel = _panel("bargauge", title, unit, about, absent, targets)
    panel["fieldConfig"]["defaults"] |= {"min": 0}
    panel["fieldConfig"]["overrides"] = _colours(CAUSES)
    panel["options"] = {
        "reduceOptions": LAST_VALUE,
        "orientation": "horizontal",
        "displayMode": "basic",
        "namePlacement": "left",
        "valueMode": "text",
        "sizing": "manual",
        "minVizHeight": 16,
        "maxVizHeight": 24,
        "text": {"titleSize": 12, "valueSize": 13},
    }
    return panel | COARSE


def table(title: str, columns: Sequence[Column], *, about: str, absent: str) -> Json:
    """Joins the queries on the labels that they share. The first query's highest value leads."""
    values = [column for column in columns if column.query]
    targets = _targets({column.title: column.query for column in values}, instant=True)
    targets = [target | {"format": "table"} for target in targets]
    panel = _panel("table", title, values[0].unit, about, absent, targets)
    # Grafana leaves the query's letter out when only one query answers.
    titles = {"Value": values[0].title}
    titles |= {f"Value #{target['refId']}": target["legendFormat"] for target in targets}
    titles |= {column.label: column.title for column in columns if column.label}
    shown = [column for column in columns if not column.hidden]
    panel["transformations"] = [
        {"id": "merge", "options": {}},
        {"id": "organize", "options": {"renameByName": titles}},
        {"id": "sortBy", "options": {"sort": [{"field": values[0].title, "desc": True}]}},
        {"id": "filterFieldsByName", "options": {"include": {"names": [c.title for c in shown]}}},
        {"id": "organize", "options": {"indexByName": {c.title: n for n, c in enumerate(shown)}}},
    ]
    panel["fieldConfig"]["defaults"]["custom"] = {"minWidth": 70, "wrapText": True, "inspect": True}
    panel["fieldConfig"]["overrides"] = [_column(column) for column in shown]
    panel["options"] = {"showHeader": True, "cellHeight": "sm"}
    return panel | COARSE


def _panel(kind: str, title: str, unit: str, about: str, absent: str, targets: list[Json]) -> Json:
    return {
        "type": kind,
        "title": title,
        "description": about,
        "datasource": DATASOURCE,
        "targets": targets,
        "fieldConfig": {"defaults": {"unit": unit, "noValue": absent}, "overrides": []},
    }


def _targets(queries: Mapping[str, str], *, instant: bool) -> list[Json]:
    kind = {"instant": instant, "range": not instant}
    return [
        {"refId": letter, "expr": query, "legendFormat": legend, **kind}
        for letter, (legend, query) in zip(ascii_uppercase, queries.items(), strict=False)
    ]


def _override(name: str, properties: Json) -> Json:
    return {
        "matcher": {"id": "byName", "options": name},
        "properties": [{"id": key, "value": value} for key, value in properties.items()],
    }


def _colours(palette: Mapping[str, str]) -> list[Json]:
    return [
        _override(name, {"color": {"mode": "fixed", "fixedColor": colour}})
        for name, colour in palette.items()
    ]


def _column(column: Column) -> Json:
    # Otherwise every empty cell would repeat the panel's reason for having no data.
    properties: Json = {"noValue": "-", "unit": column.unit if column.query else "string"}
    if column.unit == "percentunit":
        properties["decimals"] = 1
    if column.width:
        properties["custom.width"] = column.width
    if column.link:
        properties["links"] = [column.link]
    if column.colours:
        colours = {value: {"color": colour} for value, colour in column.colours.items()}
        properties["mappings"] = [{"type": "value", "options": colours}]
        properties["color"] = {"mode": "fixed", "fixedColor": "transparent"}
        properties["custom.cellOptions"] = {"type": "color-background", "mode": "basic"}
    return _override(column.title, properties)
