"""The compaction workload, on a node as it is and after `steadyd enforce --once`."""

from collections.abc import Sequence

from lab.causes import THP

from .trial import Trial, run_trial
from .watcher import Watcher

# Not zero: the kernel's own larger allocations compact whatever the huge page settings are.
CURED_SECONDS = 0.02


def compaction_under(watchers: Sequence[Watcher], profile: str | None) -> list[Trial]:
    """Starts from huge pages and direct compaction both `always`, and enforces `profile`."""
    guest = watchers[0].guest
    guest.write(f"{THP}/enabled", "always")
    guest.write(f"{THP}/defrag", "always")
    if profile:
        guest.run(f"STEADYD_POLICY__PROFILE={profile} steadyd enforce --once")
    return run_trial(watchers, "compaction", keep_settings=True)
