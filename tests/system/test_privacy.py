"""Places in a job's code go over TCP only to local or authenticated callers."""

import ctypes
import fcntl
import json
import os
import re
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Daemon
from test_tls import PASSWORD, USERS

CLONE_NEWNET, SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP = 0x40000000, 0x8914, 0x8916, 1
# Only the loopback device of the test's own network has it.
STRANGER = "192.0.2.1"
PLACE = "keep_secret (launch.py:88)"


def enter_a_network_of_our_own():
    """For this thread, and for what it starts."""
    assert ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) == 0, ctypes.get_errno()
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        address = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(STRANGER))
        fcntl.ioctl(control, SIOCSIFADDR, address)


def say_that_we_save(node):
    row = {"activity": "checkpoint", "seconds": 1, "place": ["keep_secret", "launch.py", 88]}
    message = {"v": 1, "profile": {"sampled": True, "recent": [row]}}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        path = node.flags["--path.runtime"] / "reporter.sock"
        sender.sendto(json.dumps(message).encode(), os.fspath(path))


@pytest.mark.parametrize(
    ("guard", "is_shown"), [("nothing", False), ("a password", True), ("the key", True)]
)
def test_a_stranger_gets_the_answer_without_its_lines(node, guard, is_shown):
    flags = ["--web.listen-address=127.0.0.1:19841"]
    if guard == "a password":
        flags.append(f"--web.config.file={node.write('web.yml', USERS)}")
    node.env["STEADYD_WEB__SHARE_CODE_LOCATIONS"] = str(guard == "the key").lower()
    node.load_scenario("no-driver")

    def get(source, route):
        command = ["curl", "-sf", "--noproxy", "*", "--interface", source, "-u", f"ops:{PASSWORD}"]
        url = f"http://127.0.0.1:19841{route}"
        return subprocess.run([*command, url], capture_output=True, text=True).stdout

    def ask():
        enter_a_network_of_our_own()
        with Daemon(node.command("run", *flags), env=node.env) as daemon:
            daemon.wait_until("readiness", lambda: get("127.0.0.1", "/-/ready"))
            daemon.wait_until(
                "the place",
                lambda: say_that_we_save(node) or PLACE in get("127.0.0.1", "/api/v1/why"),
            )
            assert PLACE in re.sub(r"\s+", " ", node.run("why").stdout)
            return get(STRANGER, "/api/v1/why"), get("127.0.0.1", "/metrics")

    with ThreadPoolExecutor(1) as thread:
        why, metrics = thread.submit(ask).result()
    assert "checkpoint" in {incident["cause"] for incident in json.loads(why)["incidents"]}
    assert (PLACE in why, "keep_secret" in why, "launch.py" in why) == (is_shown,) * 3
    assert "steadyd_checkpoints_total" in metrics and "launch.py" not in metrics
