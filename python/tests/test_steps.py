import pytest

from steadyd._steps import BOUNDS, MAX_PENDING, Steps


def marked(clock, durations):
    steps = Steps()
    steps.mark_by_hand()
    for duration in durations:
        clock.now += duration
        steps.mark_by_hand()
    return steps


def run_optimizers(steps, clock, order):
    for optimizer in order:
        clock.now += 1
        steps.optimizer_began()
        steps.optimizer_ended(ord(optimizer))


def durations(report):
    return [duration for duration, _ in report["recent"]]


def test_the_first_mark_only_starts_the_clock(clock):
    assert Steps().report() is None
    assert marked(clock, []).report() == {
        "count": 0,
        "seconds": 0,
        "buckets": [0] * 12,
        "recent": [],
    }


def test_counters_are_cumulative_and_recent_steps_are_sent_once(clock):
    steps = marked(clock, [0.25, 2])
    clock.now += 0.5
    totals = {"count": 2, "seconds": 2.25, "buckets": [0, 0, 0, 0, 1, 0, 0, 1, 0, 0, 0, 0]}
    assert steps.report() == {**totals, "recent": [[0.25, 2.5], [2, 0.5]], "since_last": 0.5}
    clock.now += 1
    assert steps.report() == {**totals, "recent": [], "since_last": 1.5}


def test_every_bucket_can_be_reached(clock):
    steps = marked(clock, [bound * 0.99 for bound in BOUNDS] + [61])
    assert steps.report()["buckets"] == [1] * 12


@pytest.mark.parametrize("count", [65, 1000])
def test_a_burst_is_thinned_in_order_and_keeps_its_slowest(clock, count):
    report = marked(clock, [0.001] * 30 + [3] + [0.001] * (count - 31)).report()
    ages = [age for _, age in report["recent"]]
    assert (report["count"], len(ages), max(durations(report))) == (count, 64, 3)
    assert ages == sorted(set(ages), reverse=True)
    assert ages[0] > 3 and ages[-1] < 0.02


def test_dropped_marks_do_not_become_one_slow_step(clock):
    steps = marked(clock, [])
    steps.report()
    for _ in range(MAX_PENDING + 1000):
        clock.now += 0.001
        steps.mark_by_hand()
    assert steps.report()["buckets"] == [MAX_PENDING - 1] + [0] * 11


def test_marks_out_of_order_give_no_negative_step(clock):
    assert durations(marked(clock, [1, -0.5, 1]).report()) == [1, 0, 0.5]


@pytest.mark.parametrize(
    ("case", "order", "expected"),
    [
        ("one optimizer", "aaaa", [1, 1, 1]),
        ("two take turns", "ababab", [2, 2]),
        ("one for each parameter", "abcdabcdabcd", [4, 4]),
        ("a critic steps more often", "gdddgddd", [1, 1, 1, 2, 1, 1]),
        ("a new phase has a new optimizer", "aabbb", [1, 1, 1, 1]),
    ],
)
def test_several_optimizers_make_one_series(clock, case, order, expected):
    steps = Steps()
    run_optimizers(steps, clock, order)
    assert durations(steps.report()) == expected, case


def test_nested_optimizer_steps_mark_once(clock):
    steps = Steps()
    for _ in range(3):
        clock.now += 1
        steps.optimizer_began()
        steps.optimizer_began()
        steps.optimizer_ended(1)
        steps.optimizer_ended(1)
    assert durations(steps.report()) == [1, 1]


def test_marks_by_hand_take_over_without_a_stray_step(clock):
    steps = Steps()
    run_optimizers(steps, clock, "aa")
    for _ in range(3):
        run_optimizers(steps, clock, "aaa")
        steps.mark_by_hand()
    assert durations(steps.report()) == [1, 1, 1, 1, 3, 3]
