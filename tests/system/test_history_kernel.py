"""History on a real kernel: a power cut, an OOM kill, a disk that fails, a clock that steps.

The power cut needs a disk that outlives its guest, and so the host's clock. The rest runs under
icount, where limits on time can be strict.
"""

import itertools
import json
import re
import shutil
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from lab import Guest, Process
from lab.host import tool
from lab.stage import CGROUP_ROOT
from marks import KERNEL_MATRIX, only_in_full
from stalls import Watcher, gpu_guest
from stalls.gpu import SCENARIO
from stress.guests import assert_fresh, seconds_to_stop, size

pytestmark = pytest.mark.guest

YEAR = 365 * 86_400
UNCLEAN = "steadyd_unclean_reboot_timestamp_seconds"
WENT_DOWN = "went down without a shutdown"
# The daemon commits every 12 s, and a run ends 3 s after its last rank has gone.
A_COMMIT, AN_END = 14, 5

JOB = """#!/bin/sh
echo $$ >$1/cgroup.procs
trap 'hoard=x; while :; do hoard=$hoard$hoard; done' USR1
trap exit TERM
while :; do sleep 600 & wait; done
"""
FILES = {"/opt/train.sh": JOB, "/opt/evaluate.sh": JOB, SCENARIO: "gpus = 2\n"}

numbers = itertools.count(1)


class Historian(Watcher):
    """A daemon with its store in a chosen directory. Its commands work without it too."""

    def __init__(self, guest, mode, store):
        super().__init__(guest, mode)
        self.store = store
        others = (flag for flag in self._flags.split() if not flag.startswith("--path.history"))
        self._flags = " ".join([*others, f"--path.history={store}"])

    def say(self, arguments):
        result = self.command(arguments)
        assert result.code == 0, result.stderr
        return " ".join(result.stdout.split())

    def ask(self, arguments):
        return json.loads(self.say(f"{arguments} --json"))

    def run_of(self, job):
        [run] = (run for run in self.ask("runs")["runs"] if run["pid"] == job.pid)
        return run

    def source(self):
        sources = json.loads(self.get("/api/v1/report"))["sources"]
        return next(each for each in sources if each["name"] == "history")

    def store_alone(self):
        """For commands that do not find the daemon, and so see only what it has committed."""
        return Historian(self.guest, self.mode, self.store)


def clock(guest):
    return float(guest.run("echo $EPOCHREALTIME").stdout)


def start_job(guest, script="train.sh", memory_max="max"):
    cgroup = f"{CGROUP_ROOT}/job{next(numbers)}"
    guest.run(f"mkdir {cgroup} && echo {memory_max} >{cgroup}/memory.max")
    job = guest.start(f"/opt/{script} {cgroup}")
    guest.wait_until(f"grep -x {job.pid} {cgroup}/cgroup.procs")
    return job


def keep_busy(guest, *jobs):
    """One job for each GPU, from the first on. The other GPUs are let go."""
    figures = ("utilization = 100", "memory_utilization = 40")
    lines = [
        f"gpu.{index}.{line}\n"
        for index, job in enumerate(jobs)
        for line in (f"processes = {job.pid}:{1 << 30}", *figures)
    ]
    scenario = FILES[SCENARIO] + "".join(lines)
    guest.run(f"cat >{SCENARIO}.new && mv {SCENARIO}.new {SCENARIO}", stdin=scenario.encode())


@contextmanager
def working(guest):
    with start_job(guest) as job:
        keep_busy(guest, job)
        try:
            yield job
        finally:
            keep_busy(guest)


@contextmanager
def clock_moved(guest, seconds):
    guest.run(f"date -s @$(($(date +%s) + {seconds}))")
    try:
        yield
    finally:
        guest.run(f"date -s @$(($(date +%s) - {seconds}))")


def wait_for_workers(guest, count):
    """A daemon's worker outlives it for a last write. Nothing reaps it while a command runs."""
    alive = "cat /proc/[0-9]*/stat | grep -c '(steadyd-history) [^Z]'"
    guest.wait_until(f"[ $({alive}) = {count} ]", timeout=60)


def kinds(answer):
    return [event["kind"] for event in answer["events"]]


# Four daemons watch the job, each with a store of its own, so that two boots serve all cases.
# `blind` may not read the kernel log, so no Xid makes it commit early.
MODES = {"cut": "ebpf", "blind": "unprivileged", "stopped": "unprivileged", "killed": "ebpf"}


