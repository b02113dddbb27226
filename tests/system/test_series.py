"""How many series a full training node gives Prometheus."""

import json
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack

from demo import GIB, RELAY
from grafana import ports
from harness.populate import BELOW_JOB, GPUS, JOBS, SNAPSHOT, add_hardware, add_jobs, add_process

BUDGET = 1800
# What a ConnectX adapter counts, of the things that steadyd reads.
COUNTERS = {
    "counters": "port_xmit_data port_rcv_data symbol_error link_error_recovery port_rcv_errors"
    " local_link_integrity_errors excessive_buffer_overrun_errors port_xmit_discards"
    " port_xmit_wait",
    "hw_counters": "packet_seq_err local_ack_timeout_err req_transport_retries_exceeded"
    " rp_cnp_handled np_cnp_sent",
}
SLURM = {"JOB_ID": 0, "JOB_ACCOUNT": "nlp", "JOB_GPUS": ",".join(map(str, range(GPUS)))}


def report(rank, steps):
    sizes = ("allocated", "reserved", "peak_allocated", "inactive_split")
    pool = {f"{size}_bytes": GIB for size in sizes}
    pool |= dict.fromkeys(("retries", "ooms", "mallocs", "frees"), 0)
    return {
        "v": 1,
        "framework": "torch",
        "rank": rank,
        "world_size": 4 * GPUS,
        "steps": {
            "count": steps,
            "seconds": 0.01 * steps,
            "buckets": [0, steps] + [0] * 10,
            "recent": [[0.01, 0]] * 5,
        },
        "loader_wait_seconds": 0,
        "loaders": [{"workers": 4, "worker_bytes": GIB}],
        "profile": {"sampled": True, "checkpoints": {"count": 1}, "recompiles": {"count": 1}},
        "allocator": {"backend": "native", "pinned_bytes": GIB},
        "devices": [{"index": 0, "uuid": f"GPU-00000000-0000-0000-0000-{rank:012}", **pool}],
    }


def test_a_node_with_8_gpus_8_ranks_and_8_ports_keeps_to_its_budget(node):
    node.load_snapshot(SNAPSHOT)
    add_hardware(node, cpus=208, numa_nodes=2)
    node.write("dev/kmsg", "")
    for device in (f"mlx5_{number}" for number in range(8)):
        ports.add_port(node, device)
        for folder, names in COUNTERS.items():
            for name in names.split():
                node.write(f"sys/class/infiniband/{device}/ports/1/{folder}/{name}", "0\n")
    command = [sys.executable, "-I", "-S", "-c", RELAY, node.root / "run/steadyd/reporter.sock"]
    with ExitStack() as stack:
        ranks = [
            stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0))
            for _ in range(GPUS)
        ]
        for rank in ranks:
            add_process(node, rank.pid, "python")
        add_jobs(node, [[rank.pid for rank in ranks]])
        environ = "".join(f"SLURM_{name}={value}\0" for name, value in SLURM.items())
        for gpu, rank in enumerate(ranks):
            node.write(f"proc/{rank.pid}/cgroup", f"0::/{JOBS}/job_0{BELOW_JOB[-1]}\n")
            node.write(f"proc/{rank.pid}/environ", environ)
            node.tell_driver(f"gpu.{gpu}.processes = {rank.pid}:{GIB}")
        node.tell_driver("gpu.*.fabric.state = 3", "gpu.*.fabric.health = 1")
        steps = iter(range(5, 1 << 30, 5))
        # The last of each part to appear.
        wanted = {
            "steadyd_gpu_busy_seconds_total": GPUS,
            "steadyd_rdma_port_congestion_total": 8 * 3,
            "steadyd_allocator_device_frees_total": GPUS,
            "steadyd_trainer_seconds_total": GPUS * 10,
            "steadyd_workload_gpu_allocated_info": GPUS,
            "steadyd_workload_peer_wait_ratio": 2,
        }
        found = Counter()

        def is_whole(scrape):
            count = next(steps)
            for number, rank in enumerate(ranks):
                rank.stdin.write(f"{json.dumps(report(number, count))}\n".encode())
            found.clear()
            found.update(each.name for each in scrape.series)
            return wanted.items() <= found.items()

        try:
            node.start().metrics_when("every part", is_whole)
        finally:
            print(found.total(), found)
    assert 0.75 * BUDGET < found.total() <= BUDGET
