"""TLS and passwords from --web.config.file, with real clients."""

import base64
import contextlib
import http.client
import json
import ssl
import threading
from urllib.parse import urlencode

import pytest

from harness import Server, free_address
from harness.tls import MUTUAL, PASSWORD, TLS, USERS, issue, issue_all, start_secured

pytestmark = pytest.mark.deadline

ROUTES = ["/", "/metrics", "/api/v1/report", "/api/v1/why", "/-/healthy", "/-/ready", "/nowhere"]


@pytest.fixture
def secured(node):
    issue_all(node.root)
    with contextlib.ExitStack() as stack:
        yield lambda config: stack.enter_context(start_secured(node, config))


def status(daemon, root=None, path="/metrics", client=None, password=None):
    """The status of one request, over TLS if `root` holds the certificates. None if refused."""
    if root:
        context = ssl.create_default_context(cafile=root / "ca.crt")
        if client:
            context.load_cert_chain(root / f"{client}.crt", root / f"{client}.key")
        connection = http.client.HTTPSConnection(daemon.address, context=context, timeout=60)
    else:
        connection = http.client.HTTPConnection(daemon.address, timeout=60)
    secret = base64.b64encode(f"ops:{password}".encode()).decode()
    with contextlib.closing(connection):
        try:
            connection.request(
                "GET", path, headers={"Authorization": f"Basic {secret}"} if password else {}
            )
            return connection.getresponse().status
        except (OSError, http.client.HTTPException):
            return None


@pytest.mark.parametrize("config", [MUTUAL, TLS + USERS], ids=["certificate", "password"])
def test_prometheus_scrapes_with_its_credentials_and_not_without(node, secured, tmp_path, config):
    daemon = secured(config)
    trust = {"ca_file": str(node.root / "ca.crt")}
    own = {"cert_file": str(node.root / "client.crt"), "key_file": str(node.root / "client.key")}
    job = {"scheme": "https", "static_configs": [{"targets": [daemon.address]}]}
    login = {"basic_auth": {"username": "ops", "password": PASSWORD}}
    jobs = [
        {**job, **login, "job_name": "with", "tls_config": trust | own},
        {**job, "job_name": "without", "tls_config": trust},
    ]
    timing = {"scrape_interval": "2s", "scrape_timeout": "2s"}
    (tmp_path / "p.yml").write_text(json.dumps({"global": timing, "scrape_configs": jobs}))
    address = free_address()
    command = ["prometheus", f"--config.file={tmp_path}/p.yml", f"--web.listen-address={address}"]
    with Server([*command, f"--storage.tsdb.path={tmp_path}"], address) as prometheus:

        def jobs_with(query):
            answer = json.loads(prometheus.get(f"/api/v1/query?{urlencode({'query': query})}"))
            return {row["metric"]["job"] for row in answer["data"]["result"]}

        prometheus.wait_until("a refusal", lambda: "without" in jobs_with("up == 0"))
        assert prometheus.wait_until("a scrape", lambda: jobs_with("steadyd_build_info")) == {
            "with"
        }


def test_every_route_is_covered_and_why_still_works(node, secured):
    daemon = secured(MUTUAL + USERS)
    daemon.wait_until(
        "readiness", lambda: status(daemon, node.root, "/-/ready", "client", PASSWORD) == 200
    )
    for path in ROUTES:
        assert status(daemon, node.root, path, "client", PASSWORD) == (
            404 if path == "/nowhere" else 200
        )
        assert status(daemon, node.root, path, "client") == 401
        assert status(daemon, node.root, path, "client", "guess") == 401
        assert status(daemon, node.root, path, "stranger", PASSWORD) is None
        assert status(daemon, node.root, path, None, PASSWORD) is None
        assert status(daemon, None, path, None, PASSWORD) is None
    why = node.run("why")
    assert (why.returncode, why.stderr) == (0, "")


def test_a_renewed_certificate_is_picked_up_and_a_broken_file_is_not(node, secured):
    daemon = secured(TLS)

    def served():
        host, port = daemon.address.split(":")
        return ssl.get_server_certificate((host, int(port)))

    issue(node.root, "server", "ca")
    renewed = (node.root / "server.crt").read_text()
    daemon.wait_until("the new certificate", lambda: served() == renewed)
    node.write("web.yml", "")
    daemon.wait_until("the complaint", lambda: "TLS on or off needs a restart" in daemon.log())
    assert (status(daemon, node.root), status(daemon)) == (200, None)


@pytest.mark.parametrize("command", ["run", "config check"])
def test_a_bad_file_never_falls_back_to_plain_http(node, secured, command):
    for config, expected in [
        (TLS + "  curve_preferences: [X25519]\n", "unsupported key `curve_preferences`"),
        (TLS.replace("server.key", "client.key"), "cannot be used together"),
        (TLS.replace("server.crt", "gone.crt"), "gone.crt"),
        (TLS + "  client_ca_file: ca.crt\n", "does nothing without client_auth_type"),
    ]:
        flags = [
            f"--web.config.file={node.write('web.yml', config)}",
            "--web.listen-address=127.0.0.1:0",
        ]
        result = node.run(*command.split(), *flags)
        assert result.returncode == 2 and expected in result.stderr, result.stderr


def test_wrong_passwords_do_not_hold_up_a_scrape(secured):
    daemon = secured(USERS)
    assert status(daemon, password=PASSWORD) == 200
    answers = []
    guessers = [
        threading.Thread(target=lambda n=n: answers.append(status(daemon, password=f"guess {n}")))
        for n in range(100)
    ]
    for guesser in guessers:
        guesser.start()
    daemon.wait_until("a first refusal", lambda: answers)
    assert status(daemon, password=PASSWORD) == 200
    # The scrape overtook the guesses that were queued before it.
    assert len(answers) < 50 and set(answers) == {401}
    daemon.stop()
    for guesser in guessers:
        guesser.join()
