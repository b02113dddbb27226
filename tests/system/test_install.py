"""The packages, and the units under a real systemd."""

import json
import re
import subprocess
import tarfile

import pytest

from harness import ROOT
from packages import HISTORY, HISTORY_IS, SWAPPINESS, build, node_with_a_job

pytestmark = pytest.mark.guest

# The guest has no kernel modules, and nothing to load an AppArmor profile with.
DOCKER = {"storage-driver": "vfs", "bridge": "none", "iptables": False}
DOCKER_RUN = "docker run --detach --network=none --security-opt=apparmor=unconfined"


def output(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def dist(steadyd, tmp_path_factory):
    return build(steadyd, tmp_path_factory.mktemp("dist"), "1.0.0")


def test_the_binary_needs_no_glibc_after_2_17(steadyd):
    versions = re.findall(r"GLIBC_2\.(\d+)", output("objdump", "-T", steadyd))
    assert 0 < max(map(int, versions)) <= 17


def test_every_format_carries_the_same_things(dist):
    assert output("sha256sum", "-c", "SHA256SUMS", cwd=dist).count(": OK") == 3
    with tarfile.open(dist / "steadyd-1.0.0-x86_64.tar.gz") as tarball:
        listings = ["\n".join(tarball.getnames())]
    listings.append(output("dpkg-deb", "-c", dist / "steadyd_1.0.0_amd64.deb"))
    rpm = ["rpm", "--dbpath", dist / "rpmdb", "-qp", dist / "steadyd-1.0.0-1.x86_64.rpm"]
    listings.append(output(*rpm, "--list"))
    for listing in listings:
        for wanted in [
            "/usr/bin/steadyd",
            "/etc/steadyd/steadyd.toml",
            "/systemd/system/steadyd.service",
            "/systemd/system/steadyd-enforce.service",
            "/man1/steadyd.1.gz",
            "/man1/steadyd-enforce.1.gz",
            "/completions/steadyd",
            "/usr/share/steadyd/alerts/",
            "/usr/share/steadyd/alerts/compat/dcgm-exporter.yml",
            "/usr/share/steadyd/dashboards/",
            "/usr/share/steadyd/slurm/prolog.sh",
            "/usr/share/steadyd/slurm/healthcheck.sh",
        ]:
            assert wanted in listing
        assert "keeper" not in listing
    assert output(*rpm, "--configfiles").split() == ["/etc/steadyd/steadyd.toml"]


def test_lintian_finds_no_error(dist):
    command = ["lintian", "--allow-root", "--fail-on", "error", dist / "steadyd_1.0.0_amd64.deb"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(("unit", "most"), [("steadyd", 35), ("steadyd-enforce", 25)])
def test_the_unit_is_confined(unit, most):
    command = ["systemd-analyze", "security", "--offline=true", f"--threshold={most}"]
    assert "Overall exposure" in output(*command, ROOT / f"systemd/{unit}.service")


@pytest.fixture(scope="module")
def node(dist, steadyd, standin_dir, tmp_path_factory):
    """The .deb installed beside a job of another user. The tests below are one story, in order."""
    later = build(steadyd, tmp_path_factory.mktemp("later"), "1.0.1")
    debs = {
        "/opt/first.deb": dist / "steadyd_1.0.0_amd64.deb",
        "/opt/later.deb": later / "steadyd_1.0.1_amd64.deb",
    }
    with node_with_a_job(debs, standin_dir) as installed:
        installed.run("dpkg -i /opt/first.deb")
        yield installed


def test_installing_starts_monitoring_and_changes_no_setting(node):
    assert node.run("systemctl is-active steadyd").stdout.strip() == "active"
    assert node.run("systemctl is-enabled steadyd-enforce", check=False).stdout == "disabled\n"
    assert node.guest.read(SWAPPINESS) == "60\n"
    assert node.metrics().get("steadyd_policy_chosen") == 0


def test_every_source_works_inside_the_sandbox(node):
    node.run("echo '<4>NVRM: Xid (PCI:0000:10:00): 31, pid=1, name=x, fault' >/dev/kmsg")
    node.until_scraped('gpu_xid_errors_total.*xid="31"')
    node.until_scraped('workload_shm_used_bytes.workload="train.service"')
    message = json.dumps({"v": 1, "framework": "torch", "version": "2.6.0"})
    send = f"echo '{message}' | socat - UNIX-SENDTO:/run/steadyd/reporter.sock"
    node.run(send, user="user")
    node.until_scraped('reporter_messages_total.result="accepted". 1')
    # Compaction that a process asks for stalls it like any other.
    node.run("echo 1 >/proc/sys/vm/compact_memory")
    node.until_scraped('stall_duration_seconds_count.cause="compaction". [1-9]')

    metrics = node.metrics()
    sources = {series.labels["source"] for series in metrics.select("steadyd_source_state")}
    assert {"ebpf", "kmsg", "gpu", "workloads", "reporter", "history"} <= sources
    assert {source: metrics.state(source) for source in sources} == dict.fromkeys(sources, "ok")
    assert metrics.get("steadyd_workload_info", workload="train.service", user="alice") == 1
    assert "hunter2" not in metrics.text
    # The stand-in aborts if it cannot open this device, so the GPU source shows that it could.
    assert "CALLS=/dev/nvidia0" in node.guest.read(f"/proc/{node.pid('steadyd-gpu')}/environ")
    assert "train.service" in node.run("steadyd why", user="user").stdout


def test_a_user_that_only_nss_knows_is_named(node):
    # As with SSSD, the NSS module has to ask a service over a socket.
    node.run("systemd-run --unit tune --service-type exec -p DynamicUser=yes --uid carol sleep 1d")
    assert "carol" not in node.guest.read("/etc/passwd")
    with node.computing(node.pid("tune.service")):
        node.until_scraped('workload_info.workload="tune.service".*user="carol"')
        node.until("steadyd runs | grep tune.service")
        runs = json.loads(node.run("steadyd runs --json", user="user").stdout)["runs"]
        assert [run["user"] for run in runs if run["workload"] == "tune.service"] == ["carol"]
    node.run("systemctl stop tune")


@pytest.fixture
def docker(node):
    node.guest.write("/etc/docker/daemon.json", json.dumps(DOCKER))
    node.run("systemctl start docker && tar -C /usr/local -c bin/busybox | docker import - busybox")
    yield
    node.run("docker ps --quiet | xargs -r docker kill; systemctl stop 'docker.*' containerd")


@pytest.mark.usefixtures("docker")
def test_a_docker_container_is_named_and_told_if_its_shm_is_small(node):
    def start(name, options=""):
        started = node.run(f"{DOCKER_RUN} --name={name} {options} busybox /bin/busybox sleep 1d")
        return started.stdout[:12]

    cramped, roomy = start("cramped"), start("roomy", "--shm-size=8g")
    pids = node.run("docker inspect --format '{{.State.Pid}}' cramped roomy").stdout.split()
    with node.computing(*pids):
        node.until_scraped(f'workload_shm_size_bytes.workload="{roomy}"')
        node.until_scraped(f'finding.id="shm_small".*subject="{cramped}"')
        metrics = node.metrics()
        warned, content = (
            node.run(f"steadyd why --workload {name}", user="user").stdout
            for name in ("cramped", "roomy")
        )

    for workload, name, size in [(cramped, "cramped", 64 << 20), (roomy, "roomy", 8 << 30)]:
        assert metrics.get("steadyd_workload_info", workload=workload, container=name) == 1
        assert metrics.get("steadyd_workload_shm_size_bytes", workload=workload) == size
    small = metrics.select("steadyd_finding", id="shm_small")
    assert [each.labels["subject"] for each in small] == [cramped]
    assert "Container cramped's /dev/shm is only 64 MiB" in warned
    assert "--shm-size" in warned
    assert "container roomy" in content
    assert "/dev/shm" not in content


def test_only_the_keeper_and_its_worker_hold_capabilities(node):
    ptrace_and_read = 1 << 19 | 1 << 2
    assert node.capabilities("steadyd.service") == node.capabilities("steadyd-gpu") == {0}
    assert node.capabilities("steadyd-history") == {0}
    assert node.capabilities("steadyd-keeper") == {ptrace_and_read}
    assert node.capabilities("steadyd-jobs") == {ptrace_and_read}


def test_anyone_can_read_the_history_with_the_unit_stopped(node):
    assert node.metrics().get("steadyd_history_size_bytes") > 0
    job = node.pid("train.service")
    node.run("systemctl stop steadyd")
    try:
        modes = node.run(f"stat -c '%U %a' {HISTORY} {HISTORY}/history.db {HISTORY}/running")
        assert modes.stdout.splitlines() == ["steadyd 755", "steadyd 644", "steadyd 600"]
        # Anything in it would make the next boot an unclean one.
        assert node.guest.read(f"{HISTORY}/running") == ""
        assert "train.service" in node.run("steadyd runs", user="user").stdout
        assert "train.service" in node.run(f"steadyd why --run {job}", user="user").stdout
    finally:
        node.run("systemctl start steadyd")
    node.until_scraped(HISTORY_IS.format("ok"))
    assert not node.metrics().select("steadyd_unclean_reboot_timestamp_seconds")


def test_the_enforcer_reverts_drift_and_reloads_only_a_good_policy(node):
    node.run("echo 1 >/proc/sys/kernel/numa_balancing; systemctl enable --now steadyd-enforce")
    node.until(f"grep -x 10 {SWAPPINESS} && grep -x 0 /proc/sys/kernel/numa_balancing")
    node.until("grep -F '[defer]' /sys/kernel/mm/transparent_hugepage/defrag")
    node.until_scraped('setting_reverts_total.setting="vm.swappiness". 1')
    assert node.run("stat -c %U /var/lib/steadyd").stdout == "root\n"

    node.run("printf '[policy]\\nvm.swappiness = 5\\n' >>/etc/steadyd/steadyd.toml")
    node.run("systemctl reload steadyd steadyd-enforce")
    node.until_scraped('setting_info.setting="vm.swappiness",value="5",wanted="5"')
    node.guest.write("/etc/steadyd/conf.d/bad.toml", "[policy]\nvm.swappiness = 'lots'\n")
    assert node.run("systemctl reload steadyd-enforce", check=False).code != 0
    node.until("journalctl -u steadyd-enforce | grep bad.toml:2")
    node.run(f"rm /etc/steadyd/conf.d/bad.toml; echo 60 >{SWAPPINESS}")
    node.until(f"grep -x 5 {SWAPPINESS}")


def test_a_hold_releases_the_gpu(node):
    assert "does not hold the GPUs" in node.run("steadyd hold 10m").stdout
    assert node.run("pgrep -x steadyd-gpu", check=False).code == 1
    node.run("steadyd resume")
    node.until_scraped("gpu_up.* 1")


@pytest.mark.parametrize(
    "name",
    [
        *("steadyd-gpu", "steadyd-jobs", "steadyd-keeper", "steadyd-history"),
        *("steadyd.service", "steadyd-enforce.service"),
    ],
)
def test_a_killed_process_returns(node, name):
    directory = node.run("stat -c %i /run/steadyd").stdout
    before = node.pid(name)
    node.run(f"kill -9 {before}")
    current = f"systemctl show -P MainPID {name}" if "." in name else f"pgrep -x {name}"
    node.until(f"{current} | grep -vxE '0|{before}'")
    node.until_scraped('workload_shm_used_bytes.workload="train.service"')
    node.until_scraped(HISTORY_IS.format("ok"))
    assert node.run("stat -c %i /run/steadyd").stdout == directory


def test_an_upgrade_from_a_unit_that_kept_no_history_starts_one(node):
    node.run("sed -i /^StateDirectory/d /lib/systemd/system/steadyd.service")
    node.run(f"systemctl daemon-reload && systemctl stop steadyd && rm -r {HISTORY}")
    node.run("systemctl start steadyd")
    node.until_scraped(HISTORY_IS.format("unsupported"))
    node.run("dpkg -i /opt/first.deb")
    node.until_scraped(HISTORY_IS.format("ok"))
    node.until("steadyd runs | grep train.service")


def test_an_upgrade_keeps_the_config_the_journal_and_the_history(node):
    # From here on, only the store knows of this run.
    node.run("systemctl stop train && echo 'gpus = 1' >/opt/scenario")
    before = node.pid("steadyd.service")
    node.run("dpkg -i /opt/later.deb")
    node.until_scraped(HISTORY_IS.format("ok"))
    assert "train.service" in node.run("steadyd runs", user="user").stdout
    assert node.pid("steadyd.service") not in (before, "0")
    assert "vm.swappiness = 5" in node.guest.read("/etc/steadyd/steadyd.toml")
    assert "restored vm.swappiness from 5 to 60" in node.run("steadyd rollback").stdout


def test_a_removal_keeps_the_history_for_the_next_install(node):
    node.run("dpkg --remove steadyd && dpkg -i /opt/later.deb")
    node.until_scraped(HISTORY_IS.format("ok"))
    assert "train.service" in node.run("steadyd runs", user="user").stdout


def test_a_purge_leaves_nothing_running_and_no_file(node):
    node.run("rm -r /etc/systemd/system/steadyd.service.d && dpkg --purge steadyd")
    assert node.run("pgrep steadyd", check=False).code == 1
    assert (
        node.run("find /etc /usr /var/lib /run/steady* -name '*steadyd*'", check=False).stdout == ""
    )
