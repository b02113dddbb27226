"""Nodes that are not what `why --nodes` hopes for, each on a loopback port."""

import json
import threading
import time
import urllib.error
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from harness import ROOT, get

RELEASED = ROOT / "tests/fixtures/released/12b507b"
RELEASED_ROUTES = {
    "/api/v1/report": ["json-report.txt"],
    "/api/v1/why": ["json-why.txt", "json-why-workload.txt"],
}
DAY = 86_400


class Request(BaseHTTPRequestHandler):
    def reply(self, body: str | bytes, status: int = 200, **headers: str) -> None:
        data = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content-Length": str(len(data)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_: object) -> None:
        pass


Behaviour = Callable[[Request], object]


@contextmanager
def mock(behave: Behaviour) -> Iterator[str]:
    """Gives its address. A behaviour that never ends must end when the client hangs up."""

    class Handler(Request):
        def do_GET(self) -> None:
            with suppress(ConnectionError):
                behave(self)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def never_answers(request: Request) -> None:
    request.rfile.read()


def endless(start: bytes, piece: bytes, pause: float = 0) -> Behaviour:
    def behave(request: Request) -> None:
        request.wfile.write(start)
        while True:
            request.wfile.write(piece)
            time.sleep(pause)

    return behave


def relay(request: Request, address: str, target: str, change: Callable[[Any], Any]) -> None:
    try:
        request.reply(json.dumps(change(json.loads(get(f"http://{address}{target}")))))
    except urllib.error.HTTPError as refusal:
        request.reply(refusal.read(), refusal.code)


def with_values(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of some JSON, with each string, number and null changed."""
    if isinstance(value, dict):
        return {key: with_values(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [with_values(each, change) for each in value]
    return change(value)


def skewed(address: str, seconds: float) -> Behaviour:
    """That daemon, with a clock that is `seconds` ahead.

    steadyd reads the clock without the C library, so libfaketime cannot do this.
    """

    def shift(value: Any, by: float) -> Any:
        is_a_time = isinstance(value, int | float) and abs(value - time.time()) < DAY
        return value + by if is_a_time else value

    def behave(request: Request) -> None:
        url, query = urlsplit(request.path), []
        for key, value in parse_qsl(url.query):
            with suppress(ValueError):
                if (shifted := shift(float(value), -seconds)) != float(value):
                    value = str(shifted)
            query.append((key, value))
        target = f"{url.path}?{urlencode(query)}"
        relay(request, address, target, lambda it: with_values(it, lambda v: shift(v, seconds)))

    return behave


def released(address: str) -> Behaviour:
    """That daemon, with only the routes and fields that 12b507b is recorded to have."""

    def keep(value: Any, path: str, known: set[str]) -> Any:
        if isinstance(value, list):
            return [keep(each, f"{path}[]", known) for each in value]
        if isinstance(value, dict):
            own = (key for key in value if f"{path}.{key}" in known)
            return {key: keep(value[key], f"{path}.{key}", known) for key in own}
        return value

    def behave(request: Request) -> None:
        if not (lists := RELEASED_ROUTES.get(urlsplit(request.path).path)):
            request.reply("not found\n", 404)
            return
        lines = (line for name in lists for line in (RELEASED / name).read_text().splitlines())
        known = {line.split()[0] for line in lines}
        relay(request, address, request.path, lambda it: keep(it, "", known))

    return behave
