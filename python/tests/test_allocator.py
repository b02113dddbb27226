import fakes
import pytest
from fakes import GIB

from steadyd._guard import known
from steadyd._paddle import Paddle
from steadyd._torch_cuda import Cuda

POOL = {
    "index": 1,
    "uuid": f"GPU-{fakes.UUID}",
    "total_bytes": 80 * GIB,
    "allocated_bytes": 10 * GIB,
    "reserved_bytes": 14 * GIB,
    "peak_allocated_bytes": 12 * GIB,
}
COUNTERS = {"retries": 2, "ooms": 1, "mallocs": 40, "frees": 7}


def test_the_native_backend_reports_everything_for_the_device_in_use():
    cuda = Cuda(fakes.torch())
    assert cuda.devices() == [{**POOL, **COUNTERS, "inactive_split_bytes": 3 * GIB}]
    assert known(cuda.allocator()) == {"backend": "native", "pinned_bytes": GIB}


def test_cuda_is_left_alone_until_the_job_initialises_it():
    torch = fakes.torch(initialized=False)
    cuda = Cuda(torch)
    cuda.hook()
    assert (cuda.devices(), known(cuda.allocator())) == ([], {})
    assert not torch.cuda.initialized
    torch.cuda.initialized = True
    assert len(cuda.devices() + cuda.devices()) == 2
    assert len(torch.cuda.observers) == 1


def test_the_async_backend_reports_only_its_real_figures():
    torch = fakes.torch(backend="cudaMallocAsync")
    assert Cuda(torch).devices() == [POOL]
    assert torch.cuda.observers == []


@pytest.mark.parametrize(
    ("config", "has_split"),
    [
        ("expandable_segments:True", False),
        ("max_split_size_mb:64, expandable_segments : True", False),
        ("expandable_segments:True,expandable_segments:False", True),
    ],
)
def test_inactive_split_means_nothing_under_expandable_segments(monkeypatch, config, has_split):
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", config)
    assert ("inactive_split_bytes" in Cuda(fakes.torch()).devices()[0]) == has_split


def test_what_an_old_version_lacks_is_left_out(monkeypatch):
    torch = fakes.torch("1.13.1")
    del torch.cuda.properties["uuid"]
    del torch.cuda.stats[1]["num_device_alloc"], torch.cuda.stats[1]["num_device_free"]
    monkeypatch.delattr(fakes.Cuda, "host_memory_stats")
    monkeypatch.delattr(fakes.Cuda, "get_allocator_backend")
    cuda = Cuda(torch)
    assert {*POOL, *COUNTERS} - set(cuda.devices()[0]) == {"uuid", "mallocs", "frees"}
    assert known(cuda.allocator()) == {"backend": "native"}


def test_the_pinned_pool_is_reserved_bytes_where_torch_has_them():
    torch = fakes.torch("2.7.0")
    torch.cuda.host_stats["reserved_bytes.current"] = 2 * GIB
    assert Cuda(torch).allocator()["pinned_bytes"] == 2 * GIB


@pytest.mark.parametrize(
    ("version", "variables", "expected"),
    [
        ("2.9.1", {"PYTORCH_ALLOC_CONF": "a:1"}, None),
        ("2.10.0+cu128", {"PYTORCH_ALLOC_CONF": "a:1"}, "a:1"),
        ("2.10.0", {"PYTORCH_ALLOC_CONF": "a:1", "PYTORCH_HIP_ALLOC_CONF": "b:2"}, "b:2"),
        ("2.10.0", {"PYTORCH_ALLOC_CONF": "a:1", "PYTORCH_CUDA_ALLOC_CONF": ""}, ""),
        ("2.1.0a0+git", {"PYTORCH_CUDA_ALLOC_CONF": "x" * 600}, "x" * 512),
    ],
)
def test_the_config_is_the_one_this_version_reads(monkeypatch, version, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert Cuda(fakes.torch(version)).allocator()["config"] == expected


def test_once_cuda_runs_the_config_follows_torch_and_not_the_environment(monkeypatch):
    torch = fakes.torch(initialized=False)
    cuda = Cuda(torch)
    cuda.allocator()
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", "in_time:1")
    torch.cuda.initialized = True
    cuda.allocator()
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", "too_late:1")
    assert cuda.allocator()["config"] == "in_time:1"
    torch._C._accelerator_getAllocatorSettings = lambda: "by_call:1"
    assert cuda.allocator()["config"] == "by_call:1"


def test_the_memory_fraction_comes_from_the_config_or_an_accepted_call(monkeypatch):
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", "per_process_memory_fraction:0.9")
    torch = fakes.torch("2.10.0")
    cuda = Cuda(torch)
    cuda.hook()
    assert cuda.allocator()["memory_fraction"] == 0.9
    torch.cuda.set_per_process_memory_fraction(0.5, device=1)
    with pytest.raises(ValueError):
        torch.cuda.set_per_process_memory_fraction(2.0)
    assert cuda.allocator()["memory_fraction"] == 0.5


def test_counters_go_on_rising_when_the_job_resets_its_statistics():
    torch = fakes.torch()
    cuda = Cuda(torch)
    cuda.devices()
    torch.cuda.stats[1] = {**dict.fromkeys(fakes.STATS, 0), "num_device_alloc": 3}
    [device] = cuda.devices()
    assert (device["mallocs"], device["ooms"], device["reserved_bytes"]) == (43, 1, 0)


@pytest.mark.parametrize(
    ("version", "observers"), [("1.13.1", 0), ("2.0.1+cu118", 0), ("2.1.0", 1)]
)
def test_ooms_are_not_observed_where_that_can_deadlock(version, observers):
    torch = fakes.torch(version)
    [device] = Cuda(torch).devices()
    assert (len(torch.cuda.observers), device["ooms"]) == (observers, 1)


def test_an_oom_takes_a_snapshot_at_most_once_a_minute(clock):
    torch = fakes.torch()
    cuda = Cuda(torch)
    cuda.devices()
    [observer] = torch.cuda.observers
    for after, requested, largest, snapshots in [
        (0, 500, 300, 1),
        (59, 600, None, 1),
        (1, 700, 300, 2),
    ]:
        clock.now += after
        observer(1, requested, 80 * GIB, 0)
        [device] = cuda.devices()
        assert device["oom_requested_bytes"] == requested
        assert device.get("oom_largest_free_bytes") == largest
        assert torch.cuda.snapshots == snapshots


def test_a_failing_snapshot_does_not_replace_the_jobs_own_error():
    torch = fakes.torch()
    torch.cuda.memory_snapshot = lambda: 1 / 0
    cuda = Cuda(torch)
    cuda.devices()
    torch.cuda.observers[0](1, 500, 80 * GIB, 0)
    assert cuda.devices()[0]["oom_requested_bytes"] == 500


def test_one_bad_device_costs_that_one_only_and_sixteen_is_the_most():
    torch = fakes.torch()
    torch.cuda.stats = [None] + [fakes.STATS] * 20
    assert [device["index"] for device in Cuda(torch).devices()] == list(range(1, 17))


def test_paddle_asks_the_driver_only_about_a_device_in_use_and_only_once():
    module = fakes.paddle({2: (100, 200)})
    paddle = Paddle(module)
    paddle.devices()
    figures = {"allocated_bytes": 100, "reserved_bytes": 200, "peak_allocated_bytes": 101}
    assert paddle.devices() == [{"index": 2, "total_bytes": 80 * GIB, **figures}]
    assert module.asked == [2]
    assert paddle.allocator() == {"backend": "auto_growth"}
