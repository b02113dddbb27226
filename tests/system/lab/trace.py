"""Time spent in direct compaction and direct reclaim, from the guest's tracefs."""

from collections.abc import Sequence

from .guest import Guest

EVENTS = {
    "compaction": "compaction/mm_compaction",
    "reclaim": "vmscan/mm_vmscan_direct_reclaim",
}

# Summed in the guest, as the trace is too long for the serial line.
# A line reads "<...>-93 [000] ..... 4.163210: mm_compaction_begin: ...".
SUM = """
/_begin:/ { event = substr($5, 1, length($5) - 7); if (!stalled[event]++) began[event] = $4 + 0 }
/_end:/ {
    event = substr($5, 1, length($5) - 5)
    if (!--stalled[event]) sum[event] += $4 - began[event]
}
END { for (event in sum) printf "%s %f\\n", event, sum[event] }
"""


class Trace:
    def __init__(self, guest: Guest, pids: Sequence[int]) -> None:
        self._guest = guest
        self._dir = f"/sys/kernel/tracing/instances/lab{pids[0]}"
        events = " ".join(f"{e}_{edge}" for e in EVENTS.values() for edge in ("begin", "end"))
        theirs = " || ".join(f"common_pid == {pid}" for pid in pids)
        # `set_event_pid` and `record-cmd` would patch the running scheduler: see init.sh.
        guest.run(f"""
            set -e; echo 0 >/sys/kernel/tracing/options/record-cmd
            mkdir {self._dir}; cd {self._dir}; echo mono >trace_clock
            for event in {events}; do
                echo '{theirs}' >events/$event/filter; echo 1 >events/$event/enable
            done
        """)

    def take(self) -> dict[str, float]:
        """Seconds by cause since the last call, in which any of the processes was stalled."""
        if self._guest.run(
            f"grep '^overrun: [^0]' {self._dir}/per_cpu/*/stats", check=False
        ).stdout:
            raise self._guest.failure("the trace buffer overflowed")
        output = self._guest.run(f"cd {self._dir} && awk '{SUM}' trace && : >trace").stdout
        sums = dict(line.split() for line in output.splitlines())
        return {cause: float(sums.get(event.split("/")[1], 0)) for cause, event in EVENTS.items()}

    def close(self) -> None:
        self._guest.run(f"rmdir {self._dir}")
