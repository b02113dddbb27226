"""What `why --nodes` does with TLS, passwords, and nodes that are silent or talk rubbish."""

import json
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import pytest

from fleet import mocks
from harness import Prometheus, Server, free_address
from harness.populate import add_jobs, add_process
from harness.tls import MUTUAL, PASSWORD, TLS, issue_all, start_secured

pytestmark = pytest.mark.slow

TRUST = {"ca_file": "ca.crt"}
CERTIFICATE = {"cert_file": "client.crt", "key_file": "client.key"}
LOGIN = {"basic_auth": {"username": "ops", "password": PASSWORD}}
# At bcrypt's lowest cost, so that a busy machine checks it before the deadline.
USERS = "basic_auth_users:\n  ops: $2y$04$g2.cL.lt5WBXemq4LdJ5U.7fogbKyJnFfkc0Ec3Iu9u8wHT95xNIC\n"
REPLY_MIB = 4
HEAD = b"HTTP/1.1 200 OK\r\n"
# It would set the title, clear the screen in two ways, and reverse what follows.
ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b2J\r\x08\u202e"
NOT_TEXT = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")
# A child's peak memory starts at its parent's size, so this small parent stands in for pytest.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def busy(node):
    """Has Slurm job 0 on its first GPU."""
    node.load_snapshot("6.12-memhigh-after")
    add_process(node, 1000, "python")
    add_jobs(node, [[1000]])
    return node


@pytest.fixture
def daemon(busy):
    daemon = busy.start()
    daemon.wait_until("the job's ranks", lambda: '"pid"' in daemon.get("/api/v1/parts"))
    return daemon


def config(node, name, **sections):
    # JSON is YAML.
    return node.write(name, json.dumps(sections))


def ask(node, nodes, *flags):
    """The exit status and the answer."""
    done = node.run("why", f"--nodes={','.join(nodes)}", "--json", *flags)
    assert PASSWORD not in done.stdout + done.stderr
    return done.returncode, json.loads(done.stdout)


def test_tls_a_client_certificate_and_a_password_are_all_needed(busy, stack):
    issue_all(busy.root)
    daemon = stack.enter_context(start_secured(busy, MUTUAL + USERS))
    daemon.wait_until("readiness", lambda: busy.run("why").returncode == 0)
    busy.write("password", f"{PASSWORD}\n")
    from_file = {"basic_auth": {"username": "ops", "password_file": "password"}}
    guess = {"basic_auth": {"username": "ops", "password": "guess"}}
    stranger = {"cert_file": "stranger.crt", "key_file": "stranger.key"}
    full = TRUST | CERTIFICATE
    for case, tls, login, error in [
        ("everything", full, LOGIN, None),
        ("the password in a file", full, from_file, None),
        ("no password", full, {}, "wants a password"),
        ("a wrong password", full, guess, "wants a password"),
        ("the wrong authority", full | {"ca_file": "other-ca.crt"}, LOGIN, "UnknownIssuer"),
        ("the system's authorities", CERTIFICATE, LOGIN, "UnknownIssuer"),
        ("another name", full | {"server_name": "gpu.invalid"}, LOGIN, "not valid for name"),
        # In TLS 1.3 these come after the handshake, so a reset can overtake the alert.
        ("no certificate", TRUST, LOGIN, ""),
        ("a stranger's certificate", TRUST | stranger, LOGIN, ""),
        ("no TLS", None, {}, ""),
    ]:
        file = config(busy, "client.yml", tls_config=tls, **login)
        status, answer = ask(busy, [daemon.address], f"--http.config.file={file}")
        if error is None:
            assert (status, answer["nodes"]) == (0, [daemon.address]), (case, answer)
        else:
            assert (status, answer["unreachable"]) == (2, [daemon.address]), case
            assert error in answer["errors"][daemon.address], case


