"""The generated dashboards, and the PromQL in them."""

import json
import re
from typing import Any

from harness import ROOT

Json = dict[str, Any]

DIRECTORY = ROOT / "dashboards/json"
RECORDING_RULES = ROOT / "alerts/recording.yml"
NAMES = ("fleet", "node", "workload", "waste")

STRING = r'"(?:[^"\\]|\\.)*"'
MATCHERS = rf'\{{(?:{STRING}|[^"}}])*\}}'
# Whatever is left between these is a selector.
TOKEN = re.compile(
    rf"{STRING}|\$\w+|\[[^]]*\]|\d[\w.]*"
    r"|(?:by|without|on|ignoring|group_left|group_right)\s*\([^)]*\)"
    r"|(?:and|or|unless|bool|offset)\b|\w+(?=\s*\(|\s+(?:by|without)\b)"
    rf"|(?P<selector>[a-zA-Z_:][\w:]*(?:{MATCHERS})?|{MATCHERS})"
)


def load(name: str) -> Json:
    board: Json = json.loads((DIRECTORY / f"steadyd-{name}.json").read_text())
    return board


def panels(board: Json) -> list[Json]:
    return [panel for panel in board["panels"] if panel["type"] != "row"]


def panel(board: Json, title: str) -> Json:
    [found] = (each for each in panels(board) if each["title"] == title)
    return found


def label_values(variable: Json) -> tuple[str, str]:
    """The selector and the label of a query variable."""
    match = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"])
    if match is None:
        raise ValueError(f"not label_values(SELECTOR, LABEL): {variable['query']}")
    return match[1], match[2]


def query_variables(board: Json) -> list[Json]:
    return [each for each in board["templating"]["list"] if each["type"] == "query"]


def expressions(board: Json) -> list[str]:
    """Of panels, annotations and variables."""
    targets = [target for each in panels(board) for target in each["targets"]]
    found = [each["expr"] for each in targets + board["annotations"]["list"]]
    return found + [label_values(each)[0] for each in query_variables(board)]


def selectors(expression: str) -> list[str]:
    return [match["selector"] for match in TOKEN.finditer(expression) if match["selector"]]


def metric(selector: str) -> str:
    return selector.partition("{")[0]
