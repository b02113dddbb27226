"""Reports steps, where their time goes, and allocator figures to this node's steadyd daemon."""

from . import _imports
from ._guard import quiet
from ._paddle import Paddle
from ._reporter import Reporter
from ._torch import Torch

__all__ = ["stats", "step", "watch"]

_reporter = Reporter()
_watching = False


@quiet
def watch() -> None:
    """Report on PyTorch and Paddle, whether they are imported before this call or after it.

    Imports neither, never raises, and does nothing when called again.
    """
    global _watching
    if _watching:
        return
    _watching = True
    _reporter.follow_forks()
    _imports.when_imported("torch", lambda module: _reporter.attach(Torch(module)))
    _imports.when_imported("paddle", lambda module: _reporter.attach(Paddle(module)))


@quiet
def step() -> None:
    """Mark the end of a step or an inference request. Implies `watch()`, and never raises.

    The first call only starts the clock. From then on optimizers no longer mark steps.
    """
    watch()
    _reporter.steps.mark_by_hand()
    _reporter.sampler.follow_this_thread()
    _reporter.start()


def stats() -> dict[str, float]:
    """This process's own figures, for W&B or TensorBoard. It needs no daemon.

    Implies `watch()`, and never raises. A figure that is not known is left out.
    """
    watch()
    return _reporter.stats() or {}