def test_prometheus_and_the_nodes_each_get_their_own_credentials(busy, stack, tmp_path):
    issue_all(busy.root)
    daemon = stack.enter_context(start_secured(busy, MUTUAL))
    scrape = {
        "job_name": "steadyd",
        "scheme": "https",
        "tls_config": {key: str(busy.root / name) for key, name in (TRUST | CERTIFICATE).items()},
        "static_configs": [{"targets": [daemon.address], "labels": {"instance": "gpu.invalid"}}],
    }
    file = tmp_path / "prometheus.yml"
    file.write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [scrape]}))
    address, web = free_address(), busy.write("prometheus-web.yml", TLS + USERS)
    flags = [f"--config.file={file}", f"--storage.tsdb.path={tmp_path}", f"--web.config.file={web}"]
    prometheus = stack.enter_context(
        Server(["prometheus", *flags, f"--web.listen-address={address}"], address)
    )
    query = ["curl", "--silent", "--noproxy", "*", "--cacert", busy.root / "ca.crt"]
    query += [
        "--user",
        f"ops:{PASSWORD}",
        f"https://{address}/api/v1/query?query=steadyd_workload_info",
    ]
    prometheus.wait_until(
        "the job", lambda: b'"group"' in subprocess.run(query, capture_output=True).stdout
    )
    for_nodes = config(busy, "nodes.yml", tls_config=TRUST | CERTIFICATE)
    why = ["why", f"--prometheus=https://{address}", "--workload=0", "--json"]
    why.append(f"--http.config.file={for_nodes}")

    def with_config(**sections):
        return busy.run(*why, f"--prometheus.config.file={config(busy, 'own.yml', **sections)}")

    done = with_config(tls_config=TRUST, **LOGIN)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["nodes"] == ["gpu.invalid"]
    done = with_config(tls_config=TRUST)
    assert done.returncode == 2 and "wants a password" in done.stderr, done.stderr


def test_the_password_for_prometheus_does_not_go_to_the_nodes(node, daemon, stack, tmp_path):
    asked = []

    def behave(request):
        asked.append((request.path, request.headers["Authorization"]))
        request.reply(daemon.get(request.path), **{"Content-Type": "text/plain; version=0.0.4"})

    target = stack.enter_context(mocks.mock(behave))
    prometheus = stack.enter_context(Prometheus(tmp_path, [target]))
    prometheus.wait_for("steadyd_workload_info")
    file = config(node, "own.yml", **LOGIN)
    done = node.run("why", f"--prometheus={prometheus.address}", f"--prometheus.config.file={file}")
    assert done.returncode == 0, done.stderr
    assert [secret for path, secret in asked if path != "/metrics"] == [None]


@pytest.mark.parametrize("flag", ["--nodes=", "--nodes=https://", "--prometheus=http://"])
def test_a_password_in_an_address_is_refused_and_not_repeated(node, flag):
    asked = []
    with mocks.mock(asked.append) as address:
        done = node.run("why", f"{flag}ops:sesame@{address}")
    assert (done.returncode, done.stdout, asked) == (2, "", [])
    assert "config.file" in done.stderr and "sesame" not in done.stderr


def test_a_password_is_not_sent_in_the_clear_when_tls_is_configured(node):
    issue_all(node.root)
    file, asked = config(node, "client.yml", tls_config=TRUST, **LOGIN), []
    with mocks.mock(asked.append) as address:
        status, _ = ask(node, [f"http://{address}"], f"--http.config.file={file}")
    assert (status, asked) == (2, [])


