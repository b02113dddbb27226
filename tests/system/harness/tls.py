"""Certificates, and a daemon with a --web.config.file."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .node import Daemon, Node

PASSWORD = "open sesame"
USERS = "basic_auth_users:\n  ops: $2y$10$g2.cL.lt5WBXemq4LdJ5U.3ILGEILyzsKkzcyp0UFE2f55C4RbbpO\n"
TLS = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n"
MUTUAL = TLS + "  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: ca.crt\n"


def issue(directory: Path, name: str, signer: str | None = None) -> None:
    command = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
    if signer:
        command += ["-CA", f"{signer}.crt", "-CAkey", f"{signer}.key"]
        command += [
            "-addext",
            "basicConstraints=CA:FALSE",
            "-addext",
            "subjectAltName=IP:127.0.0.1",
        ]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    (directory / f"{name}.key").chmod(0o644)


def issue_all(directory: Path) -> None:
    """`ca` signs `server` and `client`, and `other-ca` signs `stranger`."""
    for name in ("ca", "other-ca"):
        issue(directory, name)
    for name, signer in [("server", "ca"), ("client", "ca"), ("stranger", "other-ca")]:
        issue(directory, name, signer)


@contextmanager
def start_secured(node: Node, config: str) -> Iterator[Daemon]:
    """Starts the daemon with a web config, and gives it when it listens."""
    path = node.write("web.yml", config)
    # Prometheus's own checker agrees that this is the format that people have.
    subprocess.run(["promtool", "check", "web-config", path], check=True)
    flags = ["--web.listen-address=127.0.0.1:0", f"--web.config.file={path}"]
    with Daemon(node.command("run", *flags), env=node.env) as daemon:
        listening = re.compile(r"listening on https?://([\d.:]+)")
        daemon.address = daemon.wait_until("its port", lambda: listening.search(daemon.log()))[1]
        yield daemon
