"""The compose file's services, as Compose reads them."""

import json
from collections.abc import Iterable
from typing import Any

from harness import ROOT

from .tools import call, tool

DOCKER = ROOT / "docker"


def compose(*options: str, files: Iterable[str] = ("compose.yaml",)) -> Any:
    names = [f"--file={DOCKER / name}" for name in files]
    text = call(tool("docker-compose"), *names, *options, "config", "--format=json")
    return json.loads(text)["services"]
