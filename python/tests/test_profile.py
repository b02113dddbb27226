"""The books on samples, on a clock of the test's own, and the sampler in a real process."""

import json
import os
import random
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest

from steadyd import _profile, _torch_compile, _torch_groups, _wire
from steadyd._profile import Profile, Progress
from steadyd._stack import Sample
from steadyd._stillness import Stillness

DRAW = Sample("host_code", ("draw", "train.py", 88))


def play(phases, seconds=200.0, holds_gil=(), collecting=None):
    """Each step is these (sample, seconds). What holds the GIL is sampled only as it ends."""
    profile, now = Profile(), 1000.0
    step_seconds = sum(length for _, length in phases)
    while (now := profile.next_due(now)) < 1000 + seconds:
        steps, into = divmod(now - 1000, step_seconds)
        start = marked = now - into
        for sample, length in phases:  # noqa: B007
            if now < start + length:
                break
            start += length
        collections = [(start, start + length)] if sample == collecting else []
        now = max(now, start + length - 1e-6) if sample in holds_gil or collections else now
        profile.add(now, sample, Progress(int(steps), 0, marked))
        profile.settle([(start, now - 1e-9) for start, _ in collections])
    return profile


@pytest.mark.parametrize("step", [0.05, 0.1, 0.13, 1.0])
@pytest.mark.parametrize("holds_gil", [(), (DRAW,)])
def test_time_is_shared_rightly_at_any_pace_and_whoever_holds_the_gil(step, holds_gil):
    profile = play([(Sample("model"), step * 0.7), (DRAW, step * 0.3)], holds_gil=holds_gil)
    assert profile.seconds["host_code"] / 200 == pytest.approx(0.3, abs=0.02)
    assert sum(profile.seconds.values()) == pytest.approx(200, abs=0.5)


def test_a_collection_is_not_also_the_time_of_the_line_that_it_stopped():
    profile = play([(Sample("model"), 0.7), (DRAW, 0.3)], collecting=DRAW)
    assert (round(profile.seconds["gc"]), round(profile.seconds["host_code"])) == (60, 0)


def test_what_follows_a_wait_for_the_gpu_has_the_longer_lag():
    before = Sample("host_code", ("log", "train.py", 5))
    rows = play([(before, 0.06), (Sample("copy"), 0.02), (DRAW, 0.02)]).report(False)["recent"]
    lags = {row.get("place"): row["lag"] for row in rows}
    assert lags[before.place] < lags[None] < lags[DRAW.place]


def test_checkpoints_are_counted_with_their_length_and_interval():
    saves = play([(Sample("model"), 8), (Sample("checkpoint"), 2)]).report(False)["checkpoints"]
    assert (saves["count"], saves["every_steps"]) == (20, 1)
    assert (saves["seconds"], saves["every_seconds"]) == pytest.approx((2, 10), abs=0.1)


def test_compiles_in_the_first_steps_are_no_recompiles():
    phases = [(Sample("compile"), 1), (Sample("model"), 1)]
    assert "compiles" not in play(phases, seconds=8).report(False)
    assert play(phases, seconds=14).report(False)["compiles"]["count"] == 3


def test_ranks_that_began_apart_tell_of_the_same_slots():
    early, late = Profile(), Profile()
    due = 100.0
    while (due := early.next_due(due)) < 101:
        early.add(due, DRAW, Progress(0, 0, 0))
    assert late.next_due(due - 1e-4) == due
    late.add(due, Sample("peers"), Progress(0, 0, 0))
    early.settle([])
    late.settle([])
    assert late.report(True)["waits"] == [early.slot, "w"]


def test_any_number_of_places_fits_a_datagram_and_loses_no_time():
    rng, profile, now = random.Random(15), Profile(), 5.0
    for _ in range(500):
        place = ("函" * 64, "\x01" * 64, rng.randrange(10**6))
        sample = Sample(rng.choice(["host_code", "forward", "input"]), place)
        profile.add(now := profile.next_due(now), sample, Progress(0, 0, 0))
    profile.settle([])
    report = profile.report(True)
    assert len(report["recent"]) <= _profile.MAX_ROWS + 3
    assert sum(row["seconds"] for row in report["recent"]) == pytest.approx(50)
    datagram = _wire.encode({"profile": report, "steps": {"recent": [[0.123456] * 2] * 400}})
    assert len(datagram) <= _wire.MAX_BYTES and "steps" in json.loads(datagram)


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        ("0/0: tensor 'x' size mismatch at index 0. expected 2, actual 3", "shape"),
        ("0/1: token == 'hunter2'  # return x.size()  # train.py:22 in f", "value"),
        ("0/2: tensor 'x' dtype mismatch. expected Float, actual Double", "type"),
        ("0/4: GLOBAL_STATE changed: grad_mode ", "mode"),
        ("0/0: ___check_obj_id(fn, 140737)", "object"),
        ("words of a later version", "other"),
    ],
)
def test_only_the_kind_of_a_recompiles_reason_leaves(monkeypatch, reason, kind):
    where = {"co_name": "f", "co_filename": "/home/ann/m.py", "co_firstlineno": 3}
    compiles = [SimpleNamespace(cache_size=0, recompile_reason=None, **where)]
    utils = SimpleNamespace(get_compilation_metrics=lambda: compiles[-64:])
    monkeypatch.setitem(sys.modules, "torch._dynamo.utils", utils)
    recompiles = _torch_compile.Recompiles()
    assert recompiles.report() == {}
    for _ in range(100):
        compiles.append(SimpleNamespace(cache_size=1, recompile_reason=reason, **where))
        report = recompiles.report()
    assert report == {"count": 100, "reason": kind, "place": ("f", "m.py", 3)}


