"""A dashboard as someone has opened it: variables resolved, and queries asked as Grafana does."""

import json
import math
import re
import urllib.error
import urllib.request
from typing import Any
from urllib.parse import urlencode

from harness.server import PATIENCE

from .model import Json, label_values, query_variables

# About the width of a wide panel, which is Grafana's default.
POINTS = 1200


def ask(address: str, route: str, parameters: Json) -> Any:
    """The `data` of an answer from Prometheus's API."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    url, form = f"http://{address}/api/v1/{route}", urlencode(parameters)
    url, body = (url, form.encode()) if route.startswith("query") else (f"{url}?{form}", None)
    try:
        with opener.open(url, body, timeout=5 * PATIENCE) as response:
            return json.load(response)["data"]
    except urllib.error.HTTPError as error:
        if error.code == 503:
            raise
        raise ValueError(f"{parameters}: {error.read().decode()}") from None


class View:
    """Shows the `seconds` before `end`. `scrape` is the data source's scrape interval."""

    def __init__(
        self, board: Json, address: str, end: float, seconds: int, scrape: int, **chosen: str
    ) -> None:
        self.address, self.scrape = address, scrape
        self.start, self.end, self.seconds = end - seconds, end, seconds
        self.options: dict[str, list[str]] = {}
        self.values: dict[str, str] = {}
        for variable in query_variables(board):
            self._resolve(variable, chosen.get(variable["name"]))

    def _resolve(self, variable: Json, chosen: str | None) -> None:
        selector, label = label_values(variable)
        form = {"match[]": self.expand(selector), "start": self.start, "end": self.end}
        options = self.options[variable["name"]] = ask(self.address, f"label/{label}/values", form)
        if chosen is None and variable["includeAll"]:
            value = variable.get("allValue") or f"({'|'.join(map(_escape, options))})"
        else:
            value = chosen or next(iter(options), "")
            value = _escape(value) if variable["multi"] else value
        self.values[variable["name"]] = value

    def interval(self, panel: Json) -> int:
        points: int = panel.get("maxDataPoints", POINTS)
        least = int(panel["interval"].removesuffix("m")) * 60 if "interval" in panel else 0
        return max(least or self.scrape, math.ceil(self.seconds / points))

    def expand(self, expression: str, interval: int = 0) -> str:
        values = self.values | {
            "__range": f"{self.seconds}s",
            "__interval": f"{interval}s",
            "__interval_ms": f"{interval * 1000}",
            "__rate_interval": f"{max(interval + self.scrape, 4 * self.scrape)}s",
        }
        return re.sub(r"\$(\w+)", lambda match: values[match[1]], expression)

    def query(self, target: Json, panel: Json | None = None) -> list[Json]:
        """Asks a panel's target or an annotation. Each series has `metric` and `values`."""
        step = self.interval(panel or {})
        query = self.expand(target["expr"], step)
        if target.get("instant"):
            found = ask(self.address, "query", {"query": query, "time": self.end})["result"]
            return [{"metric": each["metric"], "values": [each["value"]]} for each in found]
        form = {"query": query, "start": self.start, "end": self.end, "step": step}
        result: list[Json] = ask(self.address, "query_range", form)["result"]
        return result


def _escape(value: str) -> str:
    return re.sub(r"[$^*{}\[\]+?.()|]", r"\\\\\g<0>", value)
