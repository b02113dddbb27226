"""The files in alerts/, as shipped and sped up for a test."""

import re
from pathlib import Path
from typing import Any

import yaml

from .build import ROOT

ALERTS = ROOT / "alerts"
MINUTES = {"m": 1, "h": 60, "d": 1440}


def load(path: Path) -> Any:
    return yaml.safe_load(path.read_text())


def rules_in(path: Path) -> list[dict[str, Any]]:
    return [rule for group in load(path)["groups"] for rule in group["rules"]]


def alerts_in(path: Path) -> list[dict[str, Any]]:
    return [rule for rule in rules_in(path) if "alert" in rule]


FILES = [path for path in sorted(ALERTS.glob("*.yml")) if alerts_in(path)]
RULES = {rule["alert"]: rule for path in FILES for rule in alerts_in(path)}
# The recording rules that lie beside alerts. Others are in RECORDING.
RECORDS = {rule["record"]: rule for path in FILES for rule in rules_in(path) if "record" in rule}
RECORDING = ALERTS / "recording.yml"
CASES = [case for path in FILES for case in load(ALERTS / "tests" / path.name)["tests"]]


def series(name: str, values: str, /, **labels: object) -> dict[str, str]:
    """An input of a promtool test, named without its prefix."""
    pairs = ", ".join(f'{key}="{value}"' for key, value in labels.items())
    return {"series": f"steadyd_{name}{{{pairs}}}", "values": values}


def sped_up(text: str) -> str:
    """Rules with each minute of `for` made a second, and each of a window or an interval two.

    Whole windows would keep every rate below its threshold during a test. Shorter ones would fall
    between two readings of a counter that the daemon polls slowly.
    """

    def shorten(match: re.Match[str]) -> str:
        minutes = int(match[2]) * MINUTES[match[3]]
        return f"{match[1]}{minutes if match[1] == 'for: ' else 2 * minutes}s"

    return re.sub(r"(\[|for: |offset |interval: )(\d+)([mhd])\b", shorten, text)


def write_fast_rules(directory: Path) -> None:
    directory.mkdir()
    for path in ALERTS.glob("*.yml"):
        (directory / path.name).write_text(sped_up(path.read_text()))


def fast_routing() -> Any:
    """The example Alertmanager configuration, with its group waits cut to seconds."""
    text = (ALERTS / "examples/alertmanager.yml").read_text()
    text = re.sub(r"group_wait: \w+", "group_wait: 5s", text)
    return yaml.safe_load(re.sub(r"group_interval: \w+", "group_interval: 2s", text))
