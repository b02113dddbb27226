"""Stand-ins for frameworks on a GPU. `test_fakes.py` holds torch's to its real source."""

from types import SimpleNamespace

GIB = 1 << 30
UUID = "8f6d1c2a-0b3e-4c5d-9e7f-1a2b3c4d5e6f"
STATS = {
    "allocated_bytes.all.current": 10 * GIB,
    "allocated_bytes.all.peak": 12 * GIB,
    "reserved_bytes.all.current": 14 * GIB,
    "reserved_bytes.all.peak": 15 * GIB,
    "inactive_split_bytes.all.current": 3 * GIB,
    "num_alloc_retries": 2,
    "num_ooms": 1,
    "num_device_alloc": 40,
    "num_device_free": 7,
}
HOST_STATS = {"allocated_bytes.current": GIB}
PROPERTIES = {"total_memory": 80 * GIB, "uuid": UUID}


def segment(device, pool=(0, 0), **blocks):
    blocks = [{"state": state, "size": size} for state, size in blocks.items()]
    return {"device": device, "segment_pool_id": pool, "blocks": blocks}


SNAPSHOT = [
    segment(1, inactive=100, active_allocated=9000),
    segment(1, inactive=300),
    segment(1, pool=(1, 0), inactive=8000),
    segment(0, inactive=7000),
]


class Cuda:
    """Two GPUs, of which the job uses the second. As in torch, some calls initialise CUDA."""

    def __init__(self, backend, initialized):
        self.backend = backend
        self.initialized = initialized
        self.stats = [dict.fromkeys(STATS, 0), dict(STATS)]
        self.host_stats = dict(HOST_STATS)
        self.properties = dict(PROPERTIES)
        self.observers = []
        self.snapshots = 0
        self.memory = SimpleNamespace()

    def is_initialized(self):
        return self.initialized

    def device_count(self):
        return len(self.stats)

    def get_allocator_backend(self):
        return self.backend

    def memory_stats(self, device):
        return self.stats[device]

    def host_memory_stats(self):
        return self.host_stats

    def get_device_properties(self, device):
        self.initialized = True
        return SimpleNamespace(**self.properties)

    def set_per_process_memory_fraction(self, fraction, device=None):
        self.initialized = True
        if fraction > 1:
            raise ValueError(fraction)

    def memory_snapshot(self):
        self.snapshots += 1
        return SNAPSHOT


def torch(version="2.6.0", backend="native", initialized=True):
    cuda = Cuda(backend, initialized)

    def attach(observer):
        cuda.initialized = True
        cuda.observers.append(observer)

    native = SimpleNamespace(_cuda_attach_out_of_memory_observer=attach)
    return SimpleNamespace(__version__=version, cuda=cuda, _C=native)


def paddle(used):
    """`used` maps a device to its allocated and reserved bytes; each peak is one byte more."""

    def current(kind, device):
        return used.get(device, (0, 0))[("Allocated", "Reserved").index(kind)]

    def peak(kind, device):
        return current(kind, device) + (device in used)

    def properties(device):
        asked.append(device)
        return SimpleNamespace(total_memory=80 * GIB)

    asked = []
    core = SimpleNamespace(
        device_memory_stat_current_value=current, device_memory_stat_peak_value=peak
    )
    return SimpleNamespace(
        __version__="3.3.1",
        asked=asked,
        is_compiled_with_cuda=lambda: True,
        get_flags=lambda name: {name: "auto_growth"},
        base=SimpleNamespace(core=core),
        device=SimpleNamespace(cuda=SimpleNamespace(get_device_properties=properties)),
    )
