"""Records an hour of 8 busy GPUs, 8 jobs and 8 reporters, and times `steadyd why --from` on it.

The real `steadyd record` writes the file. It asks a stand-in daemon, which serves the hour as fast
as it is taken. Exit status: 0 if both targets are met, else 1.
"""

import argparse
import gzip
import json
import shutil
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import UnixStreamServer

from noisy_node import SPELL, Json, NoisyNode

from harness import Node, binary, build_standin, public_directory
from harness.populate import populate

MOST_MEGABYTES = 20
MOST_SECONDS = 2
ROUNDS = 7
# The slowest group of NVML calls comes round once in this many frames.
PATTERN_FRAMES = 10


def real_lines(steadyd: Path, programs: Path) -> list[Json]:
    """A short recording of a fixture node, whose readings never change."""
    with Node(steadyd, programs) as node:
        populate(node, jobs=8, cpus=128, numa_nodes=2)
        (folder := node.root / "out").mkdir()
        folder.chmod(0o777)
        node.start()
        done = node.run("record", str(folder / "real.rec"), f"--for={PATTERN_FRAMES + 6}s")
        if done.returncode != 0:
            sys.exit(done.stderr)
        with gzip.open(folder / "real.rec", "rt") as file:
            return [json.loads(line) for line in file]


def record(steadyd: Path, lines: list[Json], file: Path, minutes: int) -> None:
    rules = next(line for line in lines if "rules" in line)
    opening, *frames = (line["frame"] for line in lines if "frame" in line)
    noisy: Iterator[Json] = NoisyNode(opening, frames[-PATTERN_FRAMES:]).frames()
    first = next(noisy)

    class Daemon(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            frame = next(noisy) if "number=" in self.path else first
            body = json.dumps({"frame": frame, "next": 0, "findings": [], **rules}).encode()
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    with UnixStreamServer(str(file.with_name("api.sock")), Daemon) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = [f"--for={minutes}m", f"--path.runtime={file.parent}"]
        subprocess.run([steadyd, "record", file, *options], check=True, stdout=subprocess.DEVNULL)
        server.shutdown()


def time_replay(steadyd: Path, file: Path) -> tuple[float, Json]:
    started = time.perf_counter()
    done = subprocess.run(
        [steadyd, "why", "--from", file, "--json"], check=True, capture_output=True
    )
    return time.perf_counter() - started, json.loads(done.stdout)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="FILE", help="save the recording there")
    parser.add_argument("--minutes", type=int, default=60, help="the targets are for 60")
    args = parser.parse_args()
    with public_directory() as programs:
        build_standin(programs)
        steadyd, file = programs / "steadyd", programs / "hour.rec"
        shutil.copy(binary(), steadyd)
        record(steadyd, real_lines(steadyd, programs), file, args.minutes)
        rounds = [time_replay(steadyd, file) for _ in range(ROUNDS)]
        megabytes = file.stat().st_size / 1e6
        if args.keep:
            shutil.copy(file, args.keep)

    times, why = [seconds for seconds, _ in rounds], rounds[0][1]
    seconds = statistics.median(times)
    if args.minutes * 60 >= 2 * SPELL and (why["fix_first"] or {}).get("cause") != "disk_io":
        sys.exit("error: the replay did not follow the jobs' waits")
    print(
        f"{why['recording']['frames']} frames, {len(why['incidents'])} incidents. {why['headline']}"
    )
    print(f"Size: {megabytes:.1f} MB; the target is {MOST_MEGABYTES}.")
    spread = f"{min(times):.2f} to {max(times):.2f}"
    print(f"Replay: {seconds:.2f} s ({spread}); the target is under {MOST_SECONDS}.")
    return 0 if megabytes <= MOST_MEGABYTES and seconds < MOST_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
