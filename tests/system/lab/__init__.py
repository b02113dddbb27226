"""Real kernels in QEMU, for tests that change settings or induce stalls. See README.md."""

from .causes import CAUSES, HARMLESS
from .channel import Result
from .guest import Guest
from .host import LabError
from .kernels import KERNELS
from .process import Process
from .recipe import Outcome, Recipe
from .systemd import SystemdGuest
from .victim import Trainer, Victim, Work

__all__ = [
    "CAUSES",
    "HARMLESS",
    "KERNELS",
    "Guest",
    "LabError",
    "Outcome",
    "Process",
    "Recipe",
    "Result",
    "SystemdGuest",
    "Trainer",
    "Victim",
    "Work",
]