def test_private_names_that_are_missing_give_nothing(monkeypatch):
    bare = SimpleNamespace(distributed=SimpleNamespace(), _C=SimpleNamespace())
    monkeypatch.setitem(sys.modules, "torch._dynamo.utils", SimpleNamespace())
    assert _torch_groups.sequences(bare) == _torch_compile.Recompiles().report() == {}
    assert _torch_groups.is_collective_pending(bare) is None


def run(source, **env):
    command = [sys.executable, "-c", textwrap.dedent(source)]
    done = subprocess.run(
        command, env={**os.environ, **env}, capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


JOB = """
    import gc, json, time, steadyd

    def draw_previews():
        time.sleep(0.05)

    for _ in range(30):
        draw_previews()
        gc.collect()
        steadyd.step()
    print(json.dumps(steadyd.stats()))
"""


def test_stats_are_flat_numbers_and_need_no_daemon():
    stats = json.loads(run(JOB))
    assert all(isinstance(value, (int, float)) for value in stats.values())
    assert stats["steadyd/steps"] == 29
    assert stats["steadyd/step_seconds"] >= 0.05 and 0 < stats["steadyd/steps_per_second"] <= 20
    assert stats["steadyd/host_code_seconds"] > 0 and stats["steadyd/gc_seconds"] > 0


@pytest.mark.parametrize(("other", "is_named"), [("pass", False), ("time.sleep(0.01)", True)])
def test_no_line_is_blamed_while_another_thread_takes_the_gil(other, is_named):
    source = f"""
        import threading, time, steadyd
        from steadyd import _rivals

        def beside():
            while True:
                {other}

        # However busy the machine is, a thread that never rests gets this much.
        _rivals.BUSY = 0.05
        threading.Thread(target=beside, daemon=True).start()
        for step in range(2):
            steadyd.step()
            before = steadyd.stats().get("steadyd/host_code_seconds", 0)
            time.sleep(2.5)
        print(steadyd.stats()["steadyd/host_code_seconds"] > before)
    """
    assert run(source) == f"{is_named}\n"


def test_an_interrupt_inside_stats_leaves_them_to_other_threads():
    source = """
        import concurrent.futures, signal, steadyd

        steadyd.step()
        steadyd.stats()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for turn in range(1000):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.001 + turn / 1e6)
                while True:
                    steadyd.stats()
            except KeyboardInterrupt:
                pass
        print(bool(concurrent.futures.ThreadPoolExecutor().submit(steadyd.stats).result()))
    """
    assert run(source) == "True\n"


@pytest.mark.parametrize(("thread_cpu", "is_running"), [(0.0, False), (60.0, True)])
def test_a_trainer_is_running_only_if_its_own_thread_is(thread_cpu, is_running):
    stillness = Stillness()
    stillness.note(0, Sample("host_code"), progress=1)
    assert stillness.report(thread_cpu)["is_running"] == is_running


@pytest.mark.parametrize(("stacks", "is_named"), [("1", True), ("0", False)])
def test_one_variable_keeps_every_stack_unread(daemon, stacks, is_named):
    audit = "import sys; sys.addaudithook(lambda name, _: 'frame' in name and reads.add(name))"
    source = f"reads = set(); {audit}\n{textwrap.dedent(JOB)}print('sys._current_frames' in reads)"
    assert run(source, STEADYD_STACKS=stacks).endswith(f"{is_named}\n")
    sent = b"".join(daemon.recv(1 << 16) for _ in range(2))
    assert (b"draw_previews" in sent, b'"gc"' in sent) == (is_named, True)


def test_a_signal_during_a_collection_still_reaches_the_job():
    source = """
        import gc, signal, time, steadyd

        steadyd.step()
        while not gc.callbacks:
            time.sleep(0.01)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        objects = [[] for _ in range(2_000_000)]
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.005)
            gc.collect()
            time.sleep(5)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run(source) == "interrupted\n"


def test_sampling_keeps_none_of_the_jobs_locals_alive():
    source = """
        import gc, time, weakref, steadyd

        class Tensor:
            pass

        def step():
            tensor = Tensor()
            time.sleep(0.12)
            return weakref.ref(tensor)

        gc.disable()
        steadyd.step()
        references = [step() for _ in range(8)]
        print(steadyd.stats()["steadyd/host_code_seconds"] > 0, [r for r in references[:-1] if r()])
    """
    assert run(source) == "True []\n"
