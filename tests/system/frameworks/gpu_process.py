"""The process that stands for a node's GPUs. gpus.py starts it: SOCKET SCENARIO COUNT.

Each connection is a stream, whose kernels run in order. Their times follow from the launches' own
timestamps, so a busy machine does not stretch them. Each line of input is answered with the
GPUs' history, as a line of JSON.
"""

import json
import os
import select
import socket
import sys
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic

# NVML's sampling period.
PERIOD = 1 / 6
# GPM gives the mean between two polls.
POLL_SECONDS = 1
IDLE_WATTS, SPINNING_WATTS, WORKING_WATTS = 100, 128, 600
BYTES_HELD = 20 << 30

Span = tuple[float, float]


@dataclass
class Gpu:
    # In order. The last kernels may still lie ahead.
    worked: list[Span] = field(default_factory=list)
    spun: list[Span] = field(default_factory=list)
    joules: float = 0

    def run(self, earliest: float, seconds: float) -> float:
        """Streams that share a GPU take turns. Gives the kernel's end."""
        if self.worked and self.worked[-1][1] >= earliest:
            began, ended = self.worked[-1]
            self.worked[-1] = began, ended + seconds
        else:
            self.worked.append((earliest, earliest + seconds))
        return self.worked[-1][1]


@dataclass(eq=False)
class Stream:
    connection: socket.socket
    pid: int
    gpu: Gpu
    # Commands that have not been given their time yet, as words.
    queue: deque[list[str]] = field(default_factory=deque)
    free_at: float = 0
    collectives: int = 0

    def arrival(self) -> float:
        """When the GPU reaches the first command of the queue."""
        return max(self.free_at, float(self.queue[0][1]))

    def collective(self) -> tuple[int, list[str]] | None:
        """The one that it waits in. Ranks meet only in the same one, at the same turn."""
        is_next = self.queue and self.queue[0][0] == "collective"
        return (self.collectives, self.queue[0][2:]) if is_next else None


class Gpus:
    def __init__(self, count: int) -> None:
        self.gpus = [Gpu() for _ in range(count)]
        self.streams: dict[socket.socket, Stream] = {}

    def open(self, connection: socket.socket) -> None:
        pid, index = map(int, connection.recv(64).split())
        connection.setblocking(False)
        self.streams[connection] = Stream(connection, pid, self.gpus[index])

    def read(self, connection: socket.socket) -> None:
        stream = self.streams[connection]
        try:
            while message := connection.recv(256):
                stream.queue.append(message.decode().split())
        except BlockingIOError:
            return
        except ConnectionError:
            pass
        if stream.collective() and stream.arrival() < monotonic():
            stream.gpu.spun.append((stream.arrival(), monotonic()))
        del self.streams[connection]
        connection.close()

    def advance(self) -> None:
        while any([self._advance(stream) for stream in self.streams.values()]):
            pass

    def _advance(self, stream: Stream) -> bool:
        match stream.queue[0] if stream.queue else None:
            case ["kernel", _, seconds]:
                stream.free_at = stream.gpu.run(stream.arrival(), float(seconds))
                stream.queue.popleft()
            case ["sync"] if stream.free_at <= monotonic():
                with suppress(ConnectionError):
                    stream.connection.send(b".")
                stream.queue.popleft()
            case ["collective", _, _, ranks]:
                met = [s for s in self.streams.values() if s.collective() == stream.collective()]
                if len(met) < int(ranks):
                    return False
                ended = max(each.arrival() for each in met)
                for each in met:
                    if each.arrival() < ended:
                        each.gpu.spun.append((each.arrival(), ended))
                    each.free_at, each.collectives = ended, each.collectives + 1
                    each.queue.popleft()
            case _:
                return False
        return True

    def syncs_due(self) -> list[float]:
        return [s.free_at for s in self.streams.values() if s.queue and s.queue[0] == ["sync"]]

    def _spins(self, gpu: Gpu, now: float) -> list[Span]:
        waiting = (s for s in self.streams.values() if s.gpu is gpu and s.collective())
        return gpu.spun + [(stream.arrival(), now) for stream in waiting]

    def history(self, now: float) -> list[list[list[Span]]]:
        return [[_until(gpu.worked, now), _until(self._spins(gpu, now), now)] for gpu in self.gpus]

    def scenario(self, then: float, now: float) -> str:
        """The stand-in's file, with means over the period."""
        lines = [f"gpus = {len(self.gpus)}"]
        for index, gpu in enumerate(self.gpus):
            working = _share(gpu.worked, then, now)
            spinning = min(_share(self._spins(gpu, now), then, now), 1 - working)
            watts = IDLE_WATTS + working * (WORKING_WATTS - IDLE_WATTS)
            watts += spinning * (SPINNING_WATTS - IDLE_WATTS)
            gpu.joules += watts * (now - then)
            worked = _share(gpu.worked, now - POLL_SECONDS, now)
            spun = min(_share(self._spins(gpu, now), now - POLL_SECONDS, now), 1 - worked)
            pids = [stream.pid for stream in self.streams.values() if stream.gpu is gpu]
            figures = {
                "memory_used": BYTES_HELD * len(pids),
                "utilization": 100 * (working + spinning),
                "memory_utilization": 40 * working,
                "power_mw": 1000 * watts,
                "energy_mj": 1000 * gpu.joules,
                "gpm.sm_utilization": 90 * worked + 12 * spun,
                "gpm.tensor": 50 * worked,
                "gpm.dram": 40 * worked,
            }
            lines += [f"gpu.{index}.{key} = {round(value)}" for key, value in figures.items()]
            if pids:
                held = ",".join(f"{pid}:{BYTES_HELD}" for pid in pids)
                lines.append(f"gpu.{index}.processes = {held}")
        return "".join(f"{line}\n" for line in lines)


def _until(spans: list[Span], now: float) -> list[Span]:
    return [(began, min(ended, now)) for began, ended in spans if began < now]


def _share(spans: list[Span], then: float, now: float) -> float:
    seconds = 0.0
    for began, ended in reversed(spans):
        if ended < then:
            break
        seconds += max(min(ended, now) - max(began, then), 0)
    return min(seconds / (now - then), 1)


def serve(listener: socket.socket, scenario: Path, gpus: Gpus) -> None:
    published = monotonic() - PERIOD
    while True:
        if (now := monotonic()) >= published + PERIOD:
            draft = scenario.with_suffix(".new")
            draft.write_text(gpus.scenario(published, now))
            draft.chmod(0o644)
            draft.rename(scenario)
            published = now
        patience = max(min([published + PERIOD, *gpus.syncs_due()]) - monotonic(), 0)
        ready = select.select([sys.stdin, listener, *gpus.streams], [], [], patience)[0]
        if listener in ready:
            gpus.open(listener.accept()[0])
        for connection in gpus.streams.keys() & ready:
            gpus.read(connection)
        gpus.advance()
        if sys.stdin in ready:
            if not sys.stdin.readline():
                return
            print(json.dumps(gpus.history(monotonic())), flush=True)


def main(path: str, scenario: str, count: str) -> None:
    # A real GPU does not wait for a CPU.
    with suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, 0, -15)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(path)
        os.chmod(path, 0o666)
        listener.listen()
        serve(listener, Path(scenario), Gpus(int(count)))


if __name__ == "__main__":
    main(*sys.argv[1:])
