"""Each cause of a stall, on real kernels. One run is watched with eBPF and without privilege.

The host's load shows in a guest as real pauses and real waits for a CPU. The checks allow for as
much of those as was measured. Guests under icount have none, and show that none is invented.
"""

from contextlib import ExitStack, contextmanager

import pytest

from lab import CAUSES
from marks import KERNEL_MATRIX, only_in_full
from stalls import MODES, Watcher, gpu_guest, run_trial
from stalls.remedy import CURED_SECONDS, compaction_under
from stalls.table import TOLERANCE, is_close, is_first

pytestmark = pytest.mark.guest

DISKS = {"swap_mb": 256, "data_mb": 1024}
WITHOUT_PRESSURE = {"cpu_limit", "cpu_contention", "network_storage", "machine_pause"}
EVERY_CAUSE = {*CAUSES, "network_storage"}
# Both CPU recipes leave the victim a fifth of its CPUs.
CPU_WAIT = 0.8
LONGEST_STALL = 0.1


@pytest.fixture(scope="session")
def watched(steadyd, standin_dir):
    @contextmanager
    def boot(**options):
        with gpu_guest(steadyd, standin_dir, **options) as guest, ExitStack() as stack:
            yield [stack.enter_context(Watcher(guest, mode)) for mode in MODES]

    return boot


def stray_cpu_wait(cause, trial):
    """By the kernel's count, how long the victim waited for a CPU beyond what the recipe caused."""
    if cause == "cpu_contention":
        return 0
    outcome = trial.outcome
    # Without pressure files, the victim's own clock bounds it.
    waited = outcome.psi("cpu") if "cpu.pressure some" in outcome.deltas else outcome.lost
    return max(0, waited - (CPU_WAIT * outcome.total if cause == "cpu_limit" else 0))


def assert_blames(cause, trial, measured):
    charged, stray = trial.charged, stray_cpu_wait(cause, trial)
    assert measured > 0.05, f"the recipe did not stall its victim: {trial}"
    excused = {"machine_pause"}
    if cause != "cpu_contention" and charged["cpu_contention"] <= stray * (1 + TOLERANCE):
        excused.add("cpu_contention")
    assert [each for each in trial.ranking() if each not in excused][:1] == [cause], str(trial)
    # Causes that overlap share the time, and a pause is taken out of all of them.
    least = measured * measured / (measured + stray) - charged["machine_pause"]
    assert least * (1 - TOLERANCE) <= charged[cause] <= measured * (1 + TOLERANCE), str(trial)


