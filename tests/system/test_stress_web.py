"""Crowds of clients, good and bad."""

import gzip
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Metrics, wait_until
from stress.clients import Crowd, request, response
from stress.health import assert_fresh, healed
from stress.jobs import busy_node
from stress.processes import descriptors, heap_kib, seconds_to_stop

pytestmark = pytest.mark.deadline

HALF_SENT = b"GET /metrics HTTP/1.1\r\nCookie: " + b"x" * 12_000


@pytest.fixture
def daemon(node):
    busy_node(node)
    daemon = node.start()
    healed(daemon)
    return daemon


def loiter(crowd, count):
    for number in range(count):
        crowd.connect(HALF_SENT if number % 2 else b"")


def scrape_at_once(crowd, count):
    """Every request is sent before any answer is read."""
    clients = [crowd.connect() for _ in range(count)]
    for number, client in enumerate(clients):
        client.sendall(request("/metrics", *["Accept-Encoding: gzip"] * (number % 2)))
    for number, client in enumerate(clients):
        status, body = response(client)
        text = gzip.decompress(body) if number % 2 else body
        assert (status, text.count(b"\nsteadyd_gpu_up{"), text[-1:]) == (200, 4, b"\n")


def test_200_scrapes_at_once_succeed_beside_500_idle_and_half_sent_connections(daemon):
    with Crowd(daemon.address) as crowd:
        loiter(crowd, 500)
        started = time.monotonic()
        scrape_at_once(crowd, 200)
        print(f"200 scrapes took {time.monotonic() - started:.2f} s")
        assert_fresh(daemon)
        assert seconds_to_stop(daemon.process) < 2


def test_memory_and_descriptors_come_back_after_a_crowd(daemon):
    pid = daemon.process.pid
    before, held = heap_kib(pid), descriptors(pid)
    with Crowd(daemon.address) as crowd:
        loiter(crowd, 500)
        scrape_at_once(crowd, 200)
        peak = heap_kib(pid)
    wait_until("its descriptors", lambda: descriptors(pid) <= held + 1)
    wait_until(f"{peak} KiB to fall to {before}", lambda: heap_kib(pid) < before + 1024, timeout=30)
    print(f"{before} KiB, then {peak}, then {heap_kib(pid)}")


def test_silent_connections_cannot_displace_a_scrapers(daemon):
    with Crowd(daemon.address) as crowd:
        scraper = crowd.connect(request())
        assert response(scraper)[0] == 200
        loiter(crowd, 1500)
        # Connections are accepted in order, so this one's answer comes after all that.
        assert response(crowd.connect(request()))[0] == 200
        scraper.sendall(request())
        assert response(scraper)[0] == 200


def test_oversized_requests_are_refused_and_never_held(daemon):
    big, before = "x" * (4 << 20), heap_kib(daemon.process.pid)
    for sent, statuses in [
        (request(f"/{big}"), {414, 431}),
        (request("/metrics", f"Cookie: {big}"), {431}),
        (request("/metrics", *(f"X-{number}: 1" for number in range(1000))), {431}),
        (b"POST /metrics HTTP/1.1\r\nContent-Length: 999999999999\r\n\r\n" + big.encode(), {405}),
    ]:
        with Crowd(daemon.address) as crowd:
            for _ in range(10):
                assert response(crowd.connect(sent))[0] in statuses
            assert heap_kib(daemon.process.pid) < before + 2048
    assert_fresh(daemon)


def test_clients_that_never_read_cannot_fill_the_kernels_memory(daemon):
    """The kernel charges it to the daemon's cgroup, whose limit is 512 MiB."""
    with Crowd(daemon.address) as crowd:
        for _ in range(50):
            crowd.connect(request() * 200)
        seen = [0]

        def settled():
            assert_fresh(daemon)
            seen.append(crowd.unread_bytes())
            return seen[-1] == seen[-2] > 0

        wait_until("the queues to fill", settled)
        print(f"{seen[-1] // 50 >> 10} KiB a connection")
        assert seen[-1] / 50 * 512 < 128 << 20


def test_clients_that_ask_without_pause_hold_up_neither_a_scrape_nor_sigterm(daemon):
    def drain(client):
        try:
            while client.recv(1 << 20):
                pass
        except OSError:
            pass

    costly = request("/api/v1/report", "Accept-Encoding: gzip")
    with ThreadPoolExecutor(100) as pool, Crowd(daemon.address) as crowd:
        try:
            clients = [crowd.connect(request("/-/healthy")) for _ in range(100)]
            assert {response(client)[0] for client in clients} == {200}
            for client in clients:
                client.sendall(costly * 500)
                pool.submit(drain, client)
            started = time.monotonic()
            status, body = response(crowd.connect(request()))
            seconds = time.monotonic() - started
            print(f"a scrape took {seconds:.2f} s")
            assert (status, Metrics(body.decode()).state("vmstat")) == (200, "ok")
            assert seconds < 10, "Prometheus would have given up"
            assert seconds_to_stop(daemon.process) < 2
        finally:
            daemon.process.kill()
