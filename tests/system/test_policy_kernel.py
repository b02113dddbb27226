"""The enforcer, rollback and the daemon's view of them, on real kernels."""

import json
import re
from contextlib import contextmanager

import pytest

from harness import Metrics
from lab import Guest
from marks import KERNEL_MATRIX

pytestmark = [pytest.mark.guest, pytest.mark.icount]

THP = "/sys/kernel/mm/transparent_hugepage"
THP_FILES = {
    "thp.defrag": "defrag",
    "thp.khugepaged_defrag": "khugepaged/defrag",
    "thp.enabled": "enabled",
    "thp.shmem": "shmem_enabled",
}
NVML = "/opt/nvml.so"
MIN_FREE = "vm.min_free_kbytes"
PAIRS = {
    "vm.dirty_background_ratio": "vm.dirty_background_bytes",
    "vm.dirty_ratio": "vm.dirty_bytes",
    "vm.overcommit_ratio": "vm.overcommit_kbytes",
}
# For each setting, a value that the kernel does not boot with, and one to drift to.
VALUES = {
    "thp.defrag": ("defer", "always"),
    "thp.khugepaged_defrag": (0, 1),
    "thp.enabled": ("madvise", "never"),
    "thp.shmem": ("advise", "always"),
    "kernel.numa_balancing": (1, 0),
    "vm.zone_reclaim_mode": (1, 2),
    "vm.swappiness": (7, 100),
    "vm.compaction_proactiveness": (0, 10),
    "vm.compact_unevictable_allowed": (0, 1),
    "vm.extfrag_threshold": (600, 400),
    "vm.watermark_scale_factor": (50, 20),
    "vm.watermark_boost_factor": (0, 100),
    "vm.dirty_background_ratio": (4, 8),
    "vm.dirty_background_bytes": (4 << 20, 8 << 20),
    "vm.dirty_ratio": (15, 30),
    "vm.dirty_bytes": (16 << 20, 32 << 20),
    "vm.overcommit_ratio": (80, 90),
    "vm.overcommit_kbytes": (1 << 20, 2 << 20),
    "vm.overcommit_memory": (1, 0),
    "vm.max_map_count": (262144, 70000),
    MIN_FREE: (9000, 8000),
}


def path(name):
    if name in THP_FILES:
        return f"{THP}/{THP_FILES[name]}"
    if name.startswith("hugepages-"):
        return f"{THP}/{name}/enabled"
    return f"/proc/sys/{name.replace('.', '/')}"


def everything_but(*names):
    return {name: wanted for name, (wanted, _) in VALUES.items() if name not in names}


class Settings:
    """Reads and writes a guest's settings without steadyd."""

    def __init__(self, guest):
        self.guest = guest
        self.sizes = re.findall(
            r"(hugepages-\w+)/enabled", guest.run(f"find {THP} -name enabled").stdout
        )

    def read(self):
        names = [*VALUES, *self.sizes]
        lines = self.guest.run(f"cat {' '.join(map(path, names))}").stdout.splitlines()
        values = (re.sub(r".*\[(.*)\].*", r"\1", line) for line in lines)
        return {n: int(v) if v.isdigit() else v for n, v in zip(names, values, strict=True)}

    def write(self, values):
        self.guest.run(" && ".join(f"echo {v} >{path(name)}" for name, v in values.items()))

    def want(self, rules, profile="none"):
        """A rule that starts with a brace is a range."""
        lines = (f"{n} = {r if str(r)[0] == '{' else json.dumps(r)}\n" for n, r in rules.items())
        text = f'[policy]\nprofile = "{profile}"\n{"".join(lines)}'
        self.guest.write("/etc/steadyd/steadyd.toml", text)

    def seconds_to_revert(self, name, drift, wanted):
        script = f"""
            echo {drift} >{path(name)} && read start _ </proc/uptime || exit 1
            until grep -Eq '^{wanted}$|\\[{wanted}\\]' {path(name)}; do usleep 20000; done
            read end _ </proc/uptime; echo $start $end
        """
        start, end = map(float, self.guest.run(script).stdout.split())
        return end - start


