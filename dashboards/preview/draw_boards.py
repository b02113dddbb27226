"""Draws dashboards from a Prometheus with Grafana's UI components. It is not Grafana itself."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from grafana import model
from grafana.npm import node_modules
from grafana.view import View

HERE = Path(__file__).resolve().parent
WIDTH, ROW_HEIGHT = 1900, 38
PAGE = """<!doctype html><meta charset="utf-8"><link rel="stylesheet" href="page.css">
<body><script src="data.js"></script><script src="page.js"></script>"""
CHROMIUM = (
    "chromium --headless --disable-gpu --disable-quic --no-first-run --disable-sync"
    " --disable-background-networking --disable-component-update --hide-scrollbars"
    " --virtual-time-budget=20000 --enable-logging=stderr"
)


def bundle(scratch: Path) -> None:
    (scratch / "node_modules").symlink_to(node_modules(HERE))
    for source in HERE.glob("*.jsx"):
        shutil.copy(source, scratch)
    (scratch / "index.html").write_text(PAGE)
    # Only a Grafana server has its runtime.
    (scratch / "runtime.js").write_text("module.exports = {}")
    command = ["node_modules/.bin/esbuild", "page.jsx", "--bundle", "--outfile=page.js"]
    command += ["--jsx=automatic", "--alias:@grafana/runtime=./runtime.js", "--log-level=error"]
    command += [
        "--define:global=window",
        "--loader:.ttf=empty",
        "--banner:js=var process={env:{}};",
    ]
    subprocess.run(command, cwd=scratch, check=True)


def draw(board: model.Json, view: View, scratch: Path, picture: Path) -> None:
    for panel in model.panels(board):
        for target in panel["targets"]:
            target["answer"] = view.query(target, panel)
        panel["step"] = view.interval(panel)
    data = {"panels": board["panels"], "start": view.start, "end": view.end}
    (scratch / "data.js").write_text(f"window.board = {json.dumps(data)}")
    rows = max(panel["gridPos"]["y"] + panel["gridPos"]["h"] for panel in board["panels"])
    command = [*CHROMIUM.split(), f"--user-data-dir={scratch}/profile", f"--screenshot={picture}"]
    command += [f"--window-size={WIDTH},{rows * ROW_HEIGHT + 150}", f"file://{scratch}/index.html"]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    log = subprocess.run(command, check=True, capture_output=True, text=True, timeout=300).stderr
    if errors := [line for line in log.splitlines() if "Uncaught" in line]:
        raise RuntimeError("\n".join(errors))
    print(picture)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", help="Prometheus's HOST:PORT")
    parser.add_argument("directory", type=Path, help="where the pictures go")
    parser.add_argument("--board", choices=model.NAMES, action="append")
    parser.add_argument("--var", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--seconds", type=int, default=3600, help="the length of the time range")
    parser.add_argument("--end", type=int, help="its end in Unix time, if not now")
    parser.add_argument("--scrape", type=int, default=15, help="the scrape interval in seconds")
    given = parser.parse_args()
    chosen = dict(each.split("=", 1) for each in given.var)
    given.directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="steadyd-preview-") as scratch:
        bundle(Path(scratch))
        for name in given.board or model.NAMES:
            board, end = model.load(name), given.end or int(time.time())
            view = View(board, given.address, end, given.seconds, given.scrape, **chosen)
            draw(board, view, Path(scratch), given.directory.resolve() / f"{name}.png")


if __name__ == "__main__":
    main()
