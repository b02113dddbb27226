"""A real Prometheus."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlencode

from .metrics import Series
from .server import Server, free_address


class Prometheus(Server):
    """Scrapes `targets` every second as the job `steadyd`, and keeps its files in `directory`.

    `sections` replace those of that configuration.
    """

    def __init__(
        self,
        directory: Path,
        targets: Sequence[str] = (),
        rules: Sequence[Path] = (),
        *,
        program: str | Path = "prometheus",
        sections: Mapping[str, object] | None = None,
    ) -> None:
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(path) for path in rules],
            "scrape_configs": [{"job_name": "steadyd", "static_configs": [{"targets": targets}]}],
            **(sections or {}),
        }
        # JSON is YAML.
        (directory / "prometheus.yml").write_text(json.dumps(config))
        address = free_address()
        command = [
            program,
            f"--config.file={directory / 'prometheus.yml'}",
            f"--storage.tsdb.path={directory / 'data'}",
            f"--web.listen-address={address}",
        ]
        super().__init__(command, address)

    def query(self, expression: str) -> list[Series]:
        answer = json.loads(self.get(f"/api/v1/query?{urlencode({'query': expression})}"))
        return [
            Series(row["metric"].pop("__name__", ""), row["metric"], float(row["value"][1]))
            for row in answer["data"]["result"]
        ]

    def wait_for(self, expression: str) -> list[Series]:
        """The first answer that is not empty."""
        return self.wait_until(expression, lambda: self.query(expression))
