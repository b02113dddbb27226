"""Real PyTorch and Paddle, on the CPU, with this checkout's reporter installed."""

from .environments import SetupError, old_torch_python, paddle_python, torch_python, wheel
from .inbox import Inbox
from .training import SCRIPTS, Training, job_environment

__all__ = [
    "SCRIPTS",
    "Inbox",
    "SetupError",
    "Training",
    "job_environment",
    "old_torch_python",
    "paddle_python",
    "torch_python",
    "wheel",
]