class TestCauses:
    @pytest.fixture(
        scope="class",
        params=[only_in_full(("6.1", 1)), ("6.12", 1), only_in_full(("6.12", 4))],
        ids=str,
    )
    @classmethod
    def both(cls, request, watched):
        kernel, cpus = request.param
        with watched(kernel=kernel, cpus=cpus, **DISKS) as watchers:
            yield watchers

    @pytest.mark.parametrize("cause", [cause for cause in CAUSES if cause != "machine_pause"])
    def test_the_cause_comes_first_with_the_kernels_seconds(self, both, cause):
        for trial in run_trial(both, cause, processes=both[0].guest.cpus, seconds=1.5):
            assert_blames(cause, trial, trial.measured(cause))

    def test_a_pause_comes_first_with_its_length(self, both):
        # A pause of 3 s, beside which the probe's interval and the host's own pauses are small.
        for trial in run_trial(both, "machine_pause", processes=both[0].guest.cpus, seconds=6):
            assert is_first("machine_pause", trial), str(trial)
            assert is_close("machine_pause", trial), str(trial)

    def test_two_causes_at_once_are_both_named(self, both):
        cpus = both[0].guest.cpus
        # The first pair share one pressure file.
        causes = {"swap", "disk_io"} if cpus == 1 else {"memory_limit", "disk_io"}
        for trial in run_trial(both, "+".join(sorted(causes)), processes=max(1, cpus // 2)):
            stray = {"machine_pause", "cpu_contention"}
            assert set([each for each in trial.ranking() if each not in stray][:2]) == causes
            lesser, greater = sorted(trial.charged[cause] for cause in causes)
            assert lesser > greater / 3, str(trial)


@pytest.mark.icount
class TestNoStall:
    @pytest.fixture(scope="class", params=KERNEL_MATRIX)
    @classmethod
    def both(cls, request, watched):
        with watched(kernel=request.param, icount=3) as watchers:
            yield watchers

    def test_a_quiet_run_is_charged_nothing(self, both):
        for trial in run_trial(both, "quiet"):
            assert trial.charged == dict.fromkeys(EVERY_CAUSE, 0)

    def test_background_compaction_is_charged_to_nobody(self, both):
        def direct_stalls():
            return int(both[0].guest.run("grep compact_stall /proc/vmstat").stdout.split()[1])

        stalls, before = direct_stalls(), [watcher.stalls()["compaction"] for watcher in both]
        for trial in run_trial(both, "background_compaction", seconds=1):
            assert trial.outcome.deltas["vmstat compact_daemon_migrate_scanned"] > 0
            assert_only_waited_for_a_cpu(trial)
        charged = [w.stalls()["compaction"] - old for w, old in zip(both, before, strict=True)]
        # Setting the recipe up can really stall a task, and the node is charged for that alone.
        assert max(charged) <= (direct_stalls() - stalls) * LONGEST_STALL

    def test_a_neighbours_stall_is_charged_to_the_node_and_not_to_the_job(self, both):
        before = [watcher.stalls()["compaction"] for watcher in both]
        trials = run_trial(both, "neighbour", seconds=1)
        for watcher, earlier, trial in zip(both, before, trials, strict=True):
            assert watcher.stalls()["compaction"] > earlier
            assert_only_waited_for_a_cpu(trial)
        lengths = both[0].metrics("stall_duration_seconds_count")
        count = lengths.get("steadyd_stall_duration_seconds_count", cause="compaction")
        # Only about half of the stalls that the kernel counts reach the tracepoints.
        assert count >= trials[0].outcome.deltas["vmstat compact_stall"] / 10 > 0

    def test_after_enforce_the_compaction_workload_no_longer_stalls(self, both):
        for trial in compaction_under(both, "steady"):
            assert trial.outcome.traced["compaction"] < CURED_SECONDS, str(trial)
            assert trial.charged["compaction"] < CURED_SECONDS, str(trial)


def assert_only_waited_for_a_cpu(trial):
    """On the one CPU that it shares, a short window can hold a real wait."""
    assert set(trial.ranking()) <= {"cpu_contention"}, str(trial)
    assert trial.charged["cpu_contention"] <= trial.outcome.psi("cpu"), str(trial)


@pytest.mark.parametrize(
    ("options", "traced", "cpu"),
    [
        ({"kernel": "6.1", "cgroup": "v1"}, "compaction", "cpu_limit"),
        ({"kernel": "6.12", "cmdline": "psi=0", "data_mb": 1024}, "reclaim", "cpu_contention"),
    ],
    ids=["v1", "psi=0"],
)
def test_without_pressure_what_cannot_be_timed_is_absent(watched, options, traced, cpu):
    with watched(**options) as both:
        with_ebpf, without = run_trial(both, traced)
        assert set(with_ebpf.charged) == WITHOUT_PRESSURE | {"compaction", "reclaim"}
        assert set(without.charged) == WITHOUT_PRESSURE
        assert_blames(traced, with_ebpf, with_ebpf.measured(traced))
        for trial in run_trial(both, cpu):
            assert_blames(cpu, trial, CPU_WAIT * trial.outcome.total)
        both[0].wait_for_series("source_problem_info.*cgroup v2 and psi=1")


def test_a_hybrid_node_joins_v2_pressure_to_a_v1_quota(watched):
    with watched(cgroup="hybrid") as both:
        for trial in run_trial(both, "cpu_limit"):
            assert set(trial.charged) == EVERY_CAUSE
            assert_blames("cpu_limit", trial, trial.measured("cpu_limit"))