@pytest.fixture(scope="module", params=KERNEL_MATRIX)
def guest(request, steadyd, standin_dir):
    binaries = {"/bin/steadyd": steadyd, NVML: standin_dir / "libnvidia-ml.so.1"}
    # Under icount, the host's load is no part of the times measured.
    with Guest(kernel=request.param, binaries=binaries, icount=3) as guest:
        yield guest


@pytest.fixture
def settings(guest):
    """Leaves the guest as it booted."""
    settings = Settings(guest)
    stock = settings.read()
    yield settings
    guest.run("rm -rf /etc/steadyd /etc/sysctl.d /var/lib/steadyd")
    settings.write({name: value for name, value in stock.items() if name not in PAIRS.values()})
    settings.write({MIN_FREE: stock[MIN_FREE]})
    assert settings.read() == stock


@contextmanager
def enforcer(guest):
    """A resident enforcer that has made its first pass."""
    guest.run("rm -f /var/lib/steadyd/status.json")
    with guest.start("steadyd enforce") as process:
        guest.wait_until("test -s /var/lib/steadyd/status.json")
        yield process


@contextmanager
def mounted(guest, mount, undo):
    guest.run(mount)
    try:
        yield
    finally:
        guest.run(undo)


def fetch(route):
    return f"wget -qO- http://127.0.0.1:19841{route}"


def metrics_with(guest, pattern):
    guest.wait_until(f"sleep 1; {fetch('/metrics')} | grep -q '{pattern}'", timeout=120)
    return Metrics(guest.run(fetch("/metrics")).stdout)


@pytest.mark.parametrize("user", ["root", "user"])
def test_check_passes_a_stock_node_in_under_two_seconds(guest, settings, user):
    stock = settings.read()
    result = guest.run("time -f %e steadyd check", user=user)
    assert result.stdout.startswith("No problems found"), result.stdout
    assert "thp.defrag is madvise; the steady profile advises defer or never" in result.stdout
    print("seconds:", result.stderr)
    assert float(result.stderr) < 2
    assert settings.read() == stock


@pytest.mark.parametrize("fault", ["fault.* = hang", "gpu.3.fault.* = hang"])
def test_check_takes_under_two_seconds_with_a_hung_driver_and_a_stopped_daemon(guest, fault):
    guest.write("/tmp/scenario", f"gpus = 8\n{fault}\n")
    runtime = "--path.runtime=/tmp/stopped"
    check = f"steadyd check --json --nvml.library={NVML} {runtime}"
    with guest.start(f"steadyd run {runtime}") as daemon:
        guest.wait_until(fetch("/-/ready"))
        guest.run(f"kill -STOP {daemon.pid}")
        timed = f"NVML_STANDIN_SCENARIO=/tmp/scenario time -f %e {check}"
        result = guest.run(timed, check=False)
    unseen = {source["source"]: source["state"] for source in json.loads(result.stdout)["unseen"]}
    assert (unseen["gpu"], unseen["daemon"]) == ("stale", "failed")
    print("seconds:", seconds := float(result.stderr.split()[-1]))
    assert seconds < 2


def test_check_names_a_small_dev_shm_and_its_fix_for_a_container(guest):
    resize = "mount -o remount,size={} /dev/shm".format
    with mounted(guest, resize("64m"), resize("50%")):
        for variables, fix in [("", "mount -o remount,size="), ("container=oci", "--shm-size=")]:
            result = guest.run(f"{variables} steadyd check --json", user="user", check=False)
            worst = json.loads(result.stdout)["findings"][0]
            assert (result.code, worst["id"]) == (1, "shm_small")
            assert fix in worst["fix"]


