"""Scrapes as Prometheus does: gzip, on a connection that it keeps."""

import gzip
from http.client import HTTPConnection

from harness import Metrics, Server

INTERVAL = 15


class Scraper:
    def __init__(self, server: Server) -> None:
        self._connection = HTTPConnection(server.address, timeout=10)
        self._body = b""

    def scrape(self) -> None:
        self._connection.request("GET", "/metrics", headers={"Accept-Encoding": "gzip"})
        response = self._connection.getresponse()
        self._body = response.read()
        if (response.status, response.getheader("Content-Encoding")) != (200, "gzip"):
            raise RuntimeError(f"a scrape got {response.status}: {self._body[:200]!r}")

    def latest(self) -> Metrics:
        return Metrics(gzip.decompress(self._body).decode())
