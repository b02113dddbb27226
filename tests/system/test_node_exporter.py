"""Every value that node_exporter also exports is the same in both."""

import itertools
import mmap
import re

import pytest

from harness import SNAPSHOTS, Metrics, Server, free_address

# Our series, as a name and a label's value, and the key of /proc/vmstat that it is.
VMSTAT = {
    "oom_kills_total": "oom_kill",
    "numa_misses_total": "numa_miss",
    "numa_balancing_faults_total": "numa_hint_faults",
    "numa_balancing_migrated_pages_total": "numa_pages_migrated",
    "thp_faults_total huge": "thp_fault_alloc",
    "thp_faults_total fallback": "thp_fault_fallback",
    "thp_collapses_total success": "thp_collapse_alloc",
    "thp_collapses_total failure": "thp_collapse_alloc_failed",
    "thp_splits_total success": "thp_split_page",
    "thp_splits_total failure": "thp_split_page_failed",
    "compaction_stalls_total": "compact_stall",
    "compaction_successes_total": "compact_success",
    "compaction_failures_total": "compact_fail",
    "compaction_scanned_pages_total migrate": "compact_migrate_scanned",
    "compaction_scanned_pages_total free": "compact_free_scanned",
    "compaction_background_wakeups_total": "compact_daemon_wake",
    "compaction_background_scanned_pages_total migrate": "compact_daemon_migrate_scanned",
    "compaction_background_scanned_pages_total free": "compact_daemon_free_scanned",
    "migrated_pages_total success": "pgmigrate_success",
    "migrated_pages_total failure": "pgmigrate_fail",
    "reclaim_scanned_pages_total direct": "pgscan_direct",
    "reclaim_scanned_pages_total background": "pgscan_kswapd",
    "reclaim_freed_pages_total direct": "pgsteal_direct",
    "reclaim_freed_pages_total background": "pgsteal_kswapd",
    "cache_refaults_total": "workingset_refault_file",
    "major_faults_total": "pgmajfault",
}
VMSTAT_PAGES = {
    "swap_in_bytes_total": "pswpin",
    "swap_out_bytes_total": "pswpout",
    "zswap_in_bytes_total": "zswpin",
    "zswap_out_bytes_total": "zswpout",
}
MEMINFO = {
    "memory_total_bytes": "MemTotal",
    "memory_free_bytes": "MemFree",
    "memory_available_bytes": "MemAvailable",
    "memory_cached_bytes": "Cached",
    "memory_shared_bytes": "Shmem",
    "memory_locked_bytes": "Mlocked",
    "thp_used_bytes anonymous": "AnonHugePages",
    "thp_used_bytes shared": "ShmemHugePages",
    "thp_used_bytes file": "FileHugePages",
    "swap_total_bytes": "SwapTotal",
    "zswap_pool_bytes": "Zswap",
    "zswap_stored_bytes": "Zswapped",
}
PRESSURE = {
    "pressure_seconds_total cpu some": "cpu_waiting",
    "pressure_seconds_total memory some": "memory_waiting",
    "pressure_seconds_total memory full": "memory_stalled",
    "pressure_seconds_total io some": "io_waiting",
    "pressure_seconds_total io full": "io_stalled",
}
HUGE_ORDER = 9


def node_exporter(node):
    address = free_address()
    command = [
        "prometheus-node-exporter",
        f"--web.listen-address={address}",
        f"--path.procfs={node.root}/proc",
        f"--path.sysfs={node.root}/sys",
        *("--collector.disable-defaults", "--no-collector.systemd", "--collector.vmstat.fields=."),
        *(f"--collector.{name}" for name in ("vmstat", "meminfo", "pressure", "buddyinfo", "cpu")),
    ]
    with Server(command, address) as server:
        return Metrics(server.wait_until("a scrape", lambda: server.get("/metrics")))


def in_our_terms(theirs):
    def pages(key):
        count = theirs.get(f"node_vmstat_{key}")
        return None if count is None else count * mmap.PAGESIZE

    def memory(key):
        return theirs.get(f"node_memory_{key}_bytes")

    blocks = theirs.select("node_buddyinfo_blocks", node="0")
    free = [(int(s.labels["size"]), s.value * 2 ** int(s.labels["size"])) for s in blocks]
    small = sum(count for order, count in free if order < HUGE_ORDER)
    stalls = (s for s in theirs.series if s.name.startswith("node_vmstat_allocstall_"))
    steal = theirs.select("node_cpu_seconds_total", mode="steal")
    assert steal
    return {
        **{ours: theirs.get(f"node_vmstat_{key}") for ours, key in VMSTAT.items()},
        **{ours: pages(key) for ours, key in VMSTAT_PAGES.items()},
        **{ours: memory(key) for ours, key in MEMINFO.items()},
        **{ours: theirs.get(f"node_pressure_{k}_seconds_total") for ours, k in PRESSURE.items()},
        "swap_used_bytes": memory("SwapTotal") - memory("SwapFree"),
        "memory_pinned_bytes": pages("nr_foll_pin_acquired") - pages("nr_foll_pin_released"),
        "memory_fragmentation_ratio 0": small / sum(count for _, count in free),
        "reclaim_stalls_total": sum(series.value for series in stalls),
        "cpu_steal_seconds_total": sum(series.value for series in steal),
    }


def compare(node):
    """Returns the values that both gave."""
    expected = in_our_terms(node_exporter(node))
    ours = {
        " ".join([series.name.removeprefix("steadyd_"), *series.labels.values()]): series.value
        for series in node.start().metrics().series
    }
    for name, value in expected.items():
        # Where the kernel has no such key, neither may have a series.
        assert ours.get(name) == (None if value is None else pytest.approx(value, rel=1e-12)), name
    return list(expected.values())


@pytest.mark.parametrize("snapshot", SNAPSHOTS)
def test_both_agree_on_each_snapshot(node, snapshot):
    node.load_snapshot(snapshot)
    compare(node)


def test_both_agree_when_no_two_values_are_alike(node):
    """Many counters are 0 in every snapshot, which would hide a swapped key."""
    node.load_snapshot("6.12-idle")
    # Falling, so that a total is above its free part.
    numbers = (n * n for n in itertools.count(5000, -1))
    zswap = {"vmstat": "zswpin 0\nzswpout 0\n", "meminfo": "Zswap: 0 kB\nZswapped: 0 kB\n"}
    for file, extra in zswap.items():
        text = (node.root / "proc" / file).read_text() + extra
        node.write(f"proc/{file}", re.sub(r"(?<= )\d+", lambda _: str(next(numbers)), text))
    for resource in ("cpu", "memory", "io"):
        line = "{} avg10=0.00 avg60=0.00 avg300=0.00 total={}\n"
        text = "".join(line.format(scope, next(numbers)) for scope in ("some", "full"))
        node.write(f"proc/pressure/{resource}", text)
    node.write("proc/stat", "cpu  1 2 3 4 5 6 7 8 9 10\ncpu0 1 2 3 4 5 6 7 8 9 10\n")

    values = compare(node)
    assert all(values)
    assert len(set(values)) == len(values)
