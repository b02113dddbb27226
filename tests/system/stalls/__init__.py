"""steadyd in a guest, watching a recipe's victim that holds a stand-in GPU.

with gpu_guest(steadyd, standin_dir) as guest, Watcher(guest, "ebpf") as watcher:
    with Recipe(guest, "cpu_limit", trainer=trainer()) as recipe:
        watcher.wait_for(workload_of(recipe))
        recipe.go()
        watcher.settle()
        print(watcher.stalls(workload_of(recipe)), watcher.command("why").stdout)
"""

from .gpu import gpu_guest, hold_gpu, trainer, workload_of
from .trial import Trial, run_trial
from .watcher import MODES, Watcher

__all__ = [
    "MODES",
    "Trial",
    "Watcher",
    "gpu_guest",
    "hold_gpu",
    "run_trial",
    "trainer",
    "workload_of",
]