def test_silent_nodes_are_listed_and_wait_out_one_deadline_together(node, daemon, stack):
    behaviours = [
        *[mocks.never_answers] * 5,
        mocks.endless(HEAD + b"X-Slow: ", b"a", pause=0.2),
        mocks.endless(HEAD + b"Content-Length: 100000\r\n\r\n", b" ", pause=0.2),
    ]
    silent = [stack.enter_context(mocks.mock(each)) for each in behaviours]
    # One never accepts, so it leaves a TLS handshake unanswered, and one does not listen.
    deaf, closed = (stack.enter_context(socket.socket()) for _ in range(2))
    for each in (deaf, closed):
        each.bind(("127.0.0.1", 0))
    deaf.listen()
    silent.append(f"https://127.0.0.1:{deaf.getsockname()[1]}")
    refuses = f"127.0.0.1:{closed.getsockname()[1]}"

    started = time.monotonic()
    status, answer = ask(node, [*silent, refuses, daemon.address])
    # The promise is 5 s. A busy machine can add to that, but not as much as a second deadline.
    assert time.monotonic() - started < 8
    assert (status, answer["nodes"], answer["run"]) == (0, [daemon.address], "Slurm job 0")
    assert answer["unreachable"] == [*silent, refuses]
    assert "refused" in answer["errors"][refuses]
    for address in silent:
        assert float(re.fullmatch(r"no answer in (.+) s", answer["errors"][address])[1]) < 5


def test_the_exit_status_is_2_if_none_answered(node):
    with mocks.mock(lambda request: request.reply("starting", 503)) as address:
        done = node.run("why", f"--nodes={address}")
        status, answer = ask(node, [address])
    assert (done.returncode, done.stdout) == (2, "")
    assert f"no node answered: {address} (503" in done.stderr
    assert (status, answer["nodes"], answer["unreachable"]) == (2, [], [address])


def test_rubbish_is_bounded_and_spoils_no_other_answer(node, daemon, stack):
    real = json.loads(daemon.get("/api/v1/parts"))
    [part] = real["parts"]
    followed = []
    elsewhere = stack.enter_context(mocks.mock(followed.append))

    def sends(body, *status, **headers):
        return lambda request: request.reply(body, *status, **headers)

    def sends_parts(*parts):
        return sends(json.dumps({"parts": parts}))

    megabyte = b" " * (1 << 20)
    cases = {
        "no HTTP": (lambda request: request.wfile.write(bytes(range(256))), ""),
        "nothing": (lambda _: None, ""),
        "a web page": (sends("<html>router</html>"), "not that of a steadyd"),
        "other JSON": (sends('{"status": "ok"}'), "not that of a steadyd"),
        "no UTF-8": (sends(b'{"parts": [{"title": "\xff"}]}'), "not that of a steadyd"),
        "deep JSON": (sends('{"parts": [{"labels": ' + "[" * 100_000), "not that of a steadyd"),
        "no such route": (sends("?", 404), "404"),
        "a long error": (sends("x" * 1_000_000, 500), "500"),
        "cut short": (sends("{", **{"Content-Length": "99"}), "cut short"),
        "an endless body": (mocks.endless(HEAD + b"\r\n", megabyte), "is over"),
        "endless chunks": (
            mocks.endless(
                HEAD + b"Transfer-Encoding: chunked\r\n\r\n", b"100000\r\n%s\r\n" % megabyte
            ),
            "is over",
        ),
        "an endless header": (mocks.endless(HEAD + b"X-Long: ", b"a" * 65536), "too large"),
        "a redirect": (sends("", 307, Location=f"http://{elsewhere}/api/v1/parts"), "307"),
        "too many workloads": (sends_parts(*[part] * 100), "impossible figures"),
        "absurd seconds": (sends_parts(part | {"outline": {"held_seconds": 1e300}}), "impossible"),
    }
    nodes = {case: stack.enter_context(mocks.mock(it)) for case, (it, _) in cases.items()}
    status, answer = ask(node, [daemon.address, *nodes.values()])
    assert (status, answer["nodes"], answer["run"]) == (0, [daemon.address], "Slurm job 0")
    assert answer["unreachable"] == list(nodes.values())
    for case, (_, expected) in cases.items():
        error = answer["errors"][nodes[case]]
        assert expected in error and "no answer in" not in error and len(error) < 300, (case, error)
    assert followed == []


