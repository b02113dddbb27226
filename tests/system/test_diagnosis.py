"""The diagnosis benchmark's situations: the first of each kind, and with --full all of them."""

import json
from dataclasses import replace

import pytest

from diagnosis import SITUATIONS, Bench, judge, table
from diagnosis.bench import in_playing_order
from diagnosis.nodes import MOUNTS
from diagnosis.truth import Truth
from lab.storage import FUSE, LATENCY_MS, NFS
from stalls import Watcher

# The target is for the sum of all runs. One alone has more of its window's edge in it.
LEAST_GIVEN = 0.7
DEAD_MOUNT = SITUATIONS["dead-mount"]


def parameters():
    firsts = {each.kind: each for each in reversed(SITUATIONS.values())}
    others = in_playing_order([each for each in SITUATIONS.values() if each is not DEAD_MOUNT])
    # The tests that follow take over the last guest.
    for each in sorted(others, key=lambda each: each.node is MOUNTS):
        marks = [] if each is firsts[each.kind] else [pytest.mark.full]
        marks += [pytest.mark.icount] if each.node.has_own_clock else []
        yield pytest.param(each, marks=marks, id=each.name)


@pytest.fixture(scope="module")
def bench(steadyd, standin_dir):
    with Bench(steadyd, standin_dir) as bench:
        yield bench


def assert_right(verdict):
    print(table.line(verdict))
    assert verdict.faults == []
    if not verdict.situation.unseen:
        assert verdict.given >= LEAST_GIVEN * verdict.induced


@pytest.mark.guest
@pytest.mark.parametrize("situation", list(parameters()))
def test_why_blames_what_the_ranks_waited_for(bench, situation):
    assert_right(bench.play(situation))


@pytest.mark.guest
@pytest.mark.icount
def test_nfs_metrics_give_a_real_mounts_round_trip_time(bench):
    def totals():
        metrics = watcher.metrics("nfs_")
        names = ("steadyd_nfs_requests_total", "steadyd_nfs_round_trip_seconds_total")
        return [metrics.get(name, mount=NFS) for name in names]

    with bench.staged(SITUATIONS["nfs-buffered"]) as (setting, watcher):
        # They are read every 10 s.
        setting.guest.sleep(11)
        before = totals()
        assert None not in before
        setting.guest.sleep(11)
        requests, seconds = (now - then for now, then in zip(totals(), before, strict=True))
    assert requests > 500
    assert seconds / requests == pytest.approx(LATENCY_MS / 1000, rel=0.25)


@pytest.mark.guest
@pytest.mark.icount
def test_a_read_that_hangs_costs_only_its_own_process(bench):
    with bench.staged(SITUATIONS["nfs-buffered"]) as (setting, earlier):
        # So that the threads that hang are one daemon's.
        assert earlier.process.stop() == 0
        guest = setting.guest
        named = guest.run("grep -l pt_data_worker /proc/[0-9]*/comm").stdout.split()
        worker, server = named[0].split("/")[2], guest.run("pidof storage").stdout.strip()
        channel = f"/proc/{worker}/task/{worker}/wchan"
        guest.run(f"mount -o bind {FUSE}/samples {channel} && kill -STOP {server}")
        try:
            with Watcher(guest, "ebpf") as watcher:
                guest.sleep(20)
                why = json.loads(watcher.get("/api/v1/why?since=10s"))
                threads = "/proc/[0-9]*/task/*"
                hung = guest.run(f"""for thread in {threads}; do
                    grep -qs looks $thread/comm && grep -s request_wait $thread/wchan; done; true
                """).stdout
        finally:
            guest.run(f"kill -CONT {server} && umount -l {channel}")
    assert hung.count("request_wait") == 1
    assert why["fix_first"]["cause"] == "network_storage"
    assert "source_failed" not in [finding["id"] for finding in why["findings"]]


@pytest.mark.guest
@pytest.mark.icount
def test_a_dead_mount_is_named_and_holds_up_neither_the_sources_nor_a_stop(bench):
    def clock():
        return float(setting.guest.run("echo $EPOCHREALTIME").stdout)

    with bench.staged(DEAD_MOUNT) as (setting, watcher):
        verdict = bench.ask(DEAD_MOUNT, setting, watcher)
        sources = json.loads(watcher.get("/api/v1/report"))["sources"]
        asked = clock()
        code = watcher.process.stop()
        took = clock() - asked

    assert {"gpu", "vmstat"} <= {each["name"] for each in sources if each["state"] == "ok"}
    assert [each for each in sources if each["state"] not in ("ok", "unsupported")] == []
    # The mount has been dead for longer than this, and the slowest sources are read more often.
    assert [each for each in sources if (each["age_seconds"] or 0) > 15] == []
    assert code == 0
    assert took < 3
    assert_right(verdict)


TRUTH = Truth(held=20, idle={"network_storage": 10, "input": 0.1}, spun=0, aside={}, pids=[7])


def share(cause, seconds, evidence=NFS):
    return {"cause": cause, "seconds": seconds, "evidence": evidence, "peer_seconds": 0}


RIGHT = {
    "held_seconds": 20,
    "waiting_seconds": 0,
    "idle": [share("network_storage", 9), share("unexplained", 1)],
    "fix_first": {"cause": "network_storage", "summary": NFS},
    "findings": [],
    "ruled_out": ["disk_io"],
    "culprit": None,
}


@pytest.mark.parametrize(
    ("change", "faults"),
    [
        ({}, []),
        ({"idle": [share("disk_io", 0.5)]}, []),
        ({"idle": [share("disk_io", 0.6)]}, ["blames disk_io"]),
        ({"idle": [share("input", 1)]}, ["blames input"]),
        ({"findings": [{"id": "cpu_contention"}]}, ["blames cpu_contention"]),
        ({"fix_first": {"cause": "swap"}}, ["blames swap", "puts swap first"]),
        ({"fix_first": None}, ["puts nothing first"]),
        ({"ruled_out": ["network_storage"]}, ["rules out network_storage"]),
        ({"idle": [share("network_storage", 9, "")]}, [f"leaves {NFS} out of the evidence"]),
        ({"idle": [share("network_storage", 15)]}, ["gives network_storage 15.0 s for 10.0"]),
        ({"waiting_seconds": 2}, ["has 2.0 s of waiting for 0.0"]),
        ({"culprit": {"rank": 0}}, ["makes a culprit of rank 0"]),
    ],
)
def test_the_judge_finds_each_fault_in_an_answer(change, faults):
    assert judge(SITUATIONS["nfs-direct"], TRUTH, RIGHT | change).faults == faults


def test_a_situation_that_did_not_come_about_is_a_miss():
    verdict = judge(SITUATIONS["nfs-direct"], replace(TRUTH, idle={}), RIGHT)
    assert verdict.unstaged
    assert not table.figures([verdict])[-1].is_met