def test_the_commands_that_check_prints_end_the_drift(guest, settings):
    settings.write(dict.fromkeys(settings.sizes, "always") | {"vm.zone_reclaim_mode": 1})
    settings.want({}, "strict")
    findings = json.loads(guest.run("steadyd check --json", check=False).stdout)["findings"]
    commands = [re.search("^Now: (.*)", found["fix"], re.MULTILINE)[1] for found in findings]
    assert len(commands) == 4
    # Busybox's sysctl writes only with -w.
    guest.run(" && ".join(commands).replace("sudo ", "").replace("sysctl ", "sysctl -w "))
    assert guest.run("steadyd check").stdout.startswith("No problems found.")


@pytest.mark.parametrize("unnamed", [PAIRS.keys(), PAIRS.values()], ids=["bytes", "ratios"])
def test_every_setting_is_reverted_within_two_seconds_and_rolled_back(guest, settings, unnamed):
    stock, rules = settings.read(), everything_but(*unnamed)
    assert all(stock[name] != wanted for name, wanted in rules.items())
    settings.want(rules)
    with enforcer(guest) as process:
        seconds = {n: settings.seconds_to_revert(n, VALUES[n][1], rules[n]) for n in rules}
        print("seconds:", seconds)
        assert max(seconds.values()) < 2
        enforced = settings.read()
        assert enforced == stock | rules | dict.fromkeys(unnamed, 0)
        assert process.stop() == 0
    assert settings.read() == enforced, "stopping undoes nothing"
    guest.run("steadyd rollback")
    assert settings.read() == stock


def test_the_dry_run_prints_the_plan_that_runs(guest, settings):
    stock = settings.read()
    settings.want(everything_but(MIN_FREE, *PAIRS))
    plan = re.findall("^would (.*)", guest.run("steadyd enforce --dry-run").stdout, re.MULTILINE)
    assert (len(plan), settings.read()) == (len(VALUES) - 4, stock)
    done = guest.run("steadyd enforce --once").stdout.splitlines()
    assert done == [*plan, "Every setting matches the policy."]


def test_a_page_size_cannot_override_the_policy(guest, settings):
    assert bool(settings.sizes) == (guest.kernel != "6.1")
    settings.write(dict.fromkeys(settings.sizes[:2], "madvise"))
    before = settings.read()
    settings.want({"thp.enabled": "never"})
    with enforcer(guest):
        assert {settings.read()[size] for size in settings.sizes} <= {"never", "inherit"}
        for size in settings.sizes[:2]:
            assert settings.seconds_to_revert(size, "always", "never") < 2
        guest.run("steadyd rollback")
    assert settings.read() == before


@pytest.mark.parametrize("rule", [{}, {MIN_FREE: "{ min = 7000 }"}], ids=["no rule", "a minimum"])
def test_the_reserve_that_huge_pages_move_is_kept_and_restored(guest, settings, rule):
    settings.write({MIN_FREE: 12345})
    before = settings.read()
    settings.want({"thp.enabled": "madvise"} | rule)
    guest.run("steadyd enforce --once")
    assert settings.read()[MIN_FREE] != 12345, "the kernel has this side effect"
    settings.write({"thp.enabled": "always"})
    settings.want({"thp.enabled": "never"} | {name: 7000 for name in rule})
    guest.run("steadyd enforce --once")
    assert (settings.read()[MIN_FREE] == 7000) == bool(rule)
    guest.run("steadyd rollback")
    assert settings.read() == before


def test_a_huge_page_setting_that_complies_is_not_written(guest, settings):
    settings.write({MIN_FREE: 12345})
    settings.want({"thp.enabled": ["madvise", "always"], "vm.swappiness": 1})
    guest.run("steadyd enforce --once")
    assert settings.read()[MIN_FREE] == 12345


RATIOS = dict.fromkeys(PAIRS, 12)
AMOUNTS = dict.fromkeys(PAIRS.values(), 1 << 24)
NO_RATIOS = dict.fromkeys(PAIRS, 0)


