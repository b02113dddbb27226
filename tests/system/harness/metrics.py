"""Reads Prometheus's text format."""

import re
from dataclasses import dataclass

LINE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


@dataclass(frozen=True)
class Series:
    name: str
    labels: dict[str, str]
    value: float


class Metrics:
    """One scrape. Look-ups take a full name and any of its labels."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.series = [_parse(line) for line in text.split("\n") if line and line[0] != "#"]

    def select(self, name: str, /, **labels: str) -> list[Series]:
        return [s for s in self.series if s.name == name and labels.items() <= s.labels.items()]

    def get(self, name: str, /, **labels: str) -> float | None:
        """The value of the one series that matches, or `None` if none does."""
        found = self.select(name, **labels)
        if len(found) > 1:
            raise LookupError(f"{len(found)} series match {name} {labels}")
        return found[0].value if found else None

    def state(self, source: str) -> str:
        [current] = (s for s in self.select("steadyd_source_state", source=source) if s.value)
        return current.labels["state"]


def _parse(line: str) -> Series:
    match = LINE.fullmatch(line)
    if match is None:
        raise ValueError(f"not a sample: {line!r}")
    labels = {name: _unescape(value) for name, value in LABEL.findall(match[2] or "")}
    return Series(match[1], labels, float(match[3]))


def _unescape(value: str) -> str:
    return re.sub(r"\\(.)", lambda match: "\n" if match[1] == "n" else match[1], value)
