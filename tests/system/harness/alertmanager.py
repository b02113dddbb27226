"""A real Alertmanager, and a webhook that keeps what it is sent."""

import json
import threading
import urllib.request
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

from .server import PATIENCE, Server, free_address


@dataclass(frozen=True)
class Notification:
    receiver: str
    status: str
    alerts: list[dict[str, Any]]

    def values(self, label: str) -> list[str]:
        return sorted(alert["labels"][label] for alert in self.alerts)


class Receiver:
    def __init__(self) -> None:
        received: list[Notification] = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                received.append(Notification(body["receiver"], body["status"], body["alerts"]))
                self.send_response(200)
                self.end_headers()

        self.received = received
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


class Alertmanager(Server):
    """Runs `config`, with every receiver replaced by `receiver`."""

    def __init__(self, directory: Path, config: Mapping[str, Any], receiver: Receiver) -> None:
        def redirected(original: Mapping[str, Any]) -> dict[str, Any]:
            hooks = [{**hook, "url": receiver.url} for hook in original["webhook_configs"]]
            return {"name": original["name"], "webhook_configs": hooks}

        file = directory / "alertmanager.yml"
        file.write_text(
            json.dumps({**config, "receivers": [*map(redirected, config["receivers"])]})
        )
        address = free_address()
        command = [
            "prometheus-alertmanager",
            f"--config.file={file}",
            f"--storage.path={directory / 'alertmanager'}",
            f"--web.listen-address={address}",
            # By default it listens for peers on every interface.
            "--cluster.listen-address=",
        ]
        # Without the environment, so that no proxy stands between it and loopback.
        super().__init__(command, address, env={"PATH": "/usr/bin"})

    def send(self, alerts: Sequence[Mapping[str, str]]) -> None:
        """Fire an alert for each set of labels."""
        request = urllib.request.Request(
            f"http://{self.address}/api/v2/alerts",
            json.dumps([{"labels": labels} for labels in alerts]).encode(),
            {"Content-Type": "application/json"},
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(request, timeout=PATIENCE).close()
