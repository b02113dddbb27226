"""The kernel's own account of a run, read without the daemon's help."""

CGROUP_FILES = "cpu.pressure memory.pressure io.pressure cpu.stat memory.events memory.stat"


def snapshot_command(cgroup: str) -> str:
    # With PSI off its files are missing or unreadable, and so are their keys.
    return f"(cd {cgroup} && grep -s '' {CGROUP_FILES} /proc/vmstat /proc/pressure/*; true)"


def parse(snapshot: str) -> dict[str, int]:
    """Keys are "FILE KEY", such as "io.pressure some", "pressure/io some" or "vmstat pswpin"."""
    counters = {}
    for line in snapshot.splitlines():
        path, _, fields = line.partition(":")
        key, *_, value = fields.split()
        counters[f"{path.removeprefix('/proc/')} {key}"] = int(value.removeprefix("total="))
    zones = [count for key, count in counters.items() if key.startswith("vmstat allocstall_")]
    return counters | {"vmstat allocstall": sum(zones)}


def deltas(before: str, after: str) -> dict[str, int]:
    start = parse(before)
    return {key: count - start[key] for key, count in parse(after).items()}