@pytest.mark.parametrize(
    ("start", "rules", "expected"),
    [
        pytest.param(AMOUNTS, RATIOS, RATIOS, id="bytes to ratio"),
        pytest.param(RATIOS, AMOUNTS, AMOUNTS, id="ratio to bytes"),
        pytest.param(NO_RATIOS, AMOUNTS, AMOUNTS, id="both zero to bytes"),
        pytest.param(AMOUNTS, NO_RATIOS, NO_RATIOS, id="bytes to a ratio of zero"),
        pytest.param(AMOUNTS, dict.fromkeys(PAIRS, "{ max = 12 }"), RATIOS, id="bytes to a range"),
    ],
)
def test_both_forms_of_a_limit_are_restored(guest, settings, start, rules, expected):
    settings.write(start)
    before = settings.read()
    settings.want(rules)
    guest.run("steadyd enforce --once")
    assert settings.read() == before | dict.fromkeys([*PAIRS, *PAIRS.values()], 0) | expected
    guest.run("steadyd rollback")
    assert settings.read() == before


def test_rollback_after_kill_9_restores_the_starting_state(guest, settings):
    stock = settings.read()
    settings.want(everything_but(*PAIRS) | {"thp.enabled": "never"})
    for _ in range(2):
        with enforcer(guest) as process:
            settings.seconds_to_revert("vm.swappiness", 99, 7)
            assert process.stop("KILL") == 137
    guest.run("steadyd rollback")
    assert settings.read() == stock


def test_rollback_and_once_work_beside_an_enforcer_and_a_second_one_is_refused(guest, settings):
    stock = settings.read()
    settings.want({}, "strict")
    with enforcer(guest) as process:
        enforced = settings.read()
        second = guest.run("steadyd enforce", check=False)
        assert second.code == 2
        assert "another enforcer is already running" in second.stderr
        guest.run("steadyd enforce --once && steadyd rollback && sleep 3")
        assert settings.read() == stock != enforced
        guest.run("steadyd resume && sleep 2")
        assert (settings.read(), process.poll()) == (enforced, None)


def test_rollback_leaves_what_someone_else_has_set_since(guest, settings):
    stock = settings.read()
    settings.want({"vm.dirty_bytes": 1 << 24}, "strict")
    guest.run("steadyd enforce --once")
    theirs = {"vm.swappiness": 5, "vm.dirty_ratio": 33, MIN_FREE: 11111}
    settings.write(theirs)
    result = guest.run("steadyd rollback", check=False)
    assert (result.code, settings.read()) == (1, stock | theirs)
    for name, value in theirs.items():
        assert f"left {name} at {value}: someone else has changed it" in result.stdout


def test_a_read_only_sys_stops_only_its_own_settings(guest, settings):
    stock = settings.read()
    settings.want({}, "steady")
    with mounted(guest, "mount -o remount,ro /sys", "mount -o remount,rw /sys"):
        result = guest.run("steadyd enforce --once", check=False)
    assert (result.code, settings.read()) == (1, stock | {"vm.swappiness": 10})
    assert f"{THP}/defrag is read-only; it is still madvise" in result.stderr

    guest.run("steadyd enforce --once")
    with mounted(guest, "mount -o remount,ro /sys", "mount -o remount,rw /sys"):
        result = guest.run("steadyd rollback", check=False)
    assert (result.code, settings.read()) == (1, stock | {"thp.defrag": "defer"})
    assert "is read-only; it is still defer" in result.stderr
    guest.run("steadyd rollback")
    assert settings.read() == stock


def test_a_rejected_value_stops_only_its_own_setting(guest, settings):
    stock = settings.read()
    # The kernel refuses a dirty limit of more than 2^32 pages.
    settings.want({"vm.dirty_bytes": 1 << 60, "vm.max_map_count": 99999})
    result = guest.run("steadyd enforce --once", check=False)
    assert (result.code, settings.read()) == (1, stock | {"vm.max_map_count": 99999})
    assert "the kernel rejected the value; it is still 0" in result.stderr
    guest.run("steadyd rollback")
    assert settings.read() == stock


