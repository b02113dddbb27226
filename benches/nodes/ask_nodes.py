"""Times `steadyd why --nodes` on 256 loopback ports, each a node with 8 GPUs, ranks and RDMA ports.

The command is real, and so are its connections. The nodes are replayed: two real daemons watch a
simulated run, and their replies are stretched to a longer past, with noise of each node's own.
Exit status: 0 if every round names the slow rank in under 3 s, else 1.
"""

import argparse
import asyncio
import json
import os
import random
import resource
import shutil
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from fleet.cluster import Cluster, Run, Step
from harness import binary, build_standin, public_directory

Json = dict[str, Any]

MOST_SECONDS = 3
JOB, RANKS, PORTS = "4412", 8, 8
# One rank of one node has been 15% slower for this long.
SLOW_RANK, SLOW_SECONDS = 5, 600
WATCHED_SECONDS = 10
WINDOW_SECONDS = 900


def real_replies(steadyd: Path, programs: Path) -> list[Json]:
    """Of a node with a slow rank, and of one that waits for it. Both were healthy at first."""

    def plan(_: int, changed: bool) -> list[Step]:
        return [Step(0.23 if changed and rank == SLOW_RANK else 0.2) for rank in range(2 * RANKS)]

    with Cluster(steadyd, programs, 2, [Run(JOB, plan, ranks_per_node=RANKS)]) as cluster:
        daemons = [node.start() for node in cluster.nodes]
        time.sleep(WATCHED_SECONDS)
        cluster.changed = True
        time.sleep(WATCHED_SECONDS)
        return [json.loads(daemon.get(f"/api/v1/parts?workload={JOB}")) for daemon in daemons]


def ages(life: float, noise: random.Random) -> Iterator[tuple[float, float]]:
    """Slices as a daemon keeps them: 2 s, or up to 1/8 of their age and 1/2 of the life before."""
    end = noise.random()
    while end < life:
        longest = min(end / 8, (life - end) / 3)
        start = min(end + max(2, longest * noise.uniform(0.5, 1)), life)
        yield start, end
        end = start


def rates(slices: Sequence[Any]) -> list[float]:
    seconds = sum(start - end for start, end, _ in slices)
    return [sum(field) / seconds for field in zip(*(sums for *_, sums in slices), strict=True)]


def stretched(reply: Json, index: int, nodes: int, life: float) -> bytes:
    noise = random.Random(index)
    layout = list(ages(life, noise))

    def slices(healthy: list[float], lately: list[float]) -> list[Any]:
        def sums(start: float, end: float) -> list[float]:
            seconds = (start - end) * noise.uniform(0.99, 1)
            own = lately if end < SLOW_SECONDS else healthy
            return [round(rate * seconds * noise.uniform(0.995, 1), 3) for rate in own]

        return [[round(start, 3), round(end, 3), sums(start, end)] for start, end in layout]

    [part] = reply["parts"]
    ranks = [
        rank
        | {
            "rank": index * RANKS + rank["gpu"],
            "seconds": WINDOW_SECONDS,
            "slices": slices(rates(rank["slices"][-4:-1]), rates(rank["slices"][:3])),
        }
        for rank in part["ranks"]
    ]
    assert len(ranks) == RANKS
    scale = WINDOW_SECONDS / part["outline"]["window_seconds"]
    sums = ("window_seconds", "held_seconds", "busy_seconds", "waiting_seconds")
    outline = part["outline"] | {key: part["outline"][key] * scale for key in sums}
    sent, chatter = [2e10, 0, 0, 100], [1e5, 0]
    port = {"is_up": True, "watched_seconds": life}
    whole = {
        "parts": [part | {"world_size": nodes * RANKS, "outline": outline, "ranks": ranks}],
        "ports": [
            port | {"name": f"mlx5_{n}/1", "slices": slices(sent, sent)} for n in range(PORTS)
        ],
        "sockets": slices(chatter, chatter),
    }
    return json.dumps(whole, separators=(",", ":")).encode()


async def answer(body: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    await reader.readuntil(b"\r\n\r\n")
    writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
    await writer.drain()
    writer.close()


async def measure(steadyd: Path, bodies: list[bytes], slow: int, arguments: Any) -> list[float]:
    servers = [await asyncio.start_server(partial(answer, it), "127.0.0.1", 0) for it in bodies]
    nodes = [f"127.0.0.1:{server.sockets[0].getsockname()[1]}" for server in servers]
    flags = [f"--nodes={','.join(nodes)}", f"--workload={JOB}", f"--since={arguments.since}"]
    times = []
    for _ in range(arguments.rounds):
        started, used = time.perf_counter(), cpu_seconds()
        command = await asyncio.create_subprocess_exec(
            steadyd, "why", *flags, "--json", stdout=asyncio.subprocess.PIPE
        )
        output, _errors = await command.communicate()
        times.append(time.perf_counter() - started)
        why = json.loads(output)
        print(f"{times[-1]:.2f} s, {cpu_seconds() - used:.2f} s of CPU: {why['headline']}")
        culprit = why["culprit"] and (why["culprit"]["node"], why["culprit"]["rank"])
        if why["nodes"] != nodes or culprit != (nodes[slow], slow * RANKS + SLOW_RANK):
            sys.exit(f"wrong: all answered, and rank {slow * RANKS + SLOW_RANK} is the slow one")
    return times


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--nodes", type=int, default=256)
    parser.add_argument(
        "--hours", type=float, default=24, help="the run's age; 24 is the most kept"
    )
    parser.add_argument("--since", default="15m", help="the window that is asked about")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    count, slow = arguments.nodes, arguments.nodes * 2 // 3
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with public_directory() as programs:
        build_standin(programs)
        steadyd = Path(shutil.copyfile(binary(), programs / "steadyd"))
        steadyd.chmod(0o755)
        late, waiting = real_replies(steadyd, programs)
        life = arguments.hours * 3600
        bodies = [stretched(late if n == slow else waiting, n, count, life) for n in range(count)]
        slices = len(json.loads(bodies[0])["sockets"])
        megabytes = sum(map(len, bodies)) / 1e6
        print(
            f"{count} replies, {megabytes:.1f} MB in all, with about {slices} slices for each rank"
        )
        times = asyncio.run(measure(steadyd, bodies, slow, arguments))
    is_met = max(times) < MOST_SECONDS
    print(
        f"Median {statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f}), "
        f"at a load average of {os.getloadavg()[0]:.1f}. "
        f"The target of {MOST_SECONDS} s is {'met' if is_met else 'missed'}."
    )
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
