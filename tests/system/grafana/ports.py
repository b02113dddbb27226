"""Two InfiniBand ports in a fixture tree: one at work, and one that was never cabled."""

from harness import Node

WORKING, UNCABLED = "mlx5_0", "mlx5_1"
BYTES_PER_SECOND = 20e9


def add(node: Node) -> None:
    add_port(node, WORKING)
    add_port(node, UNCABLED, state="1: DOWN", phys_state="2: Polling", rate="10 Gb/sec (4X SDR)")


def add_port(node: Node, device: str, **differences: str) -> None:
    files = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": "400 Gb/sec (4X NDR)"}
    files |= {"link_layer": "InfiniBand", "counters/link_downed": "0"}
    for name, text in (files | differences).items():
        node.write(f"sys/class/infiniband/{device}/ports/1/{name}", f"{text}\n")


def count(node: Node, elapsed: float) -> None:
    # Data is counted in words of four bytes.
    rates = dict.fromkeys(("port_xmit_data", "port_rcv_data"), BYTES_PER_SECOND / 4)
    for name, rate in (rates | {"port_xmit_wait": 5000, "port_xmit_discards": 1}).items():
        path = f"sys/class/infiniband/{WORKING}/ports/1/counters/{name}"
        node.write(path, f"{int(rate * elapsed)}\n")
