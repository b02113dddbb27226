"""PyTorch's process groups. Every name here is private, and used only where it exists."""

from __future__ import annotations

import json
from typing import Any

MAX_GROUPS = 16


def sequences(torch: Any) -> dict[str, int]:
    """How many collectives this rank has begun in each group. These are plain counters."""
    world = getattr(getattr(torch.distributed, "distributed_c10d", None), "_world", None)
    members = dict(getattr(world, "pg_group_ranks", {}))
    counts = {}
    for group, name in list(getattr(world, "pg_names", {}).items())[:MAX_GROUPS]:
        count = getattr(group, "_get_sequence_number_for_group", None)
        if count is not None and members.get(group):
            # Groups that were split from one parent can share a name.
            counts[f"{str(name)[-24:]}/{min(members[group])}"] = int(count())
    return counts


def is_collective_pending(torch: Any) -> bool | None:
    """For gloo. None where the flight recorder does not tell, as up to 2.6."""
    native = getattr(torch._C, "_distributed_c10d", None)
    dump = getattr(native, "_dump_fr_trace_json", None)
    # Without the entries, which would take a thousand times as long.
    groups = json.loads(dump(False, False)).get("pg_status") if dump else None
    if not groups:
        return None
    return any(
        int(group["last_enqueued_collective"]) > int(group["last_completed_collective"])
        for group in groups.values()
    )
