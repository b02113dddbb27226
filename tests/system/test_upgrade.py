"""The upgrade from the .deb that the last release really built. One story, in order."""

import hashlib
import json
import subprocess
import time
from dataclasses import dataclass

import pytest

from harness import ROOT, Metrics
from lab.host import call
from packages import HISTORY, HISTORY_IS, SWAPPINESS, build, node_with_a_job, released_deb

pytestmark = [pytest.mark.guest, pytest.mark.full]

RELEASE = "12b507b6fc831c591ae491e4080d4d7cbcb40874"
UPGRADE = "apt-get install -y -o Dpkg::Options::=--force-confold ./steadyd_VERSION_amd64.deb"
UNITS = ("steadyd.service", "steadyd-enforce.service")
CONFIG = "/etc/steadyd/steadyd.toml"
DROP_IN = "/etc/steadyd/conf.d/site.toml"
STATE = "/var/lib/steadyd"
KEPT = (CONFIG, DROP_IN, f"{STATE}/journal.jsonl", f"{STATE}/hold.json")
NUMA_BALANCING = "/proc/sys/kernel/numa_balancing"
DEFRAG = "/sys/kernel/mm/transparent_hugepage/defrag"
SETTINGS = (SWAPPINESS, NUMA_BALANCING, DEFRAG)
REVERTS_ARE = 'setting_reverts_total.setting="vm.swappiness". {}$'
JOB_IS_SEEN = 'workload_shm_used_bytes.workload="train.service"'


@dataclass
class Before:
    """The node under the release."""

    original_settings: dict[str, str]
    files: dict[str, str]
    watching: Metrics
    held: Metrics


def version(deb):
    return call("dpkg-deb", "--field", deb, "Version").strip()


def read(node, paths):
    return {path: node.guest.read(path) for path in paths}


def names(metrics):
    return {series.name for series in metrics.series}


def missing_names(node, wanted):
    """Those that no scrape has. Some metrics need a few samples first, so it waits for them."""
    deadline = time.monotonic() + 90
    while True:
        missing = wanted - names(node.metrics())
        if not missing or time.monotonic() > deadline:
            return missing
        node.guest.sleep(2)


@pytest.fixture(scope="module")
def debs(steadyd, tmp_path_factory):
    [new] = build(steadyd, tmp_path_factory.mktemp("dist")).glob("*.deb")
    old = released_deb(RELEASE)
    order = subprocess.run(["dpkg", "--compare-versions", version(new), "gt", version(old)])
    assert order.returncode == 0, (
        f"{version(new)} is no upgrade from the release's {version(old)}: "
        "raise the version in Cargo.toml, or set STEADYD_VERSION"
    )
    return {"old": old, "new": new}


@pytest.fixture(scope="module")
def node(debs, standin_dir):
    files = {"/opt/released.deb": debs["old"], "/opt/steadyd_VERSION_amd64.deb": debs["new"]}
    with node_with_a_job(files, standin_dir) as installed:
        yield installed


@pytest.fixture(scope="module", autouse=True)
def before(node):
    """Installs the release, uses it as an administrator would, and upgrades it during a hold."""
    node.run(f"echo 1 >{NUMA_BALANCING}")
    original_settings = read(node, SETTINGS)
    node.run("apt-get install -y /opt/released.deb")
    node.run(f"sed -i 's/^#\\[policy/[policy/; s/^#vm.swappiness.*/vm.swappiness = 5/' {CONFIG}")
    node.guest.write(DROP_IN, '[findings]\nidle_after = "7h"\n')
    node.run("systemctl restart steadyd && systemctl enable --now steadyd-enforce")
    node.until_scraped(REVERTS_ARE.format(1))
    node.until_scraped(JOB_IS_SEEN)
    node.run("echo '<4>NVRM: Xid (PCI:0000:10:00): 31, pid=1, name=x, fault' >/dev/kmsg")
    node.until_scraped('gpu_xid_errors_total.*xid="31"')
    watching = node.metrics()
    assert watching.state("gpu") == "ok"
    assert not watching.select("steadyd_source_state", source="history")

    node.run("steadyd hold 2h")
    node.until_scraped("^steadyd_held 1")
    # Drift that the new enforcer must leave alone until the hold ends.
    node.run(f"echo 30 >{SWAPPINESS}")
    before = Before(original_settings, read(node, KEPT), watching, node.metrics())

    node.run(f"cd /opt && {UPGRADE}")
    node.until_scraped("^steadyd_held")
    return before


def test_this_is_the_upgrade_that_the_docs_give():
    assert f"sudo {UPGRADE}" in (ROOT / "docs/install.md").read_text()


