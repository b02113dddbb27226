"""A short soak, and proof that its verdict can be no."""

from dataclasses import replace

import pytest

from stress.flatness import Reading, judge
from stress.soak import FULL, SHORT, soak


@pytest.mark.slow
def test_churn_leaves_memory_descriptors_threads_and_series_flat(node):
    growths = soak(node, SHORT)
    assert [str(growth) for growth in growths if not growth.is_flat] == []


@pytest.mark.parametrize(
    ("field", "per_second"),
    [
        ("allocated_kib", 0.6),
        ("heap_kib", 0.6),
        ("workers_kib", 3.6),
        ("sqlite_kib", 0.6),
        ("descriptors", 0.01),
        ("threads", 0.01),
        ("children", 0.01),
        ("series", 1),
    ],
)
def test_a_slow_leak_fails_the_full_soak(field, per_second):
    level = Reading(0, 0, 3000, 4000, 1000, 1500, 20, 10, 2, 3000, 0)
    third = FULL.third_seconds
    readings = [
        replace(level, seconds=second, **{field: getattr(level, field) + int(second * per_second)})
        for second in range(3 * third)
    ]
    growths = judge(
        readings[:third], readings[third:-third], readings[-third:], FULL.filling_kib_per_second
    )
    assert [growth.what for growth in growths if not growth.is_flat] == [field]


@pytest.mark.parametrize(("leak_kib", "grown"), [(0, []), (30, ["allocated_kib"])])
def test_the_short_soak_tells_a_leak_from_a_trim(leak_kib, grown):
    def reading(second):
        trimmed = 1000 if second < 9 else 0
        allocated = 3000 + leak_kib * second
        return Reading(second, 0, allocated, 5600 - trimmed, 1000, 1500, 20, 10, 2, 3000, 0)

    readings = [reading(second) for second in range(27)]
    growths = judge(readings[:9], readings[9:18], readings[18:], SHORT.filling_kib_per_second)
    assert [growth.what for growth in growths if not growth.is_flat] == grown