def test_a_full_disk_stops_new_changes_but_no_revert_or_rollback(guest, settings):
    stock, state = settings.read(), "/var/lib/steadyd"
    small = f"mkdir {state} && mount -t tmpfs -o size=64k,mode=755 tmpfs {state}"
    with mounted(guest, small, f"umount {state}"):
        settings.want({"vm.swappiness": 10})
        guest.run(f"steadyd enforce --once && ! cat /dev/zero >{state}/filler")
        settings.write({"vm.swappiness": 99})
        settings.want({}, "steady")
        result = guest.run("steadyd enforce --once", check=False)
        assert (result.code, settings.read()) == (1, stock | {"vm.swappiness": 10})
        assert re.search("set thp.defrag to defer: .*No space.*it is still madvise", result.stderr)
        assert "reverting is not paused" in guest.run("steadyd rollback", check=False).stderr
        assert settings.read() == stock


def test_an_ordinary_user_is_told_to_use_sudo(guest, settings):
    for command in ("enforce --once", "rollback", "hold 1m", "resume"):
        result = guest.run(f"steadyd {command}", user="user", check=False)
        assert (result.code, "run it with sudo" in result.stderr) == (2, True), result.stderr
    assert "would set" in guest.run("steadyd enforce --dry-run", user="user").stdout


def test_the_daemon_reports_drift_once_and_never_writes(guest, settings):
    settings.want({}, "strict")
    with guest.start("steadyd run") as daemon:
        metrics = metrics_with(guest, 'drifted{setting="vm.zone_reclaim_mode"} 0')
        present = {series.labels["setting"] for series in metrics.select("steadyd_setting_info")}
        assert present == {*VALUES, "swap"}, "VALUES has every setting, and no absent one shows"
        settings.write({"vm.zone_reclaim_mode": 1})
        drifted = settings.read()
        guest.sleep(11)
        metrics = metrics_with(guest, 'drifted{setting="vm.zone_reclaim_mode"} 1')
        [info] = metrics.select("steadyd_setting_info", setting="vm.zone_reclaim_mode")
        assert (info.labels["value"], info.labels["wanted"]) == ("1", "0")
        assert metrics.get("steadyd_policy_chosen") == 1
        assert metrics.get("steadyd_finding", subject="vm.zone_reclaim_mode", severity="warning")
        assert daemon.log().count("vm.zone_reclaim_mode drifted from 0 to 1") == 1
    assert settings.read() == drifted


def test_a_rival_is_named_and_the_daemon_exports_the_enforcers_record(guest, settings):
    guest.write("/etc/sysctl.d/50-rival.conf", "vm.swappiness = 33\n")
    settings.want({"vm.dirty_bytes": 1 << 60}, "steady")
    rival = "sh -c 'while echo 33 >/proc/sys/vm/swappiness; do sleep 0.2; done'"
    with guest.start(rival) as writer, enforcer(guest) as process, guest.start("steadyd run"):
        metrics = metrics_with(guest, 'contested{setting="vm.swappiness"} 1')
        assert "set to 33, probably by /etc/sysctl.d/50-rival.conf" in process.log()
        assert metrics.get("steadyd_setting_reverts_total", setting="thp.defrag") == 1
        assert metrics.get("steadyd_setting_revert_failures_total", setting="vm.dirty_bytes") >= 1
        heartbeat = metrics.get("steadyd_enforcer_heartbeat_timestamp_seconds")
        writer.stop()
        assert settings.seconds_to_revert("thp.defrag", "always", "defer") < 2
        metrics = metrics_with(guest, 'failures_total{setting="vm.dirty_bytes"} [2-9]')
        assert metrics.get("steadyd_enforcer_heartbeat_timestamp_seconds") > heartbeat
        assert process.log().count("cannot set vm.dirty_bytes") == 1
        assert settings.read()["vm.swappiness"] == 33

        result = guest.run("steadyd check --json", user="user", check=False)
        found = {finding["id"]: finding for finding in json.loads(result.stdout)["findings"]}
        assert "50-rival.conf" in found["setting_contested"]["fix"]
        assert "it is still 0" in found["revert_failed"]["evidence"]
        guest.run("steadyd resume && sleep 2")
        assert settings.read()["vm.swappiness"] == 10