def peak_mib(node, nodes):
    """The most memory that asking takes, and the answer."""
    command = [sys.executable, "-c", METER, *node.command("why", f"--nodes={','.join(nodes)}")]
    done = subprocess.run(
        [*command, "--json"], env=node.env, capture_output=True, text=True, timeout=60
    )
    peak = int(done.stderr.split()[-1]) // 1024
    print(f"it took {peak} MiB")
    return peak, json.loads(done.stdout)


def test_nodes_that_send_without_end_cost_only_their_limit(node, daemon, stack):
    endless = mocks.endless(HEAD + b"\r\n", b" " * (1 << 20))
    nodes = [stack.enter_context(mocks.mock(endless)) for _ in range(8)]
    peak, answer = peak_mib(node, [daemon.address, *nodes])
    assert answer["nodes"] == [daemon.address]
    assert all("is over" in answer["errors"][each] for each in nodes)
    assert peak < 32 + 2 * REPLY_MIB * len(nodes)


def test_a_reply_that_swells_as_it_is_parsed_is_bounded(node, daemon, stack):
    empty_parts = b'{"parts":[%s{}]}' % (b"{}," * ((REPLY_MIB << 20) // 3 - 10))
    address = stack.enter_context(mocks.mock(lambda request: request.reply(empty_parts)))
    peak, answer = peak_mib(node, [daemon.address, address])
    assert answer["nodes"] == [daemon.address]
    assert not re.search("is over|no answer in", answer["errors"][address])
    assert peak < 100


@pytest.mark.deadline
def test_sigterm_ends_the_wait_for_a_node_that_dribbles(node):
    asked = threading.Event()

    def dribble(request):
        asked.set()
        mocks.endless(HEAD + b"Content-Length: 100000\r\n\r\n", b" ", pause=0.2)(request)

    with mocks.mock(dribble) as address:
        command = node.command("why", f"--nodes={address}")
        with subprocess.Popen(command, env=node.env) as process:
            assert asked.wait(60)
            process.terminate()
            assert process.wait(2) == -signal.SIGTERM


@pytest.mark.parametrize("words", [ESCAPES, "long " * 20_000], ids=["escapes", "long"])
@pytest.mark.parametrize("count", [1, 2], ids=["one-node", "two-nodes"])
def test_a_nodes_words_are_only_ever_a_little_text(node, daemon, stack, words, count):
    reply, said = json.loads(daemon.get("/api/v1/parts")), f"marker{words}"
    [part] = reply["parts"]
    part |= dict.fromkeys(["workload", "title", "hardware"], said) | {"world_size": 2}
    finding = dict.fromkeys(["subject", "summary", "evidence", "fix"], said)
    part["outline"]["findings"] = [finding | {"id": "hang", "severity": "critical"}]
    part["outline"]["death"] = said
    part["ranks"][0]["position"] |= dict.fromkeys(["whereabouts", "fix", "collective"], said)
    behaviours = [
        *[lambda request: request.reply(json.dumps(reply))] * count,
        lambda request: request.reply(said, 500),
        lambda request: request.reply(json.dumps({"parts": said})),
    ]
    nodes = [stack.enter_context(mocks.mock(each)) for each in behaviours]

    def output(nodes, *flags):
        # As bytes, since reading text would hide a carriage return.
        command = node.command("why", f"--nodes={','.join(nodes)}", *flags)
        done = subprocess.run(command, env=node.env, capture_output=True, timeout=60)
        return (done.stdout + done.stderr).decode()

    assert json.loads(output(nodes, "--json"))["nodes"] == nodes[:count]
    for text in (output(nodes), output(nodes[count:])):
        assert "marker" in text and not NOT_TEXT.findall(text)
        assert len(text) < 30_000
    # JSON may carry them, but not raw.
    assert not NOT_TEXT.findall(output(nodes, "--json"))
