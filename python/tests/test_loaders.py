from collections import UserDict, namedtuple
from types import SimpleNamespace

import pytest

from steadyd import _iterators
from steadyd._loaders import Loaders, Wait


class DataLoader:
    __hash__ = None

    def __init__(self, workers=2, batches=3):
        self.workers = workers
        self.batches = batches


def size(value):
    return len(value) if isinstance(value, bytes) else None


@pytest.fixture
def reporter():
    return SimpleNamespace(loaders=Loaders(), start=lambda: None)


@pytest.fixture
def iterate(clock, reporter):
    """An iterator that takes 5 s to start and 1 s for a batch."""

    class Base:
        def __init__(self, loader):
            self._reset(loader)

        def _reset(self, loader):
            self.left = loader.batches

        def __iter__(self):
            return self

        def __next__(self):
            if not self.left:
                raise StopIteration
            self.left -= 1
            clock.now += 1
            return [b"four", b"2!"]

    class Iterator(Base):
        def __init__(self, loader):
            super().__init__(loader)
            clock.now += 5

    framework = SimpleNamespace(
        is_tracing=lambda: False,
        loader_settings=lambda loader: {"workers": loader.workers},
        tensor_bytes=size,
    )
    _iterators.hook([Base, Iterator], framework, reporter)
    return Iterator


def test_each_epoch_that_starts_workers_is_counted_and_timed(iterate, reporter, clock):
    loader = DataLoader()
    for _ in range(2):
        for _ in iterate(loader):
            clock.now += 10
    figures = {"batches": 6, "wait_seconds": 16, "worker_starts": 2, "start_seconds": 12}
    assert reporter.loaders.report() == {
        "loader_wait_seconds": 16,
        "loaders": [{"workers": 2, **figures, "batch_bytes": 6}],
    }


def test_workers_that_are_kept_start_once(iterate, reporter):
    loader = DataLoader()
    iterator = iterate(loader=loader)
    for _ in range(3):
        iterator._reset(loader)
        list(iterator)
    [report] = reporter.loaders.report()["loaders"]
    assert (report["batches"], report["worker_starts"], report["start_seconds"]) == (9, 1, 6)


def test_a_loader_without_workers_starts_none(iterate, reporter):
    iterator = iterate(DataLoader(workers=0))
    next(iterator)
    [report] = reporter.loaders.report()["loaders"]
    assert (report["worker_starts"], report["start_seconds"]) == (0, 0)


def test_a_loader_lives_as_long_as_its_iterator_and_its_wait_for_ever(iterate, reporter):
    iterator = iterate(DataLoader())
    assert len(reporter.loaders.report()["loaders"]) == 1
    del iterator
    assert reporter.loaders.report() == {"loader_wait_seconds": 5, "loaders": []}


def test_the_eight_longest_waits_are_listed_first(iterate, reporter):
    loaders = [DataLoader(batches=count) for count in range(12)]
    for loader in loaders:
        list(iterate(loader))
    listed = reporter.loaders.report()["loaders"]
    assert [loader["batches"] for loader in listed] == [11, 10, 9, 8, 7, 6, 5, 4]


def test_a_loader_that_cannot_be_read_still_works_and_is_timed(iterate, reporter):
    assert len(list(iterate(SimpleNamespace(batches=2)))) == 2
    assert reporter.loaders.report() == {"loader_wait_seconds": 7, "loaders": []}


def test_a_wait_in_progress_counts_and_overlaps_count_once(clock):
    loaders = Loaders()
    loaders.begin(outer := Wait(clock.now, None, False))
    clock.now += 2
    assert loaders.report()["loader_wait_seconds"] == 2
    loaders.begin(inner := Wait(clock.now, None, False))
    clock.now += 1
    loaders.end(inner)
    clock.now += 1
    loaders.end(outer)
    clock.now += 50
    assert loaders.report()["loader_wait_seconds"] == 4


def test_batches_are_measured_through_plain_containers_only():
    pair = namedtuple("Pair", "x y")(b"12", [b"345", "label"])
    assert _iterators.batch_bytes({"a": pair, "b": UserDict(c=b"6")}, size) == 6
    assert _iterators.batch_bytes(iter([b"12"]), size) is None
    cycle = [b"1"]
    cycle.append(cycle)
    assert _iterators.batch_bytes(cycle, size) is None