@dataclass
class Aftermath:
    guest: Guest
    job: Process
    # By the first boot's clock.
    began: float
    cut: float
    booted: float

    def daemon(self, name):
        return Historian(self.guest, MODES[name], f"/data/{name}")


class TestAPowerCut:
    @pytest.fixture(scope="class", params=KERNEL_MATRIX)
    @classmethod
    def aftermath(cls, request, steadyd, standin_dir, tmp_path_factory):
        image = tmp_path_factory.mktemp("disk") / "data"
        disk = {"data_mb": 64, "data_image": image, "read_iops": 10_000}
        options = {"kernel": request.param, "files": FILES, **disk}
        with gpu_guest(steadyd, standin_dir, **options) as guest:
            guest.run("chmod 1777 /data")
            # No block ends them: the cut does.
            daemons = {
                name: Historian(guest, mode, f"/data/{name}").__enter__()
                for name, mode in MODES.items()
            }
            job = start_job(guest)
            keep_busy(guest, job)
            began = clock(guest)
            for daemon in daemons.values():
                daemon.wait_for_series("workload_gpu_info")
            guest.sleep(2)
            assert daemons["killed"].run_of(job)["ended_by"] is None
            assert daemons["cut"].metrics("unclean").series == []
            assert daemons["stopped"].process.stop() == 0
            assert daemons["killed"].process.stop("KILL") == 137
            wait_for_workers(guest, 2)
            # As a shutdown would.
            guest.run("sync")

            # Longer than the most that may be lost, and too short for the kernel's own writeback.
            guest.sleep(12)
            # Just after a commit, so that the next in turn would come too late for the Xid.
            stamp = "stat -c '%s %Y' /data/cut/history.db-wal"
            guest.wait_until(f'[ "$({stamp})" != "{guest.run(stamp).stdout.strip()}" ]', timeout=60)
            guest.write("/dev/kmsg", f"NVRM: Xid (PCI:0000:10:00): 48, pid={job.pid}\n")
            daemons["cut"].wait_for_series('gpu_xid_errors_total.*xid="48"')
            guest.sleep(3)
            guest.write("/data/unsynced", "in the page cache")
            cut = clock(guest)
        with gpu_guest(steadyd, standin_dir, **options) as guest:
            assert guest.run("test -s /data/unsynced", check=False).code, "the cut lost nothing"
            booted = clock(guest) - float(guest.read("/proc/uptime").split()[0])
            yield Aftermath(guest, job, began, cut, booted)

    @staticmethod
    def assert_the_story_is_told(aftermath, daemon):
        run = daemon.run_of(aftermath.job)
        question = f"why --run {aftermath.job.pid}"
        words, answer = daemon.say(question), daemon.ask(question)
        print(f"{aftermath.cut - run['end']:.1f} s lost\n{words}")

        assert run["ended_by"] == "node_down"
        lead = words.split(". ")[0]
        assert WENT_DOWN in lead
        assert "after Xid 48" in lead
        assert "xid" in kinds(answer)
        assert 0 <= aftermath.cut - run["end"] <= 15
        assert run["start"] == pytest.approx(aftermath.began, abs=5)
        assert run["busy_seconds"] == pytest.approx(run["end"] - run["start"], abs=3)
        return words

    def test_the_store_tells_of_it_and_so_does_the_next_daemon(self, aftermath):
        daemon = aftermath.daemon("cut")
        assert "No daemon is running" in self.assert_the_story_is_told(aftermath, daemon)

        with daemon:
            daemon.wait_for_series("history_size_bytes")
            assert "No daemon" not in self.assert_the_story_is_told(aftermath, daemon)
            answer, metrics = daemon.ask("why"), daemon.metrics("unclean")
            before = daemon.ask(f"why --since 10s --until @{aftermath.began + 14}")
            log = daemon.process.log()
        assert metrics.get(UNCLEAN) == pytest.approx(aftermath.booted, abs=2)
        assert kinds(answer).count("unclean_reboot") == 1
        assert log.count(f"The node {WENT_DOWN}") == 1
        [(start, end)] = answer["gaps"]
        assert aftermath.cut - 15 <= start <= aftermath.cut < aftermath.booted + 2 < end
        assert (before["gaps"], before["endings"]) == ([], [])
        assert before["busy_seconds"] == pytest.approx(10, abs=2)

    def test_with_no_xid_to_hurry_it_at_most_15_seconds_are_lost(self, aftermath):
        daemon = aftermath.daemon("blind")
        run = daemon.run_of(aftermath.job)
        print(f"{aftermath.cut - run['end']:.1f} s lost")

        assert "xid" not in kinds(daemon.ask(f"why --run {run['id']}"))
        assert run["ended_by"] == "node_down"
        assert 0 <= aftermath.cut - run["end"] <= 15

    @pytest.mark.parametrize("name", ["stopped", "killed"])
    def test_a_daemon_that_ended_before_its_node_sees_no_unclean_reboot(self, aftermath, name):
        daemon = aftermath.daemon(name)
        from_the_store = daemon.say(f"why --run {aftermath.job.pid}")
        with daemon:
            daemon.wait_for_series("history_size_bytes")
            words = daemon.say(f"why --run {aftermath.job.pid}")
            answer, metrics = daemon.ask("why"), daemon.metrics("unclean")
            log = daemon.process.log()
        print(words)

        assert metrics.series == []
        assert "unclean_reboot" not in kinds(answer)
        assert answer["start"] < aftermath.began, "it has no history of the first boot"
        assert WENT_DOWN not in from_the_store + words + log

    @pytest.mark.parametrize("seconds", [YEAR, -YEAR], ids=["forward", "back"])
    def test_a_boot_with_a_wrong_clock_keeps_the_runs_from_before(self, aftermath, seconds):
        """The daemon removes what is too old as it starts."""
        daemon = aftermath.daemon("blind")
        before = daemon.run_of(aftermath.job)
        with clock_moved(aftermath.guest, seconds), daemon:
            daemon.wait_for_series("history_size_bytes")
            [run] = daemon.ask("runs --since 400d")["runs"]
        assert (run["id"], run["ended_by"]) == (before["id"], "node_down")
        assert run["end"] - run["start"] == pytest.approx(before["seconds"], abs=0.1)

    @pytest.mark.full
    def test_the_boot_after_the_next_is_a_clean_one(self, aftermath, tmp_path):
        with aftermath.daemon("blind") as daemon:
            daemon.wait_for_series("unclean_reboot")
        aftermath.guest.run("sync")
        image = Path(shutil.copy(aftermath.guest.data_image, tmp_path))
        with (
            replace(aftermath.guest, data_image=image) as guest,
            Historian(guest, daemon.mode, daemon.store) as daemon,
        ):
            daemon.wait_for_series("history_size_bytes")
            assert daemon.metrics("unclean").series == []
            assert kinds(daemon.ask("why")).count("unclean_reboot") == 1
            assert daemon.run_of(aftermath.job)["ended_by"] == "node_down"