def test_both_units_run_the_new_binary(node, debs, steadyd):
    installed = node.run("dpkg-query -Wf '${Status} ${Version}' steadyd").stdout
    assert installed == f"install ok installed {version(debs['new'])}"
    digest = hashlib.sha256(steadyd.read_bytes()).hexdigest()
    assert node.run("sha256sum /usr/bin/steadyd").stdout.split()[0] == digest
    for unit in UNITS:
        shown = node.run(f"systemctl show -P ActiveState,UnitFileState,NRestarts {unit}").stdout
        assert sorted(shown.split()) == ["0", "active", "enabled"], unit
    # The workers too. The link of a process that was left behind would end in "(deleted)".
    pids = {*map(node.pid, UNITS), *node.run("pgrep steadyd").stdout.split()}
    programs = node.run("readlink " + " ".join(f"/proc/{pid}/exe" for pid in pids)).stdout
    assert programs.splitlines() == ["/usr/bin/steadyd"] * len(pids)


def test_the_config_the_journal_and_the_hold_are_untouched(node, before):
    assert read(node, KEPT) == before.files


def test_the_edited_config_is_in_force_and_the_new_one_lies_beside_it(node):
    node.until_scraped('setting_info.setting="vm.swappiness",value="30",wanted="5"')
    assert 'idle_after = "7h"' in node.run("steadyd config print", user="user").stdout
    # So an upgrade without --force-confold would not have stopped to ask.
    assert "dpkg" not in node.run("ls /etc/steadyd").stdout


def test_the_hold_still_keeps_the_daemon_off_the_gpu_and_the_enforcer_from_writing(node):
    # A heartbeat from after now shows that the new enforcer has made a pass.
    node.until(f"touch /opt/now; sleep 6; [ {STATE}/status.json -nt /opt/now ]")
    metrics = node.metrics()
    assert (metrics.get("steadyd_held"), metrics.state("gpu")) == (1, "held")
    assert metrics.select("steadyd_finding", id="held")
    assert metrics.select("steadyd_source_problem_info", source="gpu")
    assert node.run("pgrep -x steadyd-gpu", check=False).code == 1
    assert node.guest.read(SWAPPINESS) == "30\n"


def test_the_enforcer_keeps_the_counts_of_the_release(node, before):
    reverts = "steadyd_setting_reverts_total"
    heartbeat = "steadyd_enforcer_heartbeat_timestamp_seconds"
    metrics = node.metrics()
    assert metrics.select(reverts) == before.held.select(reverts)
    assert metrics.get(heartbeat) > before.held.get(heartbeat)


def test_resume_ends_the_hold_of_the_release(node):
    node.run("steadyd resume")
    node.until(f"grep -x 5 {SWAPPINESS}")
    node.until_scraped(REVERTS_ARE.format(2))
    node.until_scraped(JOB_IS_SEEN)


def test_every_metric_of_the_release_is_still_scraped(node, before):
    # A healthy node has neither. Both were scraped above, during the hold.
    only_in_trouble = {"steadyd_finding", "steadyd_source_problem_info"}
    wanted = (names(before.watching) | names(before.held)) - only_in_trouble
    assert missing_names(node, wanted) == set()


def test_history_starts_with_the_job_that_was_already_running(node):
    node.until_scraped(HISTORY_IS.format("ok"))
    assert node.run(f"stat -c '%U %a' {HISTORY}").stdout == "steadyd 755\n"
    assert not node.metrics().select("steadyd_unclean_reboot_timestamp_seconds")
    node.until("steadyd runs | grep train.service")
    [run] = json.loads(node.run("steadyd runs --json", user="user").stdout)["runs"]
    assert (run["workload"], run["user"], run["end"]) == ("train.service", "alice", None)


def test_an_ordinary_user_can_ask_why_and_check(node):
    assert "train.service" in node.run("steadyd why", user="user").stdout
    checked = node.run("steadyd check --json", user="user", check=False)
    # 1 only says that there are findings, which a busy host can cause.
    assert checked.code in (0, 1), checked.stderr
    report = json.loads(checked.stdout)
    assert report["daemon"]
    assert not {"held", "setting_drift"} & {finding["id"] for finding in report["findings"]}


def test_rollback_restores_what_the_release_found(node, before):
    assert not read(node, SETTINGS).items() & before.original_settings.items()
    # 60 is in the release's journal. The new enforcer has only ever seen 30.
    assert "restored vm.swappiness from 5 to 60" in node.run("steadyd rollback").stdout
    assert read(node, SETTINGS) == before.original_settings
    node.until_scraped("^steadyd_enforcer_paused 1")
