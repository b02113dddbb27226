"""A short soak, and proof that its verdict can be no."""

from dataclasses import replace

import pytest

from stress.flatness import Reading, judge
from stress.soak import LINGER_SECONDS, soak


@pytest.mark.slow
def test_churn_leaves_memory_descriptors_threads_and_series_flat(node):
    growths = soak(node, 1500, LINGER_SECONDS)
    assert [str(growth) for growth in growths if not growth.is_flat] == []


@pytest.mark.parametrize(
    ("field", "per_second"),
    [
        ("heap_kib", 3.2),
        ("workers_kib", 6.4),
        ("descriptors", 0.01),
        ("threads", 0.01),
        ("children", 0.01),
        ("series", 1),
    ],
)
def test_a_slow_leak_fails_the_full_soak(field, per_second):
    level = Reading(0, 0, 4000, 1000, 20, 10, 2, 3000)
    readings = [
        replace(level, seconds=second, **{field: getattr(level, field) + int(second * per_second)})
        for second in range(999)
    ]
    growths = judge(readings[:333], readings[333:666], readings[666:])
    assert [growth.what for growth in growths if not growth.is_flat] == [field]