DISK = "/scratch"
# How to break the disk and mend it, and the state and the reason that the source has meanwhile.
FAULTS = {
    "full": (f"! cat /dev/zero >{DISK}/filler", f"rm {DISK}/filler", "failed", "its disk is full"),
    # A plain remount is refused while files are open for writing.
    "read-only": (
        "echo u >/proc/sysrq-trigger; until grep 'ext4 ro' /proc/mounts; do sleep 0.1; done",
        f"mount -o remount,rw {DISK}",
        "failed",
        "read-only",
    ),
    "frozen": (f"fsfreeze --freeze {DISK}", f"fsfreeze --unfreeze {DISK}", "stale", "disk"),
}


@contextmanager
def disk_that_is(guest, fault):
    spoil, mend, *_ = FAULTS[fault]
    guest.run(spoil)
    try:
        yield
    finally:
        guest.run(mend)


def timed(guest, command):
    """The seconds that a command takes in the guest."""
    script = f"echo $EPOCHREALTIME; {{ {command}\n}} >/dev/null && echo $EPOCHREALTIME"
    start, end = map(float, guest.run(script).stdout.split())
    return end - start


@pytest.mark.icount
class TestOnTheGuestsOwnClock:
    @pytest.fixture(scope="class", params=KERNEL_MATRIX)
    @classmethod
    def guest(cls, request, steadyd, standin_dir):
        with gpu_guest(
            steadyd,
            standin_dir,
            kernel=request.param,
            icount=3,
            files=FILES,
            modules=["null_blk gb=1 memory_backed=1"],
            # Busybox's makes no journal.
            binaries={"/opt/mkfs.ext4": Path(tool("mkfs.ext4"))},
        ) as guest:
            guest.run(f"""set -e
                /opt/mkfs.ext4 -q -t ext4 -O has_journal,extent -b 4096 /dev/nullb0 16M
                mkdir {DISK} && mount -t ext4 /dev/nullb0 {DISK}
            """)
            yield guest

    @pytest.fixture
    def daemon(self, guest):
        with Historian(guest, "ebpf", f"{DISK}/store{next(numbers)}") as daemon:
            # A job that it finds in its first seconds counts as one whose start it missed.
            guest.sleep(AN_END)
            yield daemon
            print(daemon.process.log())

    def test_an_oom_kill_ends_its_own_run_and_not_the_one_beside_it(self, guest, daemon):
        with ExitStack() as stack:
            victim = stack.enter_context(start_job(guest, memory_max="32M"))
            beside = stack.enter_context(start_job(guest, "evaluate.sh", memory_max="32M"))
            [cgroup] = guest.read(f"/proc/{victim.pid}/cgroup").removeprefix("0::").split()
            keep_busy(guest, victim, beside)
            guest.sleep(8)
            guest.run(f"kill -USR1 {victim.pid}")
            assert victim.wait() == 137
            assert beside.stop() != 137
            keep_busy(guest)
        assert "oom_kill 1\n" in guest.read(f"{CGROUP_ROOT}{cgroup}/memory.events")
        guest.sleep(AN_END)

        for asked in (daemon.store_alone(), daemon):
            words, answer = asked.say("why --run train.sh"), asked.ask("why --run train.sh")
            print(words)
            assert answer["run"]["ended_by"] == "oom_kill"
            whose = f"killed for lack of memory, at the memory limit of {answer['run']['title']}"
            assert f"{whose} (32 MiB)" in words.split(". ")[0]
            assert answer["run"]["workload"] == cgroup
            assert "memory_limit" not in answer["ruled_out"]
            assert kinds(answer).count("oom_kill") == 1

        innocent = daemon.ask("why --run evaluate.sh")
        assert innocent["run"]["ended_by"] == "exit"
        assert innocent["run"]["end"] == pytest.approx(answer["run"]["end"], abs=3)
        assert "oom_kill" not in kinds(innocent)
        assert "memory_limit" in innocent["ruled_out"]

        lines = [line for line in daemon.process.log().splitlines() if "train.sh" in line]
        assert len(lines) == 3, lines
        assert "run started" in lines[0]
        assert f"The kernel killed train.sh (pid {victim.pid})" in lines[1]
        assert "run ended" in lines[2] and 'ended_by="oom_kill"' in lines[2]

    @pytest.mark.parametrize("fault", FAULTS)
    def test_a_failing_disk_stops_only_the_writing_which_then_catches_up(
        self, guest, daemon, fault
    ):
        if (guest.kernel, fault) == ("6.1", "read-only"):
            pytest.skip("6.1 goes on taking writes to open files after a forced remount")
        *_, state, reason = FAULTS[fault]
        store, observed = daemon.store_alone(), "steadyd_gpu_observed_seconds_total"
        with working(guest) as job:
            guest.sleep(A_COMMIT)
            assert daemon.source()["state"] == "ok"
            with disk_that_is(guest, fault):
                broke, first = clock(guest), daemon.metrics("gpu_observed")
                scrapes, before = [], size(guest)
                for _ in range(6):
                    guest.sleep(5)
                    assert_fresh(daemon, but=["history"])
                    scrapes.append(timed(guest, f"wget -qO- http://{daemon.address}/metrics"))
                metrics, lasted = daemon.metrics("gpu_observed|source_state"), clock(guest) - broke
                source, present = daemon.source(), daemon.ask("why --since 20s")
                mended, grown = clock(guest), size(guest)
            print(f"{fault}: scrapes took up to {max(scrapes):.2f} s; {source}")
            print(f"{before}, then {grown}")
            guest.sleep(A_COMMIT)
            # Before any question to the daemon, which could make it write.
            run = store.run_of(job)
            outage = store.ask(f"why --since @{broke} --until @{mended}")
            after = daemon.source()

        assert max(scrapes) < 0.5
        assert grown.heap_kib < before.heap_kib + 1024
        assert (grown.threads, grown.processes) == (before.threads, before.processes)
        sampled = metrics.get(observed, gpu="0") - first.get(observed, gpu="0")
        assert sampled == pytest.approx(lasted, abs=2)
        assert (metrics.state("history"), metrics.state("gpu")) == (state, "ok")
        assert present["busy_seconds"] == pytest.approx(20, abs=2)

        assert (after["state"], after["reason"]) == ("ok", None)
        assert run["start"] + run["seconds"] > mended - 2
        assert run["busy_seconds"] == pytest.approx(run["seconds"], abs=2)
        assert outage["gaps"] == []
        assert outage["busy_seconds"] == pytest.approx(mended - broke, abs=2)
        assert reason in source["reason"].lower()

    @pytest.mark.parametrize("fault", [only_in_full("full"), only_in_full("read-only"), "frozen"])
    def test_a_failing_disk_does_not_hold_up_a_stop(self, guest, daemon, fault):
        with working(guest) as job:
            guest.sleep(A_COMMIT)
            before = daemon.store_alone().run_of(job)
            with disk_that_is(guest, fault):
                guest.sleep(A_COMMIT)
                stuck = ["steadyd-history"] if fault == "frozen" else []
                assert seconds_to_stop(daemon, leaving=stuck) < 2

            wait_for_workers(guest, 0)
            with daemon.store_alone() as successor:
                guest.sleep(AN_END)
                assert successor.source()["state"] == "ok"
                run = successor.run_of(job)
        assert (run["id"], run["ended_by"]) == (before["id"], None)
        assert run["start"] == pytest.approx(before["start"], abs=0.1)
        assert run["busy_seconds"] > before["busy_seconds"] > 0

    def test_questions_to_a_frozen_store_are_refused_and_do_not_pile_up(self, guest, daemon):
        def ask_at_once(count):
            """The status of each reply."""
            ask = f"wget -SO /dev/null http://{daemon.address}/api/v1/runs"
            replies = guest.run(f"for _ in $(seq {count}); do {ask} & done; wait").stderr
            return re.findall(r"  HTTP/1.1 (\d+)", replies)

        with working(guest):
            assert ask_at_once(1) == ["200"]
            with disk_that_is(guest, "frozen"):
                guest.sleep(A_COMMIT)
                # More than the 16 that may wait.
                assert ask_at_once(24) == ["503"] * 24
                before = size(guest)
                assert ask_at_once(24) == ["503"] * 24
                guest.sleep(12)
                after = size(guest)
                assert_fresh(daemon, but=["history"])
            guest.sleep(A_COMMIT)
            assert ask_at_once(1) == ["200"]
        print(f"{before}, then {after}")
        assert after.heap_kib < before.heap_kib + 1024
        assert after.threads <= before.threads

    def test_steps_of_the_clock_leave_runs_in_order_and_as_long_as_they_were(self, guest, daemon):
        lengths = {}

        def uptime():
            return float(guest.read("/proc/uptime").split()[0])

        def run_for(seconds, step):
            """The clock steps halfway through."""
            with working(guest) as job:
                began = uptime()
                guest.sleep(seconds / 2)
                guest.run(f"date -s @$(($(date +%s) + {step}))")
                # The stand-in dates its scenarios by the wall clock.
                keep_busy(guest, job)
                guest.sleep(seconds / 2)
                lengths[job.pid] = uptime() - began
            guest.sleep(AN_END + A_COMMIT)

        # A year ahead, right again, a year behind, and right again.
        for seconds, step in [(12, YEAR), (24, -YEAR), (6, -YEAR), (18, YEAR)]:
            run_for(seconds, step)
            now = clock(guest)
            for asked in (daemon.store_alone(), daemon):
                runs = asked.ask("runs")["runs"][::-1]
                assert [run["pid"] for run in runs] == list(lengths)
                times = [time for run in runs for time in (run["start"], run["end"])]
                assert now - 600 < times[0] and [*times, now] == sorted([*times, now])
                for run in runs:
                    figures = [run["seconds"], run["end"] - run["start"], run["busy_seconds"]]
                    # It is first seen up to two samples late, and last seen up to one early.
                    assert figures == pytest.approx([lengths[run["pid"]] - 1] * 3, abs=2.5)
                    assert run["ended_by"] == "exit"
